package kubeadm

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

// Finish returns a static pod's manifest as it is to run, given the one that kubeadm has written from a
// ClusterConfiguration. With hardened, the API server gets the agent's audit log, its limit on anonymous
// requests, and the time to leave a load balancer. A manifest that needs no change comes back as it is.
func Finish(manifest []byte, config *v1beta4.ClusterConfiguration, hardened bool) ([]byte, error) {
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return nil, fmt.Errorf("reading a static pod: %w", err)
	}
	written := pod.DeepCopy()

	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		orderFlags(container.Command, extraArgs(config, Component(container.Name)))
		if hardened && Component(container.Name) == APIServer {
			harden(&pod, container)
			delayShutdown(container, config)
		}
	}

	if reflect.DeepEqual(&pod, written) {
		return manifest, nil
	}
	return yaml.Marshal(pod)
}

// orderFlags puts each repeated flag in the order of args.
//
// kubeadm 1.31, and 1.32 to 1.35 until early 2026, sort repeated flags by value. The order matters:
// the first service-account-issuer signs tokens, and of most other flags the last one counts. A
// kubeadm patch can't undo the sorting, since it would have to know each flag's position.
func orderFlags(command []string, args []v1beta4.Arg) {
	wanted := map[string][]string{}
	for _, arg := range args {
		wanted[arg.Name] = append(wanted[arg.Name], "--"+arg.Name+"="+arg.Value)
	}
	for _, flags := range wanted {
		putInOrder(command, flags)
	}
}

// putInOrder rearranges the words of command that are among flags.
func putInOrder(command, flags []string) {
	var positions []int
	for i, word := range command {
		if slices.Contains(flags, word) {
			positions = append(positions, i)
		}
	}
	if len(positions) != len(flags) {
		return // a patch has changed these flags, and its result stays
	}
	for n, i := range positions {
		command[i] = flags[n]
	}
}

func extraArgs(config *v1beta4.ClusterConfiguration, component Component) []v1beta4.Arg {
	switch {
	case component == APIServer:
		return config.APIServer.ExtraArgs
	case component == ControllerManager:
		return config.ControllerManager.ExtraArgs
	case component == Scheduler:
		return config.Scheduler.ExtraArgs
	case component == Etcd && config.Etcd.Local != nil:
		return config.Etcd.Local.ExtraArgs
	}
	return nil
}
