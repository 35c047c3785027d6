package state

import (
	"fmt"

	"github.com/nodeboot/nodeboot/internal/host"
)

// GuardRefusal is the exit code by which `agent guard` says that the kubelet must not start.
const GuardRefusal = 78

// Guard is the drop-in that keeps the kubelet from starting a copy of etcd, or an empty one.
// The kubelet starts at boot without the agent, so the agent's own refusal would come too late.
func Guard() host.File {
	return host.File{
		Path: "/etc/systemd/system/kubelet.service.d/10-nodeboot-guard.conf",
		Data: fmt.Appendf(nil, `# Written by nodeboot. The kubelet doesn't start on a copy of this disk, or without etcd's data.
# Only a refusal stops it: an agent that is removed or broken doesn't.
[Service]
ExecCondition=/bin/sh -c '/usr/bin/agent guard; test $$? -ne %d'
`, GuardRefusal),
	}
}
