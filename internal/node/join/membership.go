// Package join makes a machine a node of its cluster, by founding the cluster, joining it or
// adopting what is there, and finishes or redoes any of these after a crash.
//
// kubeadm can't resume, and syncs nothing. So it only ever writes files here, which are verified
// and synced before a [Mark] vouches for them, and before anything runs from them. What changes the
// cluster (the commit, etcd's membership, certificates) is done by calls that are safe to repeat.
package join

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Rendezvous is where the nodes of one cluster meet, as one of them sees it.
type Rendezvous interface {
	// Decide reports whether this control plane is to found the cluster, or else to join it.
	Decide(ctx context.Context) (found bool, err error)
	// Commit publishes the cluster unless one has been, and returns the CA hash of the one that is.
	Commit(ctx context.Context, caHash string) (string, error)
	// CAHash returns that of the published cluster.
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
	AddLearner(ctx context.Context, address netip.Addr) (etcd.Members, error)
	Promote(ctx context.Context, id uint64) error
	Remove(ctx context.Context, id uint64) error
}

// Network is how a node reaches the rest of its cluster.
type Network interface {
	// ClusterInfo fetches the data of the public ConfigMap cluster-info, trusting nobody.
	ClusterInfo(ctx context.Context, endpoint string) (map[string]string, error)
	// Kube returns a client for a kubeconfig. A server replaces the file's own.
	Kube(v host.View, kubeconfig, server string) *kube.Client
	Etcd(v host.View, addresses ...netip.Addr) (Etcd, error)
}

// Node is one machine, and the cluster that it should be in. It is not for concurrent use.
type Node struct {
	kubeadm.Node
	Instance, ProviderID, ClusterID string
	ControlPlane                    bool
	// Adopt allows a node that something else has built.
	Adopt   bool
	Cluster kubeadm.Cluster
	// Patches are kubeadm's, under PatchDir.
	Patches []host.File

	Rendezvous Rendezvous
	Network    Network
	// StopPods stops every container, which the kubelet leaves running when it stops.
	StopPods func(context.Context, *host.Machine) error

	kubelet kubelet.Monitor
	learner sighting
}

// Check says what is left to do for the machine to be a node. It judges a control plane that has
// joined by its disk alone: no failure of the network or the API server can lead to a change.
func (n *Node) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	mark, err := n.readMark(v)
	switch {
	case err != nil:
		return engine.Finding{}, err
	case mark.Stage == Joined:
		return n.checkJoined(ctx, v, mark)
	case mark.Stage != "":
		return engine.Differs("finish joining the cluster, from the stage %s", mark.Stage), nil
	case len(traces(v)) > 0:
		return n.checkUnmarked(v)
	case n.ControlPlane && !n.Adopt:
		return engine.Differs("found the cluster, or join it as a control plane"), nil
	}
	return engine.Differs("join the cluster"), nil
}

// Apply takes the machine as far as it can go now. It may be killed at any point.
func (n *Node) Apply(ctx context.Context, m *host.Machine) error {
	mark, err := n.readMark(m)
	if err != nil {
		return err
	}
	if mark.Stage == Joined {
		return n.mend(ctx, m, mark)
	}
	for mark.Stage != Joined {
		if mark, err = n.advance(ctx, m, mark); err != nil {
			return err
		}
		if err := mark.write(m); err != nil {
			return err
		}
	}
	return nil
}

// advance does the work of one stage, and returns the mark of the next.
func (n *Node) advance(ctx context.Context, m *host.Machine, mark Mark) (Mark, error) {
	switch mark.Stage {
	case "":
		if len(traces(m)) > 0 {
			return n.recognise(ctx, m)
		}
		// The mark waits until there is something to write, as it binds the node to a cluster ID.
		fallthrough
	case Preparing:
		if n.ControlPlane {
			return n.prepareControlPlane(ctx, m)
		}
		return n.joinWorker(ctx, m)
	case Abandoned:
		return n.newMark(Preparing), n.setAside(ctx, m)
	case Founding:
		return n.startCluster(ctx, m, mark)
	case Committing:
		return n.commit(ctx, m, mark)
	case Reviving:
		return n.rebuild(ctx, m, mark)
	case Seeding:
		return mark.at(Joined), n.seed(ctx, m)
	case Queuing:
		return n.addLearner(ctx, m, mark)
	case Admitted:
		return n.writeEtcdManifest(ctx, m, mark)
	case Learning:
		return n.promote(ctx, m, mark)
	case Voting:
		return mark.at(Joined), n.startControlPlane(ctx, m)
	}
	return mark, fault.Fail("%s has the unknown stage %q", MarkPath, mark.Stage)
}

func (n *Node) newMark(stage Stage) Mark {
	return Mark{Format: markFormat, Instance: n.Instance, ClusterID: n.ClusterID, ControlPlane: n.ControlPlane, Stage: stage}
}

// readMark returns the mark, if it is one that this node may act on.
func (n *Node) readMark(v host.View) (Mark, error) {
	const remedy = "to start afresh: agent reset, then systemctl start nodeboot"
	mark, err := ReadMark(v)
	if err == nil {
		err = mark.BelongsTo(n.Instance)
	}
	switch {
	case err != nil || mark.Stage == "":
		return mark, err
	case mark.Stage == Preparing && len(traces(v)) == 0:
		return Mark{}, nil // it vouches for nothing, so it binds to nothing
	case mark.ClusterID != n.ClusterID:
		return mark, fault.Fail("this disk holds a node of the cluster %s, not %s", mark.ClusterID, n.ClusterID).Hint(remedy)
	case mark.ControlPlane != n.ControlPlane:
		return mark, fault.Fail("this node joined in another role than its profile now has").Hint("give it its old profile again; or, " + remedy)
	}
	return mark, mark.CheckData(v)
}

// LocalServer returns the URL of the API server on the control plane at an address. The agent and
// kubeadm use it rather than the load balancer, which may not be up yet or may not loop back.
func LocalServer(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, kubeadm.APIPort).String()
}

// await polls something near and cheap for a little while, and returns its last error. The
// engine's own retries would serve, but would add their backoff to the critical path.
func await(ctx context.Context, try func() error) error {
	const pace, limit = 150 * time.Millisecond, 5 * time.Second
	deadline := time.Now().Add(limit)
	for {
		err := try()
		if err == nil || fault.Failed(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pace):
		}
	}
}
