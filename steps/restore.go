package steps

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// afterRestore: nothing in a restored cluster still looks for the old control plane.
func afterRestore(n *Node) engine.Step {
	return engine.Step{
		Name: "after-restore",
		Mode: engine.Duty,
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			if mark, err := join.ReadMark(v); err != nil || mark.Stage != join.Joined || !v.Exists(backup.NotePath) {
				return engine.Finding{}, err
			}
			return engine.Differs("restart kube-proxy"), nil
		},
		Apply: func(ctx context.Context, m *host.Machine) error { return backup.Settle(ctx, m, n.Kube) },
	}
}

// Restore brings the cluster back on this node, from the named backup or from the node's own data.
// The caller holds the machine's lock. The daemon then starts the control plane.
func (n *Node) Restore(ctx context.Context, m *host.Machine, name string, fromLocal bool, say func(string)) error {
	switch {
	case !n.ControlPlane():
		return fault.Fail("this node is a worker").Hint("run this on a control plane")
	case n.Adopted:
		return fault.Fail("this control plane was adopted, so the agent won't rebuild it").Hint("restore a backup on a new instance")
	}
	mark, err := join.ReadMark(m)
	if err != nil {
		return err
	}
	r := &backup.Restore{
		Machine: m, Rendezvous: n.Cluster, Plane: n.membership(), Say: say,
		Self: rendezvous.Candidate{
			Member:     rendezvous.Member{Instance: n.Instance.ID, Address: n.Instance.PrivateIP, Name: n.Name},
			Terminated: n.EC2.Terminated,
		},
		Joined: slices.Contains([]join.Stage{join.Reviving, join.Seeding, join.Joined}, mark.Stage),
	}
	if r.EtcdImage, err = n.heldEtcdImage(ctx, m); err != nil {
		return err
	}
	if fromLocal {
		return r.FromLocal(ctx, func(ctx context.Context) bool {
			client, err := etcd.New(m, n.Instance.PrivateIP)
			return err == nil && client.Healthy(ctx, n.Instance.PrivateIP) == nil
		})
	}
	bucket, err := n.Bucket()
	if err != nil {
		return err
	}
	if r.Cluster, err = n.backupFacts(ctx, m); err != nil {
		return err
	}
	return r.FromBucket(ctx, bucket, name)
}

func (n *Node) heldEtcdImage(ctx context.Context, v host.View) (string, error) {
	const hint = "wait until agent status shows the step images as done, and try again"
	core, err := n.coreImages(ctx, v)
	if err != nil {
		return "", fault.Wait("this node is not prepared yet: %w", err).Hint(hint)
	}
	at := slices.IndexFunc(core.ControlPlane, func(image string) bool { return strings.HasPrefix(path.Base(image), "etcd:") })
	if at < 0 {
		return "", fault.Fail("kubeadm names no etcd image")
	}
	image := core.ControlPlane[at]
	if missing, err := containerd.Dial(v.Path("/")).Missing(ctx, []string{image}); err != nil || len(missing) > 0 {
		return "", fault.Wait("containerd does not hold %s yet", image).Hint(hint)
	}
	return image, nil
}

// AwaitsRevival says what a restored node still lacks, or returns nil once its API server is ready.
func (n *Node) AwaitsRevival(ctx context.Context) error {
	mark, err := join.ReadMark(n.View)
	if err != nil {
		return err
	}
	if mark.Stage != join.Joined {
		return fault.Wait("the control plane is at the stage %s", mark.Stage)
	}
	_, err = n.Kube.Raw(ctx, "/readyz")
	return err
}
