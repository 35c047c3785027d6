// Package revision is what the steward and the nodes agree on in a rollout: how a revision is named,
// what taking it does to a node, and the two annotations through which a node gets its turn.
//
// docs/contributing/protocols.md describes the protocol.
package revision

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// Name returns the short hash by which a published spec is known.
func Name(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:4])
}

// The programs that a change can restart, as host.Change.Restarts names them. The static pods are
// named by their kubeadm.Component.
const (
	Kubelet    = "kubelet"
	Containerd = "containerd"
)

// StaticPods lists the programs that run as a control plane's static pods.
func StaticPods() []string {
	return []string{string(kubeadm.Etcd), string(kubeadm.APIServer), string(kubeadm.ControllerManager), string(kubeadm.Scheduler)}
}

// Programs lists all that a node's turn can restart.
func Programs() []string { return append([]string{Containerd, Kubelet}, StaticPods()...) }
