package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// clock starts the image's time service if nothing keeps the clock right.
func clock() engine.Step {
	return engine.Step{Name: "clock", Advisory: true, Interval: time.Minute, MaxBackoff: time.Minute, Check: kernel.CheckClock}
}
