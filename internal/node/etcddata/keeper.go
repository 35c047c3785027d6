package etcddata

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// foreignDir is where data goes that etcd started on, and that was not the cluster's.
	foreignDir = kubeadm.EtcdDataDir + "/set-aside/not-this-cluster-"
	// askEvery is how often etcd is asked while its files look the same.
	askEvery = time.Minute
	// rescueLimit bounds the backup of an etcd that runs on after its files were removed.
	rescueLimit = 5 * time.Minute
)

// Keeper watches over one control plane's data. It is not for concurrent use.
type Keeper struct {
	// Connect reaches this node's own member.
	Connect func() (etcd.Data, error)
	// Stop stops the kubelet and every container.
	Stop func(context.Context, *host.Machine) error
	// StopAPIServer stops that container alone.
	StopAPIServer func(context.Context, *host.Machine) error
	// BackUp is nil if the cluster has no backups.
	BackUp func(context.Context) error

	asked, logChanged time.Time
	last              engine.Finding
}

// Check finds data that is missing, or not the cluster's. Either would have the API server tell every
// kubelet that its pods are gone, so the fix is to stop this control plane.
func (k *Keeper) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	joinState, err := state.ReadJoin(v)
	switch {
	case err != nil || joinState.Stage != state.Joined:
		return engine.Finding{}, err
	case !state.RunsEtcd(v):
		return engine.Finding{Note: "etcd doesn't run here"}, nil
	}
	if missing := joinState.CheckData(v); missing != nil {
		return k.checkStopped(ctx, v, missing)
	}
	// An etcd that starts afresh makes a new directory for its log. Just after a restore, the record of
	// that restore is still to come.
	var logChanged time.Time
	if log, err := v.Stat(kubeadm.EtcdLogDir); err == nil {
		logChanged = log.ModTime()
	}
	if logChanged.Equal(k.logChanged) && time.Since(k.asked) < askEvery && time.Since(state.JoinedAt(v)) > 2*askEvery {
		return k.last, nil
	}
	k.asked, k.logChanged = time.Time{}, logChanged
	return k.checkIdentity(ctx, v, joinState.Adopted)
}

func (k *Keeper) checkIdentity(ctx context.Context, v host.View, adopted bool) (engine.Finding, error) {
	want, seen, err := Identity(v)
	if err != nil {
		return engine.Finding{}, err
	}
	data, err := k.Connect()
	if err != nil {
		return engine.Finding{}, err
	}
	found, err := want.Match(ctx, data)
	switch foreign := errors.Is(err, etcd.ErrForeignData); {
	case foreign && seen && !adopted:
		return engine.Fix(k.setAside(want, data), "stop this control plane, and set its data aside: %v", err), nil
	case foreign:
		return engine.Finding{}, fault.Fail("%w", err).
			Hint("stop the kubelet and etcd, and put the cluster's data back in %s; if it is lost, see docs/backup.md", kubeadm.EtcdDataDir)
	case err != nil:
		return engine.Finding{Note: "not checked while etcd doesn't answer"}, nil // the health steps report that
	case !seen || found != want:
		save := func(_ context.Context, m *host.Machine) error { return saveIdentity(m, found) }
		return engine.Fix(engine.OnMachine(save), "note whose data etcd holds in %s", IdentityPath), nil
	}
	k.asked, k.last = time.Now(), engine.Finding{}
	if restores, _ := etcd.Restores(ctx, data); len(restores) > 0 { // they are only for people to read
		last := restores[len(restores)-1]
		k.last = engine.Finding{Note: last.String(), Gauges: map[string]float64{"restore_last_timestamp_seconds": float64(last.At.Unix())}}
	}
	return k.last, nil
}

// setAside leaves the node without data, so that it stays stopped until somebody puts the right data back.
func (k *Keeper) setAside(want etcd.Identity, data etcd.Data) engine.OnMachine {
	return func(ctx context.Context, m *host.Machine) error {
		// A restore may have held the machine's lock since the check.
		if _, err := want.Match(ctx, data); !errors.Is(err, etcd.ErrForeignData) {
			return err
		}
		release, err := kubelet.Lock(ctx, m)
		if err != nil {
			return err
		}
		defer release()
		if err := k.Stop(ctx, m); err != nil {
			return err
		}
		if err := m.MkdirAll(path.Dir(foreignDir), 0o700); err != nil {
			return err
		}
		return m.Rename(kubeadm.EtcdMemberDir, foreignDir+time.Now().UTC().Format("20060102-150405"))
	}
}

// checkStopped keeps the kubelet from starting etcd again with no data. An etcd that still runs is
// left running, since it may hold the only copy.
func (k *Keeper) checkStopped(ctx context.Context, v host.View, missing error) (engine.Finding, error) {
	unit, err := v.Unit(ctx, kubelet.Unit)
	if err != nil || !unit.Started() {
		return engine.Finding{}, cmp.Or(err, explainMissing(v, missing))
	}
	return engine.Fix(engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
		if m.Exists(kubeadm.EtcdMemberDir) {
			return nil
		}
		if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
			return err
		}
		// An API server with no etcd hangs, and would hold up the kubelet's next start for minutes.
		err := k.StopAPIServer(ctx, m)
		if k.BackUp != nil {
			ctx, cancel := context.WithTimeout(ctx, rescueLimit)
			defer cancel()
			_ = k.BackUp(ctx) // it fails if etcd has stopped, which is the usual case
		}
		return err
	}), "stop the kubelet and the API server, since %s is gone", kubeadm.EtcdMemberDir), nil
}

func explainMissing(v host.View, missing error) error {
	entries, _ := v.ReadDir(path.Dir(foreignDir))
	for _, entry := range slices.Backward(entries) {
		if name := path.Join(path.Dir(foreignDir), entry.Name()); strings.HasPrefix(name, foreignDir) {
			return fault.Fail("%w; etcd had started empty or on other data, which is now in %s", missing, name).Hint("%s", fault.Remedy(missing))
		}
	}
	return missing
}

// Watch reports at once that etcd's data has been moved or removed, which is sooner than the kubelet
// could start etcd again. Whatever it misses, the next check finds.
func Watch(v host.View) func(context.Context, func()) {
	return func(ctx context.Context, changed func()) {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return
		}
		defer func() { _ = watcher.Close() }()
		// The directory appears during the join, and may be replaced.
		for again := time.Tick(5 * time.Second); ; {
			_ = watcher.Add(v.Path(kubeadm.EtcdDataDir))
			select {
			case <-ctx.Done():
				return
			case <-watcher.Events:
				changed()
			case <-watcher.Errors:
			case <-again:
			}
		}
	}
}
