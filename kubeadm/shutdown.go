package kubeadm

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

const (
	shutdownDelayFlag = "--shutdown-delay-duration"
	watchGraceFlag    = "--shutdown-watch-termination-grace-period"
	// defaultShutdownDelay is what the Terraform module's balancer takes to drop a target, by two checks
	// that are five seconds apart, and one interval more.
	defaultShutdownDelay = 15 * time.Second
)

// delayShutdown has an API server behind a load balancer go on serving for a while after it is told to stop.
// Its /readyz fails at once. Afterwards it ends its watches, for which it would otherwise wait until it is killed.
func delayShutdown(container *corev1.Container, config *v1beta4.ClusterConfiguration) {
	if config.ControlPlaneEndpoint == "" {
		return
	}
	words := commandOf(container)
	if !words.has(shutdownDelayFlag) {
		container.Command = append(container.Command, shutdownDelayFlag+"="+defaultShutdownDelay.String())
	}
	if !words.has(watchGraceFlag) {
		container.Command = append(container.Command, watchGraceFlag+"=1s")
	}
}

// ShutdownDelay returns how long an API server's container goes on serving after it is told to stop.
func ShutdownDelay(container *corev1.Container) time.Duration {
	value, _ := commandOf(container).value(shutdownDelayFlag)
	delay, _ := time.ParseDuration(value) // the API server itself refuses a bad one
	return delay
}
