package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/health"
)

// Health is checked every healthInterval, and an error counts once it has lasted healthGrace. With
// the checks' own timeouts, a node that breaks shows within a minute.
const (
	healthInterval = 10 * time.Second
	healthGrace    = 15 * time.Second
)

// services sees that the kubelet and containerd stay up, and that the API server hears from the kubelet.
func services(e *Env) engine.Step {
	return nodeHealth("services", "registered", health.Services{Kube: e.Kube, Node: e.Name}.Check)
}

// podNetwork sees that pods on this node can reach the rest of the cluster.
func podNetwork(e *Env) engine.Step {
	step := nodeHealth("pod-network", "ready", podNetworkHealth(e).Check)
	step.Grace = 25 * time.Second // when a node is lost, its DNS pod and its tunnel stay listed for a while
	return step
}

// staticPods sees that a control plane's four pods are ready.
func staticPods(e *Env) engine.Step {
	return nodeHealth("static-pods", e.JoinStep(), e.StaticPods(e.View).Check)
}

func nodeHealth(name, after string, check func(context.Context, host.View) (engine.Finding, error)) engine.Step {
	return engine.Step{Name: name, Needs: []string{after}, Health: engine.NodeHealth, Interval: healthInterval, Grace: healthGrace, Check: check}
}

func podNetworkHealth(e *Env) *health.PodNetwork {
	// An adopted cluster has what its owners gave it, whatever the spec's defaults are.
	built := !e.Spec.Adopt
	return &health.PodNetwork{
		Kube: e.Kube, Node: e.Name, Runtime: containerd.Dial(e.View.Path("/")), Network: health.HostNetwork(),
		Calico: e.Spec.CalicoEnabled(), KubeProxy: built && e.Kubeadm().HasKubeProxy(), CoreDNS: built && e.Kubeadm().HasCoreDNS(),
	}
}
