package kubeadm

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// commandLine is the words of a container's command.
type commandLine []string

func commandOf(container *corev1.Container) commandLine {
	return slices.Concat(container.Command, container.Args)
}

// value returns a flag's last value. The flag may have either of the spellings that Kubernetes' programs take.
func (c commandLine) value(flag string) (value string, given bool) {
	for _, word := range slices.Backward(c) {
		if name, value, _ := strings.Cut(word, "="); strings.ReplaceAll(name, "_", "-") == flag {
			return value, true
		}
	}
	return "", false
}

func (c commandLine) has(flag string) bool {
	_, given := c.value(flag)
	return given
}

// ElectsLeader reports whether a controller manager or a scheduler works only while it holds its Lease.
func ElectsLeader(container *corev1.Container) bool {
	value, _ := commandOf(container).value("--leader-elect")
	on, err := strconv.ParseBool(value)
	return on || err != nil
}
