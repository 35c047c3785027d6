package steps

import (
	"context"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/jointoken"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// joinData keeps a fresh token in SSM. It needs no other step, so that workers never wait for add-ons.
func joinData(n *Node) engine.Step {
	keeper := &jointoken.Keeper{Kube: n.Kube, Cluster: n.Cluster, Files: n.View, Endpoint: n.Spec.Kubernetes.Endpoint}
	return planned(engine.Step{Name: "join-data", Mode: engine.Duty, Every: time.Minute, Wake: keeper.Wake},
		func(ctx context.Context) (host.Plan, error) {
			if n.Spec.Kubernetes.Endpoint == "" {
				admin, err := kube.ReadAccess(n.View, kubeadm.AdminConf)
				if err != nil {
					return host.Plan{}, err
				}
				keeper.Endpoint = strings.TrimPrefix(admin.Server, "https://")
			}
			return keeper.PlanToken(ctx)
		}, (*host.Plan).Apply)
}

// controlPlaneJoinData keeps the shared certificates where a new control plane can fetch them. A
// cluster with no load balancer takes no second one, so its keys stay on its own disk.
func controlPlaneJoinData(n *Node) engine.Step {
	keeper := &jointoken.Keeper{Kube: n.Kube, Cluster: n.Cluster, Files: n.View}
	return planned(engine.Step{Name: "shared-certs", Mode: engine.Duty, Every: time.Minute, Wake: keeper.Wake},
		func(ctx context.Context) (host.Plan, error) {
			if n.Spec.Kubernetes.Endpoint == "" {
				return host.Plan{Note: "not needed without kubernetes.endpoint"}, nil
			}
			return keeper.PlanCertificates(ctx)
		}, (*host.Plan).Apply)
}
