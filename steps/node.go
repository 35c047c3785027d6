// Package steps lists what must be true of a node, and of the cluster, one file a step.
//
// A step says what, and calls a package under internal/ that knows how. To add one, write its
// file and give it a line in [Node.Steps] or [Node.Steward].
package steps

import (
	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Node is all that steps are made from. It never changes: a new spec gives a new Node, and new
// lists of steps. It is exported for the agent's own use; its fields are no promise.
type Node struct {
	// What the user asked for.
	Spec    *spec.Cluster
	Profile spec.Profile

	// What was discovered.
	Instance  imds.Instance
	Name      string // of the Kubernetes Node
	ClusterID string
	Adopted   bool // plain kubeadm built this node

	// What steps reach the world through.
	View    host.View
	IMDS    *imds.Client
	AWS     *aws.Session
	EC2     *ec2.Client
	Store   *rendezvous.Store
	Cluster *rendezvous.Records
	// Kube is the admin at the local API server on a control plane, and the kubelet on a worker.
	Kube *kube.Client
}

// Steps returns the node's runbook. A step starts as soon as those that it needs are done.
func (n *Node) Steps() []engine.Step {
	return []engine.Step{
		// The operating system.
		primaryInterface(n),
		hostname(n),
		swap(n),
		clock(),
		kubeletProxy(n),
		files(n),
		packages(n),
		modules(n),
		sysctls(n),
		timezone(n),
		guard(n),

		// The runtime.
		binaries(n),
		containerRuntime(n),
		images(n),
		commandsBefore(n),

		// The kubelet, and the cluster.
		kubeletService(n),
		inService(n),
		joinCluster(n),
		registered(n),
		ready(n),

		// From then on.
		commandsAfter(n),
		userKubeconfigs(n),
		certificates(n),
		leave(n),
		gitOps(n),
	}
}

// ControlPlane reports whether this node is one.
func (n *Node) ControlPlane() bool { return n.Profile.Role == spec.ControlPlane }

// Joined names the step after which this node belongs to the cluster.
func (n *Node) Joined() string {
	if n.ControlPlane() {
		return "control-plane"
	}
	return "join"
}
