package kubeadm

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

// OrderFlags returns a static pod's manifest with each repeated flag in the order that the
// ClusterConfiguration gives. A manifest that is in that order already comes back unchanged.
//
// kubeadm 1.31, and 1.32 to 1.35 until early 2026, sort repeated flags by value. The order matters:
// the first service-account-issuer signs tokens, and of most other flags the last one counts. A
// kubeadm patch can't undo the sorting, since it would have to know each flag's position.
func OrderFlags(manifest []byte, config *v1beta4.ClusterConfiguration) ([]byte, error) {
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return nil, fmt.Errorf("reading a static pod: %w", err)
	}
	changed := false
	for _, container := range pod.Spec.Containers {
		wanted := map[string][]string{}
		for _, arg := range extraArgs(config, Component(container.Name)) {
			wanted[arg.Name] = append(wanted[arg.Name], "--"+arg.Name+"="+arg.Value)
		}
		for _, flags := range wanted {
			changed = putInOrder(container.Command, flags) || changed
		}
	}
	if !changed {
		return manifest, nil
	}
	return yaml.Marshal(pod)
}

// putInOrder rearranges the words of command that are among flags, and reports whether any moved.
func putInOrder(command, flags []string) (moved bool) {
	var positions []int
	for i, word := range command {
		if slices.Contains(flags, word) {
			positions = append(positions, i)
		}
	}
	if len(positions) != len(flags) {
		return false // a patch has changed these flags, and its result stays
	}
	for n, i := range positions {
		moved = moved || command[i] != flags[n]
		command[i] = flags[n]
	}
	return moved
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
