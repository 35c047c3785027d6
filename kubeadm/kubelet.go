package kubeadm

import (
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelet "k8s.io/kubelet/config/v1beta1"
)

// Kubelet is what one node's kubelet needs beyond the configuration that kubeadm gives it.
type Kubelet struct {
	ProviderID string
	CRISocket  string
	ResolvConf string
	// CPUs and MemoryMiB size the reservations.
	CPUs, MemoryMiB int
	ControlPlane    bool
	// Flags, by name without dashes, overrule the configuration. Extra is merged into it last.
	Flags map[string]string
	Extra Fields
}

func kubeletTypeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kubelet.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"}
}

// KubeletConfig renders a file for the kubelet's --config-dir. The kubelet lays it over kubeadm's
// own file, which `kubeadm upgrade` is thus free to rewrite.
func KubeletConfig(k Kubelet) ([]byte, error) {
	// kubeadm prints an unset field as "". Pasted into a spec, that must not erase the agent's value.
	extra := maps.Clone(k.Extra)
	for _, field := range []string{"containerRuntimeEndpoint", "providerID", "cgroupDriver"} {
		if extra[field] == "" {
			delete(extra, field)
		}
	}
	// These are not in the typed configuration, from which false is dropped.
	defaults := Fields{"enableProfilingHandler": false}
	if k.setting("serializeImagePulls", "serialize-image-pulls") == "" {
		defaults["serializeImagePulls"], defaults["maxParallelImagePulls"] = false, parallelPulls
	}

	return document(kubelet.KubeletConfiguration{
		TypeMeta:                 kubeletTypeMeta(),
		ProviderID:               k.ProviderID,
		ContainerRuntimeEndpoint: k.CRISocket,
		CgroupDriver:             "systemd",
		ResolverConfig:           &k.ResolvConf,
		ServerTLSBootstrap:       true,
		TLSCipherSuites:          cipherSuites(),
		KubeReserved: map[string]string{
			"cpu":               fmt.Sprintf("%dm", reservedMilliCPU(k.CPUs)),
			"memory":            fmt.Sprintf("%dMi", k.reservedMiB()),
			"ephemeral-storage": "1Gi",
		},
	}, merge(defaults, extra))
}

// parallelPulls keeps one large image from holding up all others, and a full node from swamping its disk.
const parallelPulls = 5

// setting returns what the user gave as a flag, or else as a field, or "".
func (k Kubelet) setting(field, flag string) string {
	for name, value := range k.Flags {
		if strings.ReplaceAll(name, "_", "-") == flag {
			return value
		}
	}
	if value := k.Extra[field]; value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// KubeletTaints renders a file for --config-dir with the taints that a Node is created with.
func KubeletTaints(taints []corev1.Taint) ([]byte, error) {
	return document(kubelet.KubeletConfiguration{TypeMeta: kubeletTypeMeta(), RegisterWithTaints: taints}, nil)
}

// KubeletShutdown renders a file for --config-dir that turns graceful node shutdown on. The last part
// of the total time is for critical pods.
func KubeletShutdown(total, critical time.Duration) ([]byte, error) {
	return document(kubelet.KubeletConfiguration{
		TypeMeta:                        kubeletTypeMeta(),
		ShutdownGracePeriod:             metav1.Duration{Duration: total},
		ShutdownGracePeriodCriticalPods: metav1.Duration{Duration: critical},
	}, nil)
}
