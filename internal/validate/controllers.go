package validate

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func (c checker) checkControllerManager(s component) {
	k := c.cluster.Kubernetes
	c.checkComponent(s, append(kubeadm.TrustStores(), kubeadm.PKIDir, kubeadm.ControllerManagerConf, "/usr/libexec/kubernetes/kubelet-plugins/volume/exec")...)
	c.checkLeaderElection(s)
	c.checkServing(s, "10257")
	c.checkFlagTypes(s.flag, flagTypes{
		integers:  "kube-api-burst terminated-pod-gc-threshold v",
		booleans:  "allocate-node-cidrs profiling",
		durations: "cluster-signing-duration node-monitor-grace-period node-monitor-period",
	})
	c.refuseFlag(s, "cluster-cidr", not(k.PodCIDR), "differs from kubernetes.podCIDR; set only that")
	c.refuseFlag(s, "service-cluster-ip-range", not(k.ServiceCIDR), "differs from kubernetes.serviceCIDR; set only that")
	pods, _ := netip.ParsePrefix(k.PodCIDR) // package spec reports a bad range
	for _, name := range []string{"node-cidr-mask-size", "node-cidr-mask-size-ipv4"} {
		c.refuseFlag(s, name, func(v *yamldoc.Value) bool {
			bits := int(number(v, 0))
			return pods.IsValid() && (bits < pods.Bits() || bits > min(pods.Bits()+16, 32))
		}, "must be from %d to %d, to divide kubernetes.podCIDR", pods.Bits(), min(pods.Bits()+16, 32))
	}
	controllers := s.flagWords("controllers")
	// The controller manager takes the first entry that names a controller, and * leaves out the bootstrap signer.
	runs := func(byDefault bool, names ...string) bool {
		for _, entry := range controllers {
			if slices.Contains(names, strings.TrimPrefix(entry, "-")) {
				return !strings.HasPrefix(entry, "-")
			}
		}
		return byDefault && slices.Contains(controllers, "*")
	}
	c.refuseFlag(s, "controllers", func(*yamldoc.Value) bool {
		return !runs(false, "bootstrapsigner", "bootstrap-signer-controller") ||
			!runs(true, "csrsigning", "certificatesigningrequest-signing-controller") ||
			!runs(true, "csrapproving", "certificatesigningrequest-approving-controller")
	}, "must keep bootstrapsigner, csrsigning and csrapproving, or no node can join; start it with *,bootstrapsigner,tokencleaner")
}

func (c checker) checkScheduler(s component) {
	c.checkComponent(s, kubeadm.SchedulerConf)
	c.checkServing(s, "10259")
	c.checkFlagTypes(s.flag, flagTypes{integers: "v", booleans: "profiling"})
	c.checkLeaderElection(s)
}

// checkServing checks where the controller manager or the scheduler listens.
func (c checker) checkServing(s component, port string) {
	c.refuseFlag(s, "secure-port", not(port), "must be %s, where kubeadm's probes ask, or the kubelet keeps restarting the pod; leave it out", port)
	c.refuseFlag(s, "bind-address", func(v *yamldoc.Value) bool { return !onEveryNode(v.Text()) }, oneNodesAddress)
}

func (c checker) checkLeaderElection(s component) {
	if c.cluster.Kubernetes.Endpoint != "" {
		c.refuseFlag(s, "leader-elect", isFalse, "can't be off with kubernetes.endpoint, as every control plane would act at once; leave it out")
	}
}
