package controlplane

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// manifest is one static pod.
type manifest struct {
	component kubeadm.Component
	pod       *corev1.Pod
}

func readManifest(v host.View, c kubeadm.Component) (manifest, error) {
	data, err := v.ReadFile(c.Manifest())
	if err != nil {
		return manifest{}, err
	}
	return parseManifest(c, data)
}

// ElectsLeader is true unless a component's static pod has leader election turned off.
func ElectsLeader(v host.View, c kubeadm.Component) bool {
	m, err := readManifest(v, c)
	return err != nil || kubeadm.ElectsLeader(m.container())
}

func parseManifest(c kubeadm.Component, data []byte) (manifest, error) {
	pod, err := state.ParsePod(data)
	if err != nil { // the parser's own message can quote the file, which may hold a secret
		return manifest{}, errors.New("the manifest of " + string(c) + " is not a whole static pod")
	}
	return manifest{c, pod}, nil
}

func (m manifest) file() (host.File, error) {
	data, err := yaml.Marshal(m.pod)
	if err != nil {
		return host.File{}, fmt.Errorf("%s: %w", m.component.Manifest(), err)
	}
	return host.File{Path: m.component.Manifest(), Data: data, Mode: 0o600}, nil
}

func (m manifest) clone() manifest { return manifest{m.component, m.pod.DeepCopy()} }

// container returns the component's own container. A patch may have put others before it.
func (m manifest) container() *corev1.Container {
	at := slices.IndexFunc(m.pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == string(m.component) })
	return &m.pod.Spec.Containers[max(at, 0)]
}

func (m manifest) tag() string { return kubeadm.ImageTag(m.container().Image) }

func (m manifest) images() (images []string) {
	for _, c := range slices.Concat(m.pod.Spec.InitContainers, m.pod.Spec.Containers) {
		images = append(images, c.Image)
	}
	return images
}

// flags returns the values of each flag in their order, which matters, and the command's other words.
// A flag whose value is the next word counts as two of those.
func (m manifest) flags() (values map[string][]string, others []string) {
	values = map[string][]string{}
	for _, word := range m.container().Command {
		if name, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(name, "--") {
			values[name[2:]] = append(values[name[2:]], value)
		} else {
			others = append(others, word)
		}
	}
	return values, others
}

// flag returns a flag's last value, or "".
func (m manifest) flag(name string) string {
	if values, _ := m.flags(); len(values[name]) > 0 {
		return values[name][len(values[name])-1]
	}
	return ""
}

// withFlag returns a copy in which a flag has one value.
func (m manifest) withFlag(name, value string) manifest {
	m = m.clone()
	container, prefix := m.container(), "--"+name+"="
	container.Command = append(slices.DeleteFunc(container.Command, func(word string) bool { return strings.HasPrefix(word, prefix) }), prefix+value)
	return m
}
