// Package programs decides which of Kubernetes' and containerd's programs a machine lacks or has in
// another version, and installs them.
package programs

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// Set is the programs that a node needs.
type Set struct {
	// Kubernetes is the spec's version. It counts only before the node is in a cluster, and only if
	// Wanted is empty. If both are, the image decides.
	Kubernetes string
	// Wanted is the cluster's versions for a new node, and the order's during a turn. On a node in a
	// cluster, nothing else replaces a program of Kubernetes.
	Wanted revision.Versions
	// Joining says that Wanted is for a new node. It stops counting once the node is in the cluster,
	// which it may have entered with its image's version.
	Joining bool
	// Containerd and Runc are the profile's versions. If one is empty, what the machine has stays.
	Containerd, Runc string
	ControlPlane     bool
	// Permits names the programs that may be restarted now.
	Permits []string

	Install func(context.Context, *host.Machine, ...artifact.Program) error
	// Pins are the checksums that Install verifies. A stored file that was fetched under another pin is not used.
	Pins map[string]string
}

// Check finds the programs to install or replace. It restarts nothing: replacing a program leaves the
// restart due for the step that owns its unit.
func (s Set) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	p, err := s.plan(ctx, v)
	if err != nil {
		return engine.Finding{}, err
	}
	credentialProvider, err := engine.Files(v, ecr.Config())
	// A finding is held back as a whole. So what needs a restart that isn't permitted is left out until
	// all else is done.
	permitted := slices.DeleteFunc(slices.Clone(p.replace), func(r replacement) bool {
		return p.inCluster && r.restarts() != "" && !slices.Contains(s.Permits, r.restarts())
	})
	if len(permitted)+len(p.missing)+len(credentialProvider.Changes) > 0 {
		p.replace = permitted
	}
	finding := engine.Finding{Note: p.note(), Warning: p.warning, Changes: p.changes()}
	finding.Apply = engine.OnMachine(func(ctx context.Context, m *host.Machine) error { return s.apply(ctx, m, p) })
	finding.Then(credentialProvider)
	return finding, err
}

func (s Set) apply(ctx context.Context, m *host.Machine, p plan) error {
	engine.Progress(ctx, fmt.Sprintf("downloading %d programs", len(p.missing)+len(p.replace)))
	// Nothing is replaced until all has been fetched, so a failed download leaves a set that works together.
	if p.canKeepImage {
		gaveUp, err := s.fetchOrGiveUp(ctx, m, p)
		if err != nil {
			return err
		}
		if gaveUp {
			p.replace = slices.DeleteFunc(slices.Clone(p.replace), replacement.ofKubernetes)
		}
	}
	if err := s.fetch(ctx, m, p.replace, p.inCluster); err != nil {
		return err
	}
	if err := s.Install(ctx, m, p.missing...); err != nil {
		return err
	}
	if err := artifact.ForgetRecord(m); err != nil {
		return err
	}
	for _, r := range p.replace {
		if err := s.swap(ctx, m, r); err != nil {
			return err
		}
	}
	if !p.inCluster { // otherwise the store is cleared when the rollout has no more use for it
		if err := ClearStore(m); err != nil {
			return err
		}
	}
	record, err := artifact.Record(ctx, m)
	if err != nil {
		return err
	}
	return m.Write(record)
}

// Versions are those of a machine's programs, each written like 1.34.3, or empty if it has none.
type Versions struct {
	// Kubernetes is kubeadm's.
	Kubernetes, Kubelet, Containerd string
}

// Installed returns the versions on the disk. It runs only programs that have changed since it last did.
func Installed(ctx context.Context, v host.View) (Versions, error) {
	have, err := versionsOf(ctx, v, artifact.Kubeadm(""), artifact.Kubelet(""), artifact.Containerd())
	return Versions{Kubernetes: have["kubeadm"], Kubelet: have["kubelet"], Containerd: have["containerd"]}, err
}

func versionsOf(ctx context.Context, v host.View, programs ...artifact.Program) (map[string]string, error) {
	have := map[string]string{}
	for _, p := range programs {
		version, err := p.Installed(ctx, v)
		if err != nil {
			return nil, err
		}
		have[p.Name()] = revision.Plain(version)
	}
	return have, nil
}

// ReadAhead loads the programs that a join is about to start into the page cache.
func ReadAhead(ctx context.Context, v host.View) {
	if state.InCluster(v) {
		return
	}
	for _, name := range []string{"kubeadm", "kubelet", "containerd-shim-runc-v2", "runc"} {
		if file := artifact.Find(v, name); file != "" {
			kernel.ReadAhead(ctx, v.Path(file))
		}
	}
}
