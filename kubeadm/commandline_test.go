package kubeadm

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestElectsLeader(t *testing.T) {
	for flags, want := range map[string]bool{
		"":                                    true,
		"--leader-elect":                      true,
		"--leader-elect=false":                false,
		"--leader_elect=0":                    false,
		"--leader-elect=false --leader-elect": true,
		"--leader-elect-resource-name=false":  true,
	} {
		if got := ElectsLeader(&corev1.Container{Command: []string{"kube-scheduler"}, Args: strings.Fields(flags)}); got != want {
			t.Errorf("%q: got %t", flags, got)
		}
	}
}
