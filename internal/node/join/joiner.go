// Package join makes a machine a node of its cluster, by founding the cluster, joining it, or
// adopting the node that is there. After a crash it finishes or redoes any of these.
//
// kubeadm can't resume, and syncs nothing. So here it only ever writes files. Those are verified and
// synced before the join state moves on, and before anything runs from them. Whatever changes the
// cluster (publishing it, etcd's membership, certificates) is done by calls that are safe to repeat.
package join

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Rendezvous is the shared store through which nodes elect a founder and find their cluster.
type Rendezvous interface {
	// Decide reports whether this control plane is to found the cluster, or else to join it.
	Decide(ctx context.Context) (found bool, err error)
	// Commit publishes the cluster unless one has been, and returns the CA hash of the published
	// cluster.
	Commit(ctx context.Context, caHash string) (string, error)
	// Publish is Commit for a cluster that this node has just founded. It refuses while there are
	// traces of another.
	Publish(ctx context.Context, caHash string) (string, error)
	// CAHash returns the CA hash of the published cluster.
	CAHash(ctx context.Context) (string, error)
	// Register records this control plane's address, and Peers returns all that are recorded.
	Register(ctx context.Context) error
	Peers(ctx context.Context) ([]netip.Addr, error)
	// JoinData returns the current join data. Only a control plane's has the certificate key.
	JoinData(ctx context.Context) (kubeadm.Join, error)
}

// Etcd is the part of [etcd.Client] that joining and leaving need.
type Etcd interface {
	Members(ctx context.Context) (etcd.Members, error)
	DatabaseSize(ctx context.Context) (int64, error)
	AddLearner(ctx context.Context, address netip.Addr) (etcd.Members, error)
	Promote(ctx context.Context, id uint64) error
	Remove(ctx context.Context, id uint64) error
}

// Network is how a node reaches the rest of its cluster.
type Network interface {
	// ClusterInfo fetches the data of the public ConfigMap cluster-info, without verifying the server.
	ClusterInfo(ctx context.Context, endpoint string) (map[string]string, error)
	// Kube returns a client for a kubeconfig. A server replaces the file's own.
	Kube(v host.View, kubeconfig, server string) *kube.Client
	Etcd(v host.View, addresses ...netip.Addr) (Etcd, error)
}

// Joiner brings one machine into its cluster. It is not for concurrent use.
type Joiner struct {
	kubeadm.Host
	Instance, ProviderID, ClusterID string
	ControlPlane                    bool
	// Adopt allows a node that something else has built.
	Adopt bool
	// Cluster's Version is filled in from KubeadmVersion, which asks the kubeadm that is installed.
	Cluster        kubeadm.Settings
	KubeadmVersion func(context.Context) (string, error)
	// FollowsCluster says that the node installs its cluster's version, so a kubeadm of another version is
	// about to be replaced.
	FollowsCluster bool
	// Unversioned says that the spec names no version, so that the cluster's is the one to have.
	Unversioned bool
	// EtcdTag returns the tag that etcd is to have in place of kubeadm's choice, or "".
	EtcdTag func(context.Context, host.View) (string, error)
	// Patches returns kubeadm's patch files for a version, under PatchDir. It is nil without a PatchDir.
	Patches func(version string) []host.File

	Rendezvous Rendezvous
	Network    Network
	// Prove returns the proof that a certificate request, in PEM, comes from this instance.
	Prove func(ctx context.Context, csr []byte) (string, error)
	// Restorer is nil if the cluster has no backups.
	Restorer Restorer
	// Staying returns an error if AWS has given notice that the instance is about to be stopped or
	// terminated.
	Staying func(context.Context) error
	// WhyNoAPI returns the error of a static pod that keeps this node's API server from answering, or nil.
	WhyNoAPI func(context.Context, host.View) error
	Evidence Evidence
	// StopPods stops every container, which the kubelet leaves running when it stops.
	StopPods func(context.Context, *host.Machine) error

	kubelet kubelet.Monitor
	learner etcd.LearnerTimer
	// revivalFailing is when a restored control plane's API server was first seen not to start.
	revivalFailing time.Time
}

// Check says what is left to do for the machine to be a node. It judges a control plane that has
// joined by its disk alone: no failure of the network or the API server can lead to a change.
func (n *Joiner) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	joinState, err := n.readState(v)
	switch {
	case err != nil:
		return engine.Finding{}, err
	case joinState.Stage == state.Joined:
		return n.checkJoined(ctx, v, joinState)
	case joinState.Stage != "":
		return engine.Fix(engine.OnMachine(n.join), "finish joining the cluster, from the stage %s", joinState.Stage), nil
	case len(kubeadmFiles(v)) > 0:
		return n.checkStateless(v)
	case n.ControlPlane && !n.Adopt:
		return engine.Fix(engine.OnMachine(n.join), "found the cluster, or join it as a control plane"), nil
	}
	return engine.Fix(engine.OnMachine(n.join), "join the cluster"), nil
}

// join takes the machine as far as it can go now. It may be killed at any point.
func (n *Joiner) join(ctx context.Context, m *host.Machine) error {
	joinState, err := n.readState(m)
	if err != nil {
		return err
	}
	if n.Cluster.Version, err = n.KubeadmVersion(ctx); err != nil {
		return err
	}
	for joinState.Stage != state.Joined {
		// An instance that AWS is about to stop or terminate must not join: as one of two etcd voters it
		// would take the quorum with it. In the stages not listed here the node may be a member already,
		// so the join must go on. The Learning stage makes this check itself, just before the promotion.
		if slices.Contains([]state.Stage{"", state.Preparing, state.Founding, state.Queuing}, joinState.Stage) {
			if err := n.Staying(ctx); err != nil {
				return err
			}
		}
		next, err := n.advance(ctx, m, joinState)
		if err != nil {
			if next, err = n.restoreIfLost(ctx, m, joinState, err); err != nil {
				return err
			}
		}
		joinState = next
		if err := joinState.Write(m); err != nil {
			return err
		}
	}
	return nil
}

// advance does the work of one stage, and returns the join state of the next.
func (n *Joiner) advance(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	switch joinState.Stage {
	case "":
		if len(kubeadmFiles(m)) > 0 {
			return n.adopt(ctx, m)
		}
		// The join state ties the node to a cluster ID, so it isn't written until kubeadm is about to run.
		fallthrough
	case state.Preparing:
		if n.ControlPlane {
			return n.prepareControlPlane(ctx, m)
		}
		return n.joinWorker(ctx, m)
	case state.Abandoned:
		return n.newState(state.Preparing), n.setAside(ctx, m, abandonedAttempt)
	case state.Founding:
		return n.startCluster(ctx, m, joinState)
	case state.Committing:
		return n.commit(ctx, m, joinState)
	case state.Restoring:
		return n.resumeRestore(ctx, m)
	case state.Reviving:
		return n.rebuild(ctx, m, joinState)
	case state.Seeding:
		if joinState.Revival != nil {
			return n.seedRevived(ctx, m, joinState)
		}
		return joinState.At(state.Joined), n.seed(ctx, m, n.Cluster)
	case state.Queuing:
		return n.addLearner(ctx, m, joinState)
	case state.Admitted:
		return n.writeEtcdManifest(ctx, m, joinState)
	case state.Learning:
		return n.promote(ctx, m, joinState)
	case state.Voting:
		return joinState.At(state.Joined), n.startControlPlane(ctx, m)
	}
	return joinState, fault.Fail("%s has the unknown stage %q", state.JoinPath, joinState.Stage)
}

func (n *Joiner) newState(stage state.Stage) state.Join {
	return state.Join{Format: state.JoinFormat, Instance: n.Instance, ClusterID: n.ClusterID, ControlPlane: n.ControlPlane, Stage: stage}
}

// readState returns the join state, if it is one that this node may act on.
func (n *Joiner) readState(v host.View) (state.Join, error) {
	const remedy = "to start afresh: agent reset, then systemctl start nodeboot"
	joinState, err := state.ReadJoin(v)
	if err == nil {
		err = joinState.BelongsTo(n.Instance)
	}
	switch {
	case err != nil || joinState.Stage == "":
		return joinState, err
	case joinState.Stage == state.Preparing && len(kubeadmFiles(v)) == 0:
		return state.Join{}, nil // kubeadm wrote no files, so the node may still change cluster ID or role
	case joinState.ClusterID != n.ClusterID:
		return joinState, fault.Fail("this disk holds a node of the cluster %s, not %s", joinState.ClusterID, n.ClusterID).Hint(remedy)
	case joinState.ControlPlane != n.ControlPlane:
		return joinState, fault.Fail("this node joined in another role than its profile now has").Hint("give it its old profile again; or, " + remedy)
	}
	return joinState, joinState.CheckData(v)
}

// LocalServer returns the URL of the API server on the control plane at an address. The agent and
// kubeadm use it rather than the load balancer, which may not be up yet or may not loop back.
func LocalServer(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, kubeadm.APIPort).String()
}
