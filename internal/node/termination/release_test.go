package termination

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/test/compat"
)

func TestReleasedProgressOpens(t *testing.T) {
	h := hosttest.New(t)
	compat.Install(t, "disks/worker", h.Put)
	compat.WantWhole(t, compat.Fixture(t, "disks/worker/var/lib/nodeboot/leaving.json"), readProgress(h.View()))
}
