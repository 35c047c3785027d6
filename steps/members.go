package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/etcdmembers"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
)

// members removes the etcd members that would keep a replacement from joining.
func members(n *Node) engine.Step {
	r := &etcdmembers.Cleaner{Records: n.Cluster.Members, Gone: n.EC2.TerminatedAmong}
	return planned(engine.Step{Name: "members", Mode: engine.Duty, Advisory: true, Every: 5 * time.Second, Patience: 10 * time.Second},
		func(ctx context.Context) (host.Plan, error) {
			if !n.runsEtcd() {
				return host.Plan{Note: "etcd is external"}, nil
			}
			client, err := etcd.New(n.View, n.Instance.PrivateIP)
			if err != nil {
				return host.Plan{}, err
			}
			return r.Plan(ctx, client)
		}, (*host.Plan).ApplyEach)
}

// runsEtcd is false on a worker, on a control plane yet to join, and where etcd is external.
func (n *Node) runsEtcd() bool { return n.View.Exists("/etc/kubernetes/manifests/etcd.yaml") }
