// Package programs decides which of Kubernetes' and containerd's programs a machine lacks, and
// installs them.
package programs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Set is the programs that a node needs.
type Set struct {
	// Kubernetes is the spec's version. If it is empty, the image decides.
	Kubernetes string
	Install    func(context.Context, *host.Machine, ...artifact.Program) error
}

// Check finds the programs to install. It never replaces one on a node of a cluster: that would be
// an upgrade without kubeadm, or would undo one.
func (s Set) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	missing, version, err := s.missing(ctx, v)
	if err != nil {
		return engine.Finding{}, err
	}
	finding := engine.Finding{Note: "Kubernetes " + version, Apply: engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
		engine.Progress(ctx, fmt.Sprintf("downloading %d programs", len(missing)))
		if err := s.Install(ctx, m, missing...); err != nil {
			return err
		}
		record, err := artifact.Record(ctx, m)
		if err != nil {
			return err
		}
		return m.Write(record)
	})}
	for _, p := range missing {
		finding.Changes = append(finding.Changes, host.Change{Summary: "install " + p.ID.String()})
	}
	if s.Kubernetes != "" && "v"+s.Kubernetes != version {
		finding.Warning = fmt.Sprintf("this node runs Kubernetes %s and the spec says v%s; the agent doesn't upgrade a node", version, s.Kubernetes)
	}
	credentialProvider, err := engine.Files(v, ecr.Config())
	finding.Then(credentialProvider)
	return finding, err
}

// missing returns what to install, and the Kubernetes version that the node then has.
func (s Set) missing(ctx context.Context, v host.View) (missing []artifact.Program, version string, err error) {
	inUse, have := state.InCluster(v), map[string]string{}
	for _, p := range []artifact.Program{artifact.Containerd(), artifact.Kubeadm(""), artifact.Kubelet(""), artifact.Kubectl("")} {
		if have[p.Name()], err = p.Installed(ctx, v); err != nil {
			return nil, "", err
		}
	}
	version = cmp.Or(s.Kubernetes, have["kubeadm"], have["kubelet"], spec.KubernetesVersion)
	if inUse {
		version = cmp.Or(have["kubelet"], have["kubeadm"], version)
	}
	version = "v" + strings.TrimPrefix(version, "v")

	for _, p := range []artifact.Program{artifact.Kubeadm(version), artifact.Kubelet(version), artifact.Kubectl(version)} {
		if have[p.Name()] == "" || have[p.Name()] != version && !inUse {
			missing = append(missing, p)
		}
	}
	if have["containerd"] == "" || !containerd.Supported(have["containerd"]) && !inUse {
		missing = append(missing, artifact.Containerd())
	}
	for _, p := range artifact.Accessories() {
		if p.Find(v) == "" {
			missing = append(missing, p)
		}
	}
	return missing, version, nil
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
