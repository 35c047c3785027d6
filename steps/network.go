package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// primaryInterface waits for the instance's address, refuses ranges that overlap the VPC, keeps
// the network managers off Calico's links, and lets the spec's hosts under .local resolve.
func primaryInterface(e *Env) engine.Step {
	return engine.Step{
		Name: "network",
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			overlap := network.CheckRanges(e.Spec.Kubernetes, e.Instance.VPCCIDRs)
			if overlap != nil && !state.InCluster(v) {
				return engine.Finding{}, overlap
			}
			primary, err := network.Find(e.Instance.PrivateIP)
			if err != nil {
				return engine.Finding{}, err
			}
			finding, err := network.CheckUnmanaged(ctx, v)
			if err != nil {
				return finding, err
			}
			names, err := network.CheckLocalNames(ctx, v, primary.Interface, e.Addresses())
			finding.Then(names)
			if finding.Note = primary.String(); overlap != nil {
				finding.Warning = overlap.Error() // the VPC has grown since, and a cluster can't change its ranges
			}
			return finding, err
		},
	}
}
