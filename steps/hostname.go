package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
)

// hostname gives the machine the Node's name, and makes it resolve locally. When the DNS server
// doesn't answer, a name that doesn't resolve locally costs kubeadm ten seconds.
func hostname(e *Env) engine.Step {
	return engine.Step{
		Name:     "hostname",
		Input:    engine.HashOf(e.Hostname()),
		Interval: 30 * time.Second, // on the first boot, cloud-init may set its own name just after this step
		Check:    e.Hostname().Check,
	}
}
