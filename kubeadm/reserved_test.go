package kubeadm

import (
	"strings"
	"testing"
)

func TestReservedMemoryFollowsThePodCount(t *testing.T) {
	const small, medium, large = 1910, 3830, 31500 // t3.small, t3.medium and m5.2xlarge, as their kernels count
	for name, c := range map[string]struct {
		Kubelet
		want int
	}{
		"110 pods":                  {Kubelet{MemoryMiB: medium}, 1465},
		"fewer":                     {Kubelet{MemoryMiB: medium, Extra: Fields{"maxPods": 17}}, 442},
		"more":                      {Kubelet{MemoryMiB: large, Extra: Fields{"maxPods": 250.0}}, 3005},
		"a flag overrules a field":  {Kubelet{MemoryMiB: large, Extra: Fields{"maxPods": 250}, Flags: map[string]string{"max_pods": "200"}}, 2455},
		"by the core":               {Kubelet{CPUs: 2, MemoryMiB: medium, Extra: Fields{"podsPerCore": 10}}, 475},
		"more than would fit":       {Kubelet{MemoryMiB: medium, Extra: Fields{"maxPods": 250}}, 1536},
		"a new kernel leaves more":  {Kubelet{MemoryMiB: small + 7}, 512},
		"a huge machine":            {Kubelet{MemoryMiB: 1_500_000}, 4096},
		"a small machine":           {Kubelet{MemoryMiB: small}, 512},
		"few pods, a large machine": {Kubelet{MemoryMiB: large, Extra: Fields{"maxPods": 10}}, 1184},
		"a control plane":           {Kubelet{MemoryMiB: medium, ControlPlane: true}, 585},
		"one that is to run pods":   {Kubelet{MemoryMiB: medium, ControlPlane: true, Extra: Fields{"maxPods": 110}}, 1465},
		"the static memory manager": {Kubelet{MemoryMiB: medium, Extra: Fields{"memoryManagerPolicy": "Static"}}, 320},
	} {
		if got := c.reservedMiB(); got != c.want {
			t.Errorf("%s: %d MiB, want %d", name, got, c.want)
		}
	}
}

// The kubelet exits if it gets both maxParallelImagePulls and serializeImagePulls.
func TestPullsAreParallelUnlessTheUserHasChosen(t *testing.T) {
	for _, c := range []struct {
		Kubelet
		parallel bool
	}{
		{Kubelet{}, true},
		{Kubelet{Extra: Fields{"serializeImagePulls": true}}, false},
		{Kubelet{Flags: map[string]string{"serialize-image-pulls": "true"}}, false},
	} {
		config, err := KubeletConfig(c.Kubelet)
		for _, line := range []string{"maxParallelImagePulls: 5", "serializeImagePulls: false"} {
			if err != nil || strings.Contains(string(config), line) != c.parallel {
				t.Errorf("%+v gives %v:\n%s", c.Kubelet, err, config)
			}
		}
	}
}

func TestReservedCPUFollowsTheCores(t *testing.T) {
	for cpus, want := range map[int]int{1: 60, 2: 70, 8: 90, 192: 550} {
		if got := reservedMilliCPU(cpus); got != want {
			t.Errorf("%d cores: %dm, want %dm", cpus, got, want)
		}
	}
}
