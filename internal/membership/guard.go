package membership

import (
	"fmt"

	"github.com/nodeboot/nodeboot/internal/host"
)

// GuardRefusal is the exit code by which `agent guard` says that the disk is another instance's.
const GuardRefusal = 78

// Guard is the drop-in that keeps a copied disk's kubelet, and so its copy of etcd, from starting.
// The kubelet starts at boot without the agent, so the agent's own refusal would come too late.
func Guard() host.File {
	return host.File{
		Path: "/etc/systemd/system/kubelet.service.d/10-nodeboot-guard.conf",
		Data: fmt.Appendf(nil, `# Written by nodeboot. The kubelet doesn't start on a copy of this disk.
# Only a refusal stops it: an agent that is removed or broken doesn't.
[Service]
ExecCondition=/bin/sh -c '/usr/bin/agent guard; test $$? -ne %d'
`, GuardRefusal),
	}
}
