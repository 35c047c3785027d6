package kubeadm

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

func TestOnlyAnAPIServerBehindABalancerDelaysItsShutdown(t *testing.T) {
	for _, c := range []struct {
		endpoint, own string
		want          time.Duration
	}{
		{"", "--v=2", 0},
		{"api.example.com:6443", "--v=2", 15 * time.Second},
		{"api.example.com:6443", "--shutdown-delay-duration=70s", 70 * time.Second},
		{"api.example.com:6443", "--shutdown_delay_duration=0s", 0},
	} {
		container := corev1.Container{Command: []string{"kube-apiserver", c.own}}
		delayShutdown(&container, &v1beta4.ClusterConfiguration{ControlPlaneEndpoint: c.endpoint})
		if got := ShutdownDelay(&container); got != c.want {
			t.Errorf("%+v: %v delays by %v", c, container.Command, got)
		}
	}
}
