package kubeadm

import (
	"cmp"
	"strconv"
)

// reservedMilliCPU takes 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of
// the rest, as the managed Kubernetes services do.
func reservedMilliCPU(cpus int) int {
	return 60 + 10*min(max(cpus-1, 0), 1) + 5*min(max(cpus-2, 0), 2) + 5*max(cpus-4, 0)/2
}

// MaxPods returns how many pods the kubelet admits.
func (k Kubelet) MaxPods() int {
	pods := cmp.Or(k.count("maxPods", "max-pods"), 110)
	if perCore := k.count("podsPerCore", "pods-per-core"); perCore > 0 {
		return min(pods, perCore*k.CPUs)
	}
	return pods
}

// count returns 0 for a setting that is unset, or that the kubelet will refuse.
func (k Kubelet) count(field, flag string) int {
	n, _ := strconv.Atoi(k.setting(field, flag))
	return n
}

// reservedMiB is what the kubelet, containerd and each pod's shim need: 255 MiB and 11 for each pod, as
// on EKS. A small machine can't hold that many pods, so its pods are left 2.5 GiB, or three quarters of
// its memory if that is less.
func (k Kubelet) reservedMiB() int {
	// In steps, so that the few pages by which a new kernel changes the total are no reason to restart the kubelet.
	const step = 512
	total := (k.MemoryMiB + step - 1) / step * step
	least := min(192+total/32, 4096)

	// The kubelet exits unless the user's reservedMemory adds up to exactly this, whatever the pod count.
	if k.setting("memoryManagerPolicy", "memory-manager-policy") == "Static" {
		return least
	}

	pods := k.MaxPods()
	// A control plane's taint keeps most pods away, and etcd and the API server need the memory.
	if k.ControlPlane && k.count("maxPods", "max-pods") == 0 {
		pods = min(pods, 30)
	}
	return max(least, min(255+11*pods, max(total/4, total-2560)))
}
