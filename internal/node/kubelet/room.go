package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Resize is what new settings do to a node's room for pods. A restarted kubelet admits its pods afresh, and
// ends those that no longer fit, whatever their disruption budgets say.
type Resize struct {
	// Taken is how much more is reserved. It lists only the resources whose reservation grows.
	Taken corev1.ResourceList
	// MaxPods is the new limit, or 0 if it is no lower.
	MaxPods int
}

// ResizeFrom compares s with the files that the kubelet runs on, which may be an earlier agent's. old has
// its flags. Settings that don't parse take nothing: the kubelet exits on them, and the turn goes back.
func (s Settings) ResizeFrom(v host.View, old Settings) Resize {
	r := Resize{Taken: corev1.ResourceList{}}
	if s.MaxPods() < old.MaxPods() {
		r.MaxPods = s.MaxPods()
	}

	service, _ := s.Service()
	before, _ := old.allocation(configLayers(v, nil))
	after, _ := s.allocation(configLayers(v, service.Files))
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		more := after.reserved(name)
		if more.Sub(before.reserved(name)); more.Sign() > 0 {
			r.Taken[name] = more
		}
	}
	return r
}

// Shrinks reports whether there is less room of any kind.
func (r Resize) Shrinks() bool { return r.MaxPods > 0 || len(r.Taken) > 0 }

// Fits reports whether a node's pods will all be admitted again.
func (r Resize) Fits(node *corev1.Node, pods []corev1.Pod) bool {
	needed, count := r.Taken.DeepCopy(), 0
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		count++
		requests := podresource.PodRequests(&pod, podresource.PodResourcesOptions{})
		for name, amount := range needed {
			amount.Add(requests[name])
			needed[name] = amount
		}
	}

	for name, amount := range needed {
		if amount.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return r.MaxPods == 0 || count <= r.MaxPods
}
