package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/cluster/health"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// stewardPresent sees that some control plane is the steward.
func stewardPresent(e *Env) engine.Step {
	return clusterHealth(e, "steward", health.Checker{Kube: e.Kube}.CheckSteward)
}

// writes sees that the cluster takes writes. A control plane is not ready while it doesn't.
func writes(e *Env) engine.Step {
	step := clusterHealth(e, "writes", health.Checker{Kube: e.Kube, Etcd: localEtcd(e)}.CheckWrites)
	step.Advisory = false
	return step
}

// controllers sees that a controller manager and a scheduler are at work.
func controllers(e *Env) engine.Step {
	return clusterHealth(e, "controllers", health.Checker{Kube: e.Kube, Elects: controlplane.ElectsLeader}.CheckControllers)
}

// etcdQuorum sees that every member of etcd answers, and that it has raised no alarm.
func etcdQuorum(e *Env) engine.Step {
	step := clusterHealth(e, "etcd", health.Quorum{Etcd: localEtcd(e), Others: e.OtherControlPlanes}.Check)
	step.MaxBackoff = healthInterval // without a quorum, each try asks SSM and EC2
	return step
}

// addonsWork sees that kube-proxy, DNS and the agent's own add-ons work.
func addonsWork(e *Env) engine.Step {
	built := !e.Spec.Adopt
	return clusterHealth(e, "addons", health.Addons{
		Kube: e.Kube, Installed: e.Addons().Health,
		KubeProxy: built && e.Kubeadm().HasKubeProxy(), CoreDNS: built && e.Kubeadm().HasCoreDNS(),
	}.Check)
}

// lastBackup sees that the newest backup is not overdue.
func lastBackup(e *Env) engine.Step {
	if e.Backups == nil {
		why := "no backups, so the cluster is lost with its control planes; set backup.bucket"
		if !e.Spec.Backup.Enabled {
			why = "no backups: backup.enabled is false"
		}
		return clusterHealth(e, "last-backup", idleStep("", why).Check)
	}
	list := func(ctx context.Context) ([]backup.Entry, error) { return e.Backups.Bucket.List(ctx, e.ClusterID) }
	joined := func() time.Time { return state.JoinedAt(e.View) }
	step := clusterHealth(e, "last-backup", (&health.Backups{List: list, Interval: e.Spec.Backup.Interval, Since: joined}).Check)
	step.MaxBackoff = healthInterval
	return step
}

func clusterHealth(e *Env, name string, check func(context.Context, host.View) (engine.Finding, error)) engine.Step {
	return engine.Step{
		Name: name, Needs: []string{e.JoinStep()}, Health: engine.ClusterHealth, Advisory: true,
		Interval: healthInterval, Grace: healthGrace, MaxBackoff: 3 * time.Second, Check: check,
	}
}

// localEtcd connects to this node's etcd member, or returns nil if it has none.
func localEtcd(e *Env) func() (health.Etcd, error) {
	return func() (health.Etcd, error) {
		if !state.RunsEtcd(e.View) {
			return nil, nil
		}
		client, err := etcd.New(e.View, e.Instance.PrivateIP)
		if err != nil {
			return nil, err
		}
		return client, nil
	}
}
