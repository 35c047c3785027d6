package state

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
)

var parsePod = host.Remembering(func(manifest []byte) (*corev1.Pod, error) {
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return nil, err
	}
	if len(pod.Spec.Containers) == 0 {
		return nil, errors.New("it has no container")
	}
	return &pod, nil
})

// ParsePod returns the pod of a static pod's manifest, which has at least one container.
func ParsePod(manifest []byte) (*corev1.Pod, error) {
	pod, err := parsePod(manifest)
	return pod.DeepCopy(), err
}
