// Package controlplane keeps a joined control plane's static pods, and the names in its certificates, as
// the spec in force gives them. It also moves a node to an endpoint that its cluster has gained.
//
// kubeadm only renders here. A file is replaced only while the kubelet is stopped and the pod that reads
// it is removed. So after a crash at any point, whatever runs was started from the files on the disk.
package controlplane

import (
	"context"
	"slices"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Keeper keeps one node's static pods. It is not for concurrent use.
type Keeper struct {
	config node.Config

	runtime runtime
	connect func(host.View) (etcdClient, error)
	// pull makes the runtime hold some images.
	pull func(context.Context, *host.Machine, []string) error
	// judge says why a static pod is not ready.
	judge func(context.Context, host.View, kubeadm.Component) error

	renderer renderer
	// swapped lists the pods that this Keeper has restarted, and has not seen ready since.
	swapped []kubeadm.Component
	crashes map[kubeadm.Component]*crashes
}

// New returns the Keeper of a node. On a worker, only PutBack has a use.
func New(config node.Config, v host.View) *Keeper {
	return &Keeper{
		config: config, runtime: containerd.Dial(v.Path("/")), judge: config.StaticPods(v).Judge,
		connect: func(v host.View) (etcdClient, error) { return etcd.New(v, config.Instance.PrivateIP) },
		pull: func(ctx context.Context, m *host.Machine, images []string) error {
			return containerd.PullMissing(ctx, m, images, config.Proxy().Env())
		},
	}
}

// components lists the static pods, each after those that it needs.
func components() []kubeadm.Component {
	return []kubeadm.Component{kubeadm.Etcd, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler}
}

// isNeeded reports whether all later components need this one.
func isNeeded(c kubeadm.Component) bool { return c == kubeadm.Etcd || c == kubeadm.APIServer }

// update is what one static pod is restarted for.
type update struct {
	component kubeadm.Component
	// reasons never hold a flag's value, which may be a secret.
	reasons []string
	// manifest is nil if it stays.
	manifest *manifest
	reissues []servingCertificate
}

func isEtcd(u update) bool { return u.component == kubeadm.Etcd }

// Check finds the static pods that differ from the spec. During a turn, and after a swap, it also waits
// for those that may have been restarted to be ready.
func (k *Keeper) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	updates, note, err := k.compare(ctx, v)
	if err != nil {
		if len(k.config.Permits) == 0 && ctx.Err() == nil {
			// What runs is unharmed, and a step that failed could hold up the turn that brings the correction.
			return engine.Finding{Warning: "the static pods are not compared with the spec: " + err.Error()}, nil
		}
		return engine.Finding{}, err
	}
	// A finding is held back as a whole. So what isn't permitted is left out until all else is done.
	if permitted := slices.DeleteFunc(slices.Clone(updates), func(u update) bool { return !k.permits(u.component) }); len(permitted) > 0 {
		updates = permitted
	} else if err := k.awaitRestarted(ctx, v, updates); err != nil {
		return engine.Finding{Note: note}, err
	}
	finding := engine.Finding{Note: note, Apply: engine.OnMachine(func(ctx context.Context, m *host.Machine) error { return k.apply(ctx, m, updates) })}
	for _, u := range updates {
		finding.Changes = append(finding.Changes, host.Change{Summary: u.summary(), Restarts: string(u.component)})
	}
	return finding, nil
}

func (k *Keeper) permits(c kubeadm.Component) bool {
	return slices.Contains(k.config.Permits, string(c))
}

// compare returns an update for each static pod that differs, and the versions for status.
func (k *Keeper) compare(ctx context.Context, v host.View) (updates []update, note string, err error) {
	wanted, version, err := k.wanted(ctx, v)
	if err != nil {
		return nil, "", err
	}
	certificates, err := misnamedCertificates(v, k.config)
	if err != nil {
		return nil, "", err
	}
	for _, c := range components() {
		u, want := update{component: c}, wanted[c]
		have, readErr := readManifest(v, c)
		if readErr != nil {
			u.reasons = []string{"its manifest is missing or damaged"}
		} else {
			want = carryOver(v, have, want)
			u.reasons = differences(have, want)
		}
		if len(u.reasons) > 0 {
			u.manifest = &want
		} else {
			u.reasons = k.changedFiles(ctx, v, have)
		}
		for _, certificate := range certificates {
			if certificate.component == c {
				u.reissues, u.reasons = append(u.reissues, certificate), append(u.reasons, certificate.reason())
			}
		}
		if len(u.reasons) > 0 {
			updates = append(updates, u)
		}
	}
	return updates, "Kubernetes v" + version + ", etcd " + wanted[kubeadm.Etcd].tag(), nil
}

// apply goes as far as is safe now. All that can fail without harm comes before the first pod is stopped.
func (k *Keeper) apply(ctx context.Context, m *host.Machine, updates []update) error {
	var images []string
	for _, u := range updates {
		if u.manifest != nil {
			images = append(images, u.manifest.images()...)
		}
	}
	if err := k.pull(ctx, m, images); err != nil {
		return err
	}
	updates, err := k.safeNow(ctx, m, updates)
	if at := slices.IndexFunc(updates, isEtcd); err == nil && at >= 0 && updates[at].manifest != nil {
		err = k.takeRaftSnapshot(ctx, m, *updates[at].manifest)
	}
	if err != nil {
		return err
	}
	var s swap
	for _, u := range updates {
		s.restart(u.component)
		for _, certificate := range u.reissues {
			file, err := certificate.reissued(m, k.config.CertificateValidity())
			if err != nil {
				return err
			}
			s.files = append(s.files, file)
		}
		if u.manifest != nil {
			file, err := u.manifest.file()
			if err != nil {
				return err
			}
			s.files = append(s.files, file)
		}
	}
	k.swapped, k.crashes = append(k.swapped, s.pods...), nil
	return k.swap(ctx, m, s)
}

// safeNow returns those of the updates that may be made now, or says what they wait for.
func (k *Keeper) safeNow(ctx context.Context, v host.View, updates []update) ([]update, error) {
	at := slices.IndexFunc(updates, isEtcd)
	if at < 0 {
		return updates, nil
	}
	members, err := k.MayRestartEtcd(ctx, v)
	next := updates[at].manifest
	if err != nil || members > 1 || next == nil || revision.MinorSteps(InstalledEtcd(v), next.tag()) <= 0 {
		return updates, err
	}
	// A sole member raises its data's version as it starts, and then no older etcd reads it. So all else
	// must first work on the old etcd. A member that is down, as after a reboot, may be a sole one.
	if others := slices.DeleteFunc(slices.Clone(updates), isEtcd); len(others) > 0 {
		return others, nil
	}
	if err := k.await(ctx, v, components()); err != nil {
		return nil, err
	}
	if members == 0 {
		return nil, fault.Wait("etcd must answer before it goes to %s, which can't be undone", next.tag())
	}
	return updates, nil
}
