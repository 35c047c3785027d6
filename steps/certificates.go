package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/renewal"
)

// certificates keeps the node's certificates valid. It can't need the Node to be Ready, which one
// whose certificates have expired never is.
func certificates(n *Node) engine.Step {
	validity := n.certificateValidity()
	step := engine.Step{Name: "certificates", Needs: []string{n.Joined()}, Mode: engine.Duty, Every: min(validity/60, time.Minute)}
	var keeper interface {
		Check(host.View) (host.Plan, error)
		Apply(context.Context, *host.Machine) error
	} = &renewal.Worker{JoinData: n.Cluster.JoinData, Connect: kube.Access.Client}
	if n.ControlPlane() {
		margin := validity / 3
		if n.Adopted {
			margin = validity / 12 // its owners get the first chance, and adopting it restarts nothing
		}
		keeper = &renewal.Plane{
			Name: n.Name, Validity: validity, Margin: margin,
			Kube: n.Kube, Runtime: containerd.Dial(n.View.Path("/")), EtcdWhole: n.etcdWhole,
		}
	}
	step.Check = func(_ context.Context, v host.View) (engine.Finding, error) { return planFinding(keeper.Check(v)) }
	step.Apply = keeper.Apply
	return step
}

// certificateValidity is what kubeadm was told, or its default.
func (n *Node) certificateValidity() time.Duration {
	text, _ := n.Spec.Kubernetes.ClusterConfiguration["certificateValidityPeriod"].(string)
	if validity, err := time.ParseDuration(text); err == nil && validity > 0 {
		return validity
	}
	return 365 * 24 * time.Hour
}

func (n *Node) etcdWhole(ctx context.Context) error {
	if !n.runsEtcd() {
		return nil
	}
	client, err := etcd.New(n.View, n.Instance.PrivateIP)
	if err != nil {
		return err
	}
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	for _, m := range members.Voters() {
		if err := client.Healthy(ctx, m.Address()); err != nil {
			return err
		}
	}
	return nil
}
