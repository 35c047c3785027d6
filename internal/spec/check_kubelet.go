package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

var flagName = regexp.MustCompile(`^(--)?[a-z][a-z0-9_-]*$`)

func (r *reader) checkKubeletFlags(v *yamldoc.Value, k *Kubelet, minor int) {
	seen := map[string]*yamldoc.Value{}
	for _, flag := range v.Children {
		name := strings.TrimPrefix(flag.Key, "--")
		r.checkKey(flag, flagName, "a flag's name")
		r.checkLine(flag)
		r.CheckUnique(seen, flag, name, "flag")
		if instead := insteadOfFlag(name); instead != "" {
			r.Report(flag, "the agent sets --%s; %s", name, instead)
		}
		if since := KubeletFlagRemovedIn(name); since != 0 && minor >= since {
			r.Report(flag, "Kubernetes 1.%d removed --%s, and the kubelet exits if it is given", since, name)
		}
	}
	for _, flag := range slices.Collect(maps.Keys(k.ExtraArgs)) {
		if name, dashed := strings.CutPrefix(flag, "--"); dashed {
			k.ExtraArgs[name] = k.ExtraArgs[flag]
			delete(k.ExtraArgs, flag)
		}
	}
}

// insteadOfFlag says what to use in place of a flag that the agent owns, or "".
func insteadOfFlag(name string) string {
	switch name {
	case "node-labels":
		return "use labels"
	case "register-with-taints":
		return "use taints"
	case "hostname-override":
		return "use nodeName"
	case "config":
		return "use kubelet.config"
	case "provider-id", "kubeconfig", "bootstrap-kubeconfig":
		return "leave it out"
	}
	return ""
}

// KubeletFlagRemovedIn returns the first minor version of Kubernetes whose
// kubelet exits when given the flag, or 0. [Parse] can judge only by the
// spec's version, if it names one, so a node asks again for its own.
func KubeletFlagRemovedIn(name string) int {
	name = strings.ReplaceAll(name, "_", "-") // the kubelet takes either
	switch name {
	case "network-plugin", "network-plugin-mtu", "cni-bin-dir", "cni-conf-dir", "cni-cache-dir",
		"docker-endpoint", "image-pull-progress-deadline", "dynamic-config-dir":
		return 24
	case "logtostderr", "alsologtostderr", "log-dir", "log-file", "log-file-max-size":
		return 26
	case "container-runtime":
		return 27
	case "pod-infra-container-image":
		return 35
	case "containerd", "containerd-namespace", "machine-id-file", "boot-id-file", "global-housekeeping-interval":
		return 37
	}
	if strings.HasPrefix(name, "storage-driver-") {
		return 37
	}
	return 0
}
