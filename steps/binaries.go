package steps

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Artifacts returns where this node's downloads come from.
func (n *Node) Artifacts() artifact.Downloader {
	return artifact.Downloader{Root: n.View.Path("/"), Mirror: n.Spec.Artifacts.Mirror, Pins: n.Spec.Artifacts.SHA256, Proxy: n.Proxy().Func()}
}

// binaries installs the programs that the machine lacks. It never replaces one on a node of a
// cluster: that would be an upgrade without kubeadm, or the undoing of one.
func binaries(n *Node) engine.Step {
	var missing []artifact.Program
	return engine.Step{
		Name:     "binaries",
		Input:    engine.Hash(n.Spec.Kubernetes.Version),
		Patience: 15 * time.Second,
		Wake:     func(ctx context.Context, _ func()) { n.readAhead(ctx) },
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			var version string
			if missing, version, err = n.missingPrograms(ctx, v); err != nil {
				return finding, err
			}
			finding.Note = "Kubernetes " + version
			if asked := n.Spec.Kubernetes.Version; asked != "" && "v"+asked != version {
				finding.Warning = fmt.Sprintf("this node runs Kubernetes %s and the spec says v%s; the agent doesn't upgrade a node", version, asked)
			}
			finding.Changes, err = host.Diff(v, ecr.Config())
			for _, p := range missing {
				finding.Changes = append(finding.Changes, host.Change{Summary: "install " + p.ID.String()})
			}
			return finding, err
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			if len(missing) > 0 {
				engine.Progress(ctx, fmt.Sprintf("downloading %d programs", len(missing)))
				if err := n.Artifacts().Install(ctx, m, missing...); err != nil {
					return err
				}
				if err := recordPrograms(ctx, m); err != nil {
					return err
				}
			}
			return m.Write(ecr.Config())
		},
	}
}

// missingPrograms returns what to install, and the Kubernetes version that the node then has.
func (n *Node) missingPrograms(ctx context.Context, v host.View) (missing []artifact.Program, version string, err error) {
	kept, have := inCluster(v), map[string]string{}
	for _, p := range []artifact.Program{artifact.Containerd(), artifact.Kubeadm(""), artifact.Kubelet(""), artifact.Kubectl("")} {
		if have[p.Name()], err = p.Installed(ctx, v); err != nil {
			return nil, "", err
		}
	}
	version = cmp.Or(n.Spec.Kubernetes.Version, have["kubeadm"], have["kubelet"], spec.KubernetesVersion)
	if kept {
		version = cmp.Or(have["kubelet"], have["kubeadm"], version)
	}
	version = "v" + strings.TrimPrefix(version, "v")

	for _, p := range []artifact.Program{artifact.Kubeadm(version), artifact.Kubelet(version), artifact.Kubectl(version)} {
		if have[p.Name()] == "" || have[p.Name()] != version && !kept {
			missing = append(missing, p)
		}
	}
	if have["containerd"] == "" || !containerd.Supported(have["containerd"]) && !kept {
		missing = append(missing, artifact.Containerd())
	}
	for _, p := range artifact.Accessories() {
		if p.Find(v) == "" {
			missing = append(missing, p)
		}
	}
	return missing, version, nil
}

func recordPrograms(ctx context.Context, m *host.Machine) error {
	record, err := artifact.Record(ctx, m)
	if err != nil {
		return err
	}
	return m.Write(record)
}

// readAhead warms the programs that a join is about to start, while the other steps work.
func (n *Node) readAhead(ctx context.Context) {
	if inCluster(n.View) {
		return
	}
	for _, name := range []string{"kubeadm", "kubelet", "containerd-shim-runc-v2", "runc"} {
		if file := artifact.Find(n.View, name); file != "" {
			kernel.ReadAhead(ctx, n.View.Path(file))
		}
	}
}
