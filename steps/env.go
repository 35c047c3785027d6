// Package steps is the runbook: what must be true of a node and of the cluster, one file a step.
//
// A step says what, and calls a package under internal/ that knows how. To add one, write its file
// and give it a line in [Node] or [Steward].
package steps

import (
	"cmp"
	"context"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/secret"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Env is all that steps are made from. It never changes: a new spec gives a new Env, and new lists
// of steps. It is exported for the agent's own use, and its fields may change in any release.
type Env struct {
	node.Config
	// Adopted says that something other than the agent made this machine a node.
	Adopted bool

	View       host.View
	Records    host.Records
	IMDS       *imds.Client
	AWS        *aws.Session
	EC2        *ec2.Client
	STS        *sts.Client
	Store      *rendezvous.Store
	Rendezvous *rendezvous.Records
	// Kube is the admin at the local API server on a control plane, and the kubelet on a worker.
	Kube *kube.Client
	// Join is connected to the cluster's records and to its network.
	Join *join.Joiner
	// OtherControlPlanes asks EC2 what has become of every other control plane that has registered.
	OtherControlPlanes func(context.Context) (ec2.Census, error)
	// Backups is nil if the cluster has none.
	Backups *backup.Job
	// AddonsVersion is the version of Kubernetes that the add-ons follow. Only the steward knows it.
	AddonsVersion string
	// lastGood is as in rollout.Following.
	lastGood string
	// Record returns the state of every step, as the daemon has it now. It is nil outside the daemon.
	Record func() checkpoint.Record
	// Director returns a new director of rollouts. It is nil outside the daemon.
	Director func() *rollout.Director
	// SpecOf returns the spec of a revision, or nil if that can't be had. It may itself be nil.
	SpecOf func(ctx context.Context, revision string) *spec.Cluster
}

// JoinStep names the step after which this node belongs to the cluster.
func (e *Env) JoinStep() string {
	if e.ControlPlane() {
		return "control-plane"
	}
	return "join"
}

// OwnEtcd connects to this control plane's etcd member.
func (e *Env) OwnEtcd() (backup.Etcd, error) { return etcd.New(e.View, e.Instance.PrivateIP) }

// inAdoptedCluster reports whether another tool built the cluster, by the spec's word or by this node's disk.
func (e *Env) inAdoptedCluster() bool { return e.Spec.Adopt || e.Adopted }

// withSpec returns a copy of the Env with another spec, or with the same one for nil.
func (e *Env) withSpec(cluster *spec.Cluster) *Env {
	other := *e
	other.Spec = cmp.Or(cluster, e.Spec)
	return &other
}

// untilJoined returns needs that only a first bootstrap has. Once a node has joined, its services
// start at boot by themselves, and a package or a command that fails must not stop their repair.
func (e *Env) untilJoined(needs ...string) []string {
	if state.HasJoined(e.View) {
		return nil
	}
	return needs
}

// inTurn returns needs that only a turn has, in which a program's files must be in place before it restarts.
func (e *Env) inTurn(needs ...string) []string {
	if len(e.Permits) == 0 {
		return nil
	}
	return needs
}

// withSecrets keeps templates filled in from SSM, at the pace at which the spec is reread.
func (e *Env) withSecrets(templates []secret.Template) *secret.Files {
	return &secret.Files{Templates: templates, Read: e.Store.Secrets, Interval: e.Spec.Reconcile.Interval}
}

// idleStep stands in for a step that the spec gives nothing to do, and says why.
func idleStep(name, why string) engine.Step {
	return engine.Step{
		Name:  name,
		Check: func(context.Context, host.View) (engine.Finding, error) { return engine.Finding{Note: why}, nil },
	}
}
