package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func (s *Source) newNode(answer identity.Answer, adopted bool) *Node {
	parameters := s.resolver.Parameters
	if answer.Profile.Role == spec.ControlPlane {
		parameters = ssm.WithQuickRetry(ssm.New(s.aws))
	}
	store := rendezvous.New(parameters, answer.Kept.Prefix)
	n := &Node{
		Spec: answer.Spec, Profile: answer.Profile,
		Instance: s.resolver.Instance, Name: answer.Kept.NodeName, ClusterID: answer.Kept.ClusterID, Adopted: adopted,
		View: s.view, IMDS: s.imds, AWS: s.aws, EC2: s.resolver.EC2, Store: store, Cluster: store.Records(answer.Kept.ClusterID),
	}
	s.aws.SetProxy(n.Proxy().Func())
	n.Kube = kube.New(s.view, kubeadm.KubeletConf, "")
	if n.ControlPlane() {
		// The balancer may not be up yet, or may not loop back to its caller.
		n.Kube = kube.New(s.view, kubeadm.AdminConf, join.LocalServer(n.Instance.PrivateIP))
	}
	return n
}

// work is n as the daemon sees it.
func (n *Node) work(outdated <-chan struct{}) daemon.Work {
	w := daemon.Work{
		Identity: checkpoint.Identity{
			InstanceID: n.Instance.ID, Zone: n.Instance.Zone, Address: n.Instance.PrivateIP.String(),
			Cluster: n.Spec.Name, ClusterID: n.ClusterID, Profile: n.Profile.Name, Role: string(n.Profile.Role),
			NodeName: n.Name, Adopted: n.Adopted,
		},
		Steps:      n.Steps,
		Interval:   n.Spec.Reconcile.Interval,
		ReportOnly: n.Spec.Reconcile.Mode == spec.Report,
		Outdated:   outdated,
	}
	if n.ControlPlane() {
		w.Steward = &daemon.Steward{
			After: n.Joined(),
			Lead: func(ctx context.Context, run func(context.Context)) {
				kube.Election{Client: n.Kube, Identity: n.Instance.ID}.Run(ctx, run)
			},
			Steps: n.Steward,
		}
	}
	return w
}
