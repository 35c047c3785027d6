package programs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// plan is how a machine's programs differ from a Set.
type plan struct {
	inCluster bool
	missing   []artifact.Program
	replace   []replacement
	// kubernetes and kubelet are the versions that the node then has.
	kubernetes, kubelet string
	// canKeepImage says that the node could also join with the Kubernetes that it has.
	canKeepImage bool
	warning      string
}

// replacement is a program that takes the place of another version of itself.
type replacement struct {
	artifact.Program
	old string
}

// restarts names the running program that the replacement reaches only by a restart, or is "".
func (r replacement) restarts() string {
	switch r.Name() {
	case "kubelet":
		return revision.Kubelet
	case "containerd", "runc": // containerd asks runc for its features when it starts
		return revision.Containerd
	}
	return ""
}

func (r replacement) ofKubernetes() bool { return r.restarts() != revision.Containerd }

func (s Set) plan(ctx context.Context, v host.View) (plan, error) {
	if s.Containerd != "" && !containerd.Supported(s.Containerd) {
		return plan{}, fault.Fail("the agent can't configure containerd %s", s.Containerd).Hint("set containerd.version to one of 1.7 or 2.x")
	}
	asked := []artifact.Program{artifact.Containerd(), artifact.Kubeadm(""), artifact.Kubelet(""), artifact.Kubectl("")}
	if s.Runc != "" {
		asked = append(asked, artifact.Runc(""))
	}
	have, err := versionsOf(ctx, v, asked...)
	if err != nil {
		return plan{}, err
	}
	p := plan{inCluster: state.InCluster(v)}
	want := func(program artifact.Program, exactly bool) {
		switch old := have[program.Name()]; {
		case program.Find(v) == "":
			p.missing = append(p.missing, program)
		case exactly && old != revision.Plain(program.ID.Version):
			p.replace = append(p.replace, replacement{program, old})
		}
	}
	exact := s.chooseKubernetes(v, have, &p)
	// kubeadm's version stands for the node's, so it is replaced after kubectl.
	want(artifact.Kubectl(p.kubernetes), exact.Kubernetes != "")
	want(artifact.Kubeadm(p.kubernetes), exact.Kubernetes != "")
	want(artifact.Kubelet(p.kubelet), exact.Kubelet != "")
	want(artifact.Runc(s.Runc), s.Runc != "")
	want(artifact.ContainerdOf(s.Containerd), s.Containerd != "" || !p.inCluster && !containerd.Supported(have["containerd"]))
	for _, program := range artifact.Accessories() {
		want(program, false)
	}
	return p, nil
}

// chooseKubernetes sets the plan's versions of Kubernetes. It returns those that replace what the
// machine has. The others are only for a program that is missing.
func (s Set) chooseKubernetes(v host.View, have map[string]string, p *plan) (exact revision.Versions) {
	if p.inCluster {
		if !s.Joining {
			exact = s.Wanted
		}
		p.kubernetes = cmp.Or(exact.Kubernetes, have["kubeadm"], have["kubectl"], have["kubelet"], s.Wanted.Kubernetes, s.Kubernetes, spec.KubernetesVersion)
		p.kubelet = cmp.Or(exact.Kubelet, have["kubelet"], p.kubernetes)
		return exact
	}
	cluster := cmp.Or(s.Wanted.Kubernetes, s.Wanted.Kubelet)
	p.kubernetes = cmp.Or(cluster, s.Kubernetes, have["kubeadm"], have["kubelet"], spec.KubernetesVersion)
	p.kubelet = cmp.Or(s.Wanted.Kubelet, p.kubernetes)
	// CheckSkew also refuses a version that is empty: the cluster's, or that of a missing program.
	p.canKeepImage = have["kubectl"] != "" &&
		kubeadm.CheckSkew(have["kubeadm"], cluster, s.ControlPlane) == nil && kubeadm.CheckSkew(have["kubelet"], cluster, s.ControlPlane) == nil
	if tries := readTries(v, p.kubernetes); p.canKeepImage && tries.GaveUp != "" {
		p.kubernetes, p.kubelet, p.canKeepImage = have["kubeadm"], have["kubelet"], false
		p.warning = fmt.Sprintf("this node joins with its image's Kubernetes %s, because the cluster's %s could not be fetched: %s", p.kubernetes, cluster, tries.GaveUp)
		return revision.Versions{}
	}
	return revision.Versions{Kubernetes: p.kubernetes, Kubelet: p.kubelet}
}

func (p plan) note() string {
	if revision.Plain(p.kubelet) != revision.Plain(p.kubernetes) {
		return fmt.Sprintf("Kubernetes v%s, kubelet v%s", revision.Plain(p.kubernetes), revision.Plain(p.kubelet))
	}
	return "Kubernetes v" + revision.Plain(p.kubernetes)
}

func (p plan) changes() (changes []host.Change) {
	for _, program := range p.missing {
		changes = append(changes, host.Change{Summary: "install " + program.ID.String()})
	}
	for _, r := range p.replace {
		change := host.Change{Summary: fmt.Sprintf("install %s in place of %s", r.ID, r.old)}
		if p.inCluster {
			change.Restarts = r.restarts()
		}
		changes = append(changes, change)
	}
	return changes
}
