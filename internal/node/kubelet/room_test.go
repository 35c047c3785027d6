package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func TestPodsThatNewSettingsWouldEndAreForeseen(t *testing.T) {
	h := hosttest.New(t)
	earlier := "kubeReserved: {cpu: 70m, ephemeral-storage: 1Gi, memory: 320Mi}\n"
	if err := h.Write(host.File{Path: configFile, Data: []byte(earlier)}); err != nil {
		t.Fatal(err)
	}
	changes := make([]host.Change, 1)
	if MarkNewDefaults(h.Machine, changes); !changes[0].NewDefault {
		t.Error("the first release's file passes for this agent's")
	}

	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	pod := func(amount string, phase corev1.PodPhase) corev1.Pod {
		containers := []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: memory(amount)}}}
		return corev1.Pod{Spec: corev1.PodSpec{Containers: containers}, Status: corev1.PodStatus{Phase: phase}}
	}
	node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: memory("3400Mi")}}
	light, heavy := pod("1Gi", corev1.PodRunning), pod("2Gi", corev1.PodRunning)
	old := Settings{Kubelet: kubeadm.Kubelet{CPUs: 2, MemoryMiB: 4096}}

	for name, c := range map[string]struct {
		extra kubeadm.Fields
		pods  []corev1.Pod
		fits  bool
	}{
		"new defaults, with room":    {nil, []corev1.Pod{light, light}, true},
		"new defaults, without":      {nil, []corev1.Pod{light, heavy}, false},
		"a pod that has ended":       {nil, []corev1.Pod{light, pod("2Gi", corev1.PodSucceeded)}, true},
		"the old reservation, kept":  {kubeadm.Fields{"kubeReserved": kubeadm.Fields{"memory": "320Mi"}}, []corev1.Pod{light, heavy}, true},
		"the system's reservation":   {kubeadm.Fields{"systemReserved": kubeadm.Fields{"memory": "1Gi"}}, []corev1.Pod{light, light}, false},
		"a limit below the pods":     {kubeadm.Fields{"maxPods": 1}, []corev1.Pod{light, light}, false},
		"a lower limit, with enough": {kubeadm.Fields{"maxPods": 2}, []corev1.Pod{light, light}, true},
	} {
		next := old
		next.Extra = c.extra
		if resize := next.ResizeFrom(h.Machine, old); resize.Fits(node, c.pods) != c.fits {
			t.Errorf("%s: %+v, want fits=%t", name, resize, c.fits)
		}
	}
}
