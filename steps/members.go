package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/etcdmembers"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// members removes the etcd members that would keep a replacement control plane from joining.
func members(e *Env) engine.Step {
	cleaner := &etcdmembers.Cleaner{Records: e.Rendezvous.Members, Terminated: e.EC2.TerminatedAmong}
	return engine.Step{
		Name: "members", Mode: engine.Duty, Advisory: true, Interval: 5 * time.Second, MaxBackoff: 10 * time.Second,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			if !state.RunsEtcd(v) {
				return engine.Finding{Note: "etcd is external"}, nil
			}
			client, err := etcd.New(v, e.Instance.PrivateIP)
			if err != nil {
				return engine.Finding{}, err
			}
			return cleaner.Check(ctx, client)
		},
	}
}
