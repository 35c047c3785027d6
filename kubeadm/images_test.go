package kubeadm

import (
	"slices"
	"testing"
)

func TestImagesFollowKubeadmsRules(t *testing.T) {
	const pause = "registry.k8s.io/pause:3.10.1"
	defaults := []string{"registry.k8s.io/kube-proxy:v1.34.3", "registry.k8s.io/coredns/coredns:v1.12.1", pause, "registry.k8s.io/etcd:3.6.5-0"}
	for name, c := range map[string]struct {
		cluster Settings
		want    []string
	}{
		"defaults":     {want: defaults},
		"a repository": {Settings{ImageRepository: "r:5000/k"}, []string{"r:5000/k/kube-proxy:v1.34.3", "r:5000/k/coredns:v1.12.1", "r:5000/k/pause:3.10.1", "r:5000/k/etcd:3.6.5-0"}},
		"overrides": {Settings{Extra: map[string]any{
			"proxy": map[string]any{"disabled": true},
			"dns":   map[string]any{"imageRepository": "r"},
			"etcd":  map[string]any{"local": map[string]any{"imageTag": "3.6.9"}},
		}}, []string{"r/coredns:v1.12.1", pause, "registry.k8s.io/etcd:3.6.9"}},
	} {
		got, err := ResolveImages(defaults, c.cluster)
		if err != nil || !slices.Equal(got.ControlPlane, c.want) || !slices.Contains(got.Worker, got.Pause) || len(got.Worker) > 2 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
