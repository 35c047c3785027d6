package main

import (
	"context"
	"net/netip"
	"sync/atomic"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/programs"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/node/termination"
	"github.com/nodeboot/nodeboot/internal/node/turn"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
	"github.com/nodeboot/nodeboot/steps"
)

// This file connects a node's turns, and the steward's rollouts, to the daemon.

// rollouts is the part of the daemon that outlasts changes of the spec.
type rollouts struct {
	daemon   *daemon.Daemon
	poller   *daemon.Poller
	metadata *imds.Client

	turns  *turn.Runner
	memory *rollout.Memory
	site   atomic.Pointer[turn.Site]
}

func newRollouts(d *daemon.Daemon, poller *daemon.Poller, metadata *imds.Client) *rollouts {
	r := &rollouts{daemon: d, poller: poller, metadata: metadata, memory: &rollout.Memory{Changed: d.ReviseSteward}}
	r.turns = &turn.Runner{Log: d.Log, Connect: r.connect, Local: &turn.Local{
		Machine: d.Machine, Site: r.site.Load,
		Follow:    func() error { return poller.Follow(d.Machine) },
		Ahead:     func() identity.Ahead { return poller.Latest().Ahead },
		Statuses:  func() []engine.Status { return d.Keeper.Record().Steps },
		Installed: func(v programs.Versions) { d.Keeper.SetVersions(v.Kubernetes, v.Kubelet, v.Containerd) },
	}}
	return r
}

// assign gives the daemon the steps, and the node's turns the site, that follow from an answer.
func (r *rollouts) assign(resolver *identity.Resolver, answer identity.Answer) {
	e := newEnv(r.daemon.Machine, r.metadata, resolver, answer)
	resolver.AWS.SetProxy(e.Proxy().Func())
	e.Record = r.daemon.Keeper.Record
	e.Director = func() *rollout.Director { return r.director(e, resolver, answer) }
	e.SpecOf = func(_ context.Context, name string) *spec.Cluster { return r.memory.Library.Get(name).Spec }

	site := steps.Site(e, answer)
	site.Open = resolver.Open
	site.On = func(ctx context.Context, name string) (identity.Answer, error) { return resolver.On(ctx, answer, name) }
	r.site.Store(site)

	work := newWork(e, answer)
	if work.Steward != nil {
		work.Steward.Ended = r.memory.Forget
		work.Steward.Steps = func() ([]engine.Step, []string) {
			following := r.memory.Following()
			return steps.Steward(e, following), following.Changing
		}
	}
	r.daemon.Assign(work)
	r.turns.Wake()
}

func (r *rollouts) connect() *turn.API {
	config, v := r.site.Load().Config, r.daemon.Machine.View()
	api := &turn.API{
		Name: config.Name, ControlPlane: config.ControlPlane(), Clients: []*kube.Client{ownKube(v, config)},
		Leaving: func(ctx context.Context) bool { return termination.Leaving(ctx, r.metadata) },
	}
	if config.ControlPlane() {
		api.Clients = append(api.Clients, kube.New(v, kubeadm.AdminConf, ""))
	}
	return api
}

func (r *rollouts) director(e *steps.Env, resolver *identity.Resolver, answer identity.Answer) *rollout.Director {
	// The revision to roll out may be the one that replaces a dead proxy.
	store := rendezvous.New(identity.OrDirect(ssm.WithQuickRetry(ssm.New(resolver.AWS)), e.Proxy()), answer.Saved.Prefix)
	return &rollout.Director{
		Kube: e.Kube, Store: store, Records: store.Records(e.ClusterID), Open: resolver.Open, Memory: r.memory,
		ClusterID: e.ClusterID, Steward: e.Name, Own: answer.Revision(), Infrastructure: answer.Saved.Infrastructure,
		BackUp: func(ctx context.Context, target *spec.Cluster) error {
			return backUpBeforeUpgrade(ctx, *e, resolver.AWS, target)
		},
		AddonsPending: func() []string { return engine.HeldRestarts(e.Record().Steward) },
		Surveyor: rollout.Surveyor{
			APIServer: func(address netip.Addr) *kube.Client {
				return kube.New(e.View, kubeadm.AdminConf, join.LocalServer(address))
			},
			Etcd: func(ctx context.Context) ([]etcd.MemberVersion, error) {
				if !state.RunsEtcd(e.View) {
					return nil, nil
				}
				client, err := etcd.New(e.View, e.Instance.PrivateIP)
				if err != nil {
					return nil, err
				}
				return client.Versions(ctx)
			},
		},
	}
}
