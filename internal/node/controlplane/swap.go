package controlplane

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// stagingDir is outside the manifests' directory, all of which the kubelet runs.
	stagingDir = kubeadm.Dir + "/nodeboot/staged"

	// stopGrace is short because the API server would wait out any longer time for watches that never end.
	stopGrace = 3 * time.Second
	// etcdGrace lets a leader hand over. etcd ends as soon as it has.
	etcdGrace  = 15 * time.Second
	startLimit = 30 * time.Second
)

// runtime is the part of [containerd.Client] that a swap needs.
type runtime interface {
	Containers(context.Context) ([]containerd.Container, error)
	Stop(ctx context.Context, id string, grace time.Duration) error
	RemovePod(ctx context.Context, namespace, name string, grace time.Duration) error
}

// swap is some files to replace, and the static pods that read them.
type swap struct {
	files []host.File
	pods  []kubeadm.Component
	// prepare, if set, is called once the files are staged, while the kubelet still runs.
	prepare func()
	// skip may take a file out once the pods have stopped. After an error, the others are still replaced.
	skip func(host.File) (bool, error)
}

// restart adds a pod, and those that need it. An API server without its etcd would hold the load balancer's
// requests rather than refuse them. The other two would lose their leases and exit, which looks like a crash.
func (s *swap) restart(c kubeadm.Component) {
	if s.pods = append(s.pods, c); isNeeded(c) {
		s.pods = append(s.pods, components()[slices.Index(components(), c)+1:]...)
	}
}

// swap removes the pods itself. A kubelet left to replace one takes most of a minute, during which the
// old container still answers.
func (k *Keeper) swap(ctx context.Context, m *host.Machine, s swap) error {
	if len(s.pods) > 0 {
		// Without the runtime, each attempt would only restart the kubelet.
		if _, err := k.runtime.Containers(ctx); err != nil {
			return err
		}
	}
	if slices.Contains(s.pods, kubeadm.APIServer) {
		s.prepare = func() { k.LeaveBalancer(ctx, m) }
	}
	return s.run(ctx, m, func() error { return k.removePods(ctx, s.pods) })
}

// removePods takes each pod before those that it needs. The kubelet must have been stopped.
func (k *Keeper) removePods(ctx context.Context, pods []kubeadm.Component) error {
	for _, c := range slices.Backward(components()) {
		if !slices.Contains(pods, c) {
			continue
		}
		grace := stopGrace
		if c == kubeadm.Etcd {
			grace = etcdGrace
		}
		engine.Progress(ctx, "stopping "+string(c))
		if err := k.runtime.RemovePod(ctx, metav1.NamespaceSystem, c.Pod(k.config.Name), grace); err != nil {
			return err
		}
	}
	return nil
}

// staged returns where a file waits for its rename. Any file but a manifest waits in its own directory,
// since the PKI may be a volume of its own.
func staged(name string) string {
	if path.Dir(name) == kubeadm.ManifestDir {
		return path.Join(stagingDir, path.Base(name))
	}
	return path.Join(path.Dir(name), ".nodeboot-"+path.Base(name))
}

func (s swap) replace(m *host.Machine) error {
	var errs []error
	for _, f := range s.files {
		if s.skip != nil {
			if skip, err := s.skip(f); skip || err != nil {
				errs = append(errs, err)
				continue
			}
		}
		if err := m.Rename(staged(f.Path), f.Path); err != nil {
			return err
		}
	}
	return errors.Join(errs...)
}

// run stops the kubelet, calls removePods, and replaces the files. It starts the kubelet again whatever
// happens, unless something else had stopped it for good reason.
func (s swap) run(ctx context.Context, m *host.Machine, removePods func() error) (err error) {
	release, err := kubelet.Lock(ctx, m)
	if err != nil {
		return err
	}
	defer release()
	// The files are written before anything is stopped, so that a full disk does no harm.
	for _, f := range s.files {
		f.Path = staged(f.Path)
		defer func() { _ = m.Remove(f.Path) }()
		if err := m.Write(f); err != nil {
			return err
		}
	}
	if s.prepare != nil {
		s.prepare()
	}
	before, err := m.Unit(ctx, kubelet.Unit)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startLimit)
		defer cancel()
		if before.Started() || state.KubeletShouldRun(m) {
			err = errors.Join(err, m.Units.Start(ctx, kubelet.Unit))
		}
	}()
	if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
		return err
	}
	if err := removePods(); err != nil {
		return err
	}
	return s.replace(m)
}
