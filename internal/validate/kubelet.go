package validate

import (
	"cmp"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// kubeletFlag returns a flag of kubelet.extraArgs. The kubelet takes _ for - in a flag's name.
func (p profile) kubeletFlag(name string) *yamldoc.Value {
	for _, flag := range slices.Backward(p.entries("kubelet", "extraArgs")) {
		if strings.ReplaceAll(strings.TrimPrefix(flag.Key, "--"), "_", "-") == name {
			return flag
		}
	}
	return p.own.Get("kubelet", "extraArgs", name)
}

// kubeletSetting returns a field of kubelet.config, whose keys are joined by dots, or the flag that overrides it.
func (p profile) kubeletSetting(field, flag string) *yamldoc.Value {
	if v := p.kubeletFlag(flag); given(v) {
		return v
	}
	return p.at(append([]string{"kubelet", "config"}, strings.Split(field, ".")...)...)
}

// kubeletList returns the entries of a list in kubelet.config, with the profile's after the
// defaults', or the flag that overrides the list.
func (p profile) kubeletList(field, flag string) []*yamldoc.Value {
	if v := p.kubeletFlag(flag); given(v) {
		return v.Items()
	}
	return p.entries("kubelet", "config", field)
}

// inForce reports whether v, a result of kubeletSetting, counts as set. kubeadm prints an unset
// field as "", and the agent's value replaces that. An empty flag does reach the kubelet.
func inForce(v *yamldoc.Value) bool { return !v.Empty() || given(v) && v.Parent.Key == "extraArgs" }

func (p profile) checkKubelet() {
	if len(p.Kubelet.Config) == 0 && len(p.Kubelet.ExtraArgs) == 0 {
		return
	}
	p.checkKubeletNeeds()
	p.checkClusterDNS()
	p.checkKubeletValues()
	p.checkKubeletFlagTypes()
	p.checkReservations()
	p.checkEvictions()
	p.checkEnforcement()
	p.checkReservedMemory()
}

// checkKubeletNeeds refuses settings that undo what the agent or the cluster relies on.
func (p profile) checkKubeletNeeds() {
	setting := p.kubeletSetting
	for _, own := range []struct{ field, flag, instead string }{
		{"providerID", "provider-id", "leave it out"},
		{"registerWithTaints", "register-with-taints", "use taints"},
		{"", "node-labels", "use labels"},
		{"", "hostname-override", "use nodeName"},
		{"", "config-dir", "use kubelet.config"},
		{"", "bootstrap-kubeconfig", "leave it out"},
		{"", "node-ip", "leave it out"},
	} {
		if v := setting(own.field, own.flag); inForce(v) && (v.Kind != yamldoc.List || len(v.Children) > 0) {
			p.refuse(v, "the agent sets this for each node; %s", own.instead)
		}
	}
	p.checkFixed(setting("cgroupDriver", "cgroup-driver"), "systemd", "containerd uses systemd's cgroups, so the kubelet must too; leave it out")
	if v := setting("containerRuntimeEndpoint", "container-runtime-endpoint"); inForce(v) && resolveLinks(strings.TrimPrefix(v.Text(), "unix://")) != containerd.Socket {
		p.refuse(v, "containerd listens at %s; leave it out", containerd.Endpoint)
	}
	p.checkFixed(setting("clusterDomain", "cluster-domain"), p.cluster.Kubernetes.DNSDomain(),
		"the cluster's DNS domain is %s; leave it out, or set kubernetes.clusterConfiguration.networking.dnsDomain", yamldoc.Quote(p.cluster.Kubernetes.DNSDomain()))
	if v := setting("staticPodPath", "pod-manifest-path"); p.Role == spec.ControlPlane && given(v) && path.Clean(v.Text()) != kubeadm.ManifestDir {
		p.refuse(v, "the control plane's static pods are in %s; leave it out, or set it only in workers' profiles", kubeadm.ManifestDir)
	}
	p.checkFixed(p.kubeletFlag("cert-dir"), "/var/lib/kubelet/pki", "the agent keeps the kubelet's certificates in /var/lib/kubelet/pki; leave it out")
	p.checkFixed(p.kubeletFlag("cloud-provider"), "external", "Kubernetes has no built-in cloud providers any more, and the kubelet exits; leave it out, or use external")
	if v := setting("healthzPort", "healthz-port"); number(v, 10248) != 10248 {
		p.refuse(v, "kubeadm asks for the kubelet's health on port 10248; leave it out")
	}
	if v := setting("address", "address"); isLoopback(v.Text()) {
		p.refuse(v, "the API server could not reach the kubelet for logs and exec; leave it out")
	}
	if v := setting("authentication.x509.clientCAFile", "client-ca-file"); given(v) && v.Empty() {
		p.refuse(v, "the kubelet could not tell that it is the API server that asks for logs and exec; leave it out")
	}
	for _, needed := range []struct{ field, flag, otherwise string }{
		{"registerNode", "register-node", "the node would never join"},
		{"rotateCertificates", "rotate-certificates", "the kubelet's credentials would expire"},
		{"enableServer", "enable-server", "logs, exec and metrics would fail"},
	} {
		if v := setting(needed.field, needed.flag); isFalse(v) {
			p.refuse(v, "without this %s; leave it out", needed.otherwise)
		}
	}
	verified := !given(p.component("apiServer").flag("kubelet-certificate-authority")) && !p.cluster.Adopt
	if v := setting("serverTLSBootstrap", "rotate-server-certificates"); isFalse(v) && verified && setting("tlsCertFile", "tls-cert-file").Empty() {
		p.refuse(v, "the API server trusts only kubelet certificates from the cluster's CA, so logs and exec would fail; leave it out")
	}
	const rotation = "RotateKubeletServerCertificate"
	gate, ok := p.kubeletMap("featureGates", "feature-gates", "=")[rotation]
	if !ok { // this flag adds to the field, where others replace it
		gate.at = p.at("kubelet", "config", "featureGates", rotation)
		gate.text = gate.at.Text()
	}
	if meansFalse(gate.text) && !isFalse(setting("serverTLSBootstrap", "rotate-server-certificates")) {
		p.refuse(gate.at, "the agent sets serverTLSBootstrap, and with that the kubelet exits if %s is off; leave it out", rotation)
	}
	if v := setting("resolvConf", "resolv-conf"); resolveLinks(v.Text()) == "/run/systemd/resolve/stub-resolv.conf" {
		p.refuse(v, "this file names a server on the loopback, so CoreDNS would forward to itself and exit; leave it out, and the agent finds the real servers")
	}
}

// checkClusterDNS wants the first server to be a Service's address, or a link-local one as
// node-local caches use. Pods ask the others only if that one doesn't answer.
func (p profile) checkClusterDNS() {
	servers := p.kubeletList("clusterDNS", "cluster-dns")
	services, _ := netip.ParsePrefix(p.cluster.Kubernetes.ServiceCIDR) // package spec reports a bad range
	ownDNS := isTrue(p.clusterConfiguration().Get("dns", "disabled"))
	if v := p.kubeletSetting("clusterDNS", "cluster-dns"); len(servers) == 0 && (v.Kind == yamldoc.List || inForce(v)) && !ownDNS {
		p.refuse(v, "with no address, pods get the node's DNS servers and find no Service by name; leave it out")
	}
	for i, server := range servers {
		for j, text := range words(server) {
			switch address, err := netip.ParseAddr(text); {
			case err != nil:
				p.refuse(server, "%s is not an IP address", yamldoc.Quote(text))
			case i == 0 && j == 0 && services.IsValid() && !services.Contains(address) && !address.IsLinkLocalUnicast() && !ownDNS:
				p.refuse(server, "the first clusterDNS address, %s, is outside kubernetes.serviceCIDR, %s, so pods would find no Service by name; "+
					"leave it out, or give a node-local cache a link-local address such as 169.254.20.10", address, services)
			}
		}
	}
}

// checkKubeletValues refuses values that the kubelet exits on in every supported version. The
// kubelet's own validation can't be used: it knows one version's feature gates, and would link the
// API server's libraries into the agent. In most fields 0 stands for the default.
func (p profile) checkKubeletValues() {
	setting := p.kubeletSetting
	for _, count := range [][2]string{
		{"maxPods", "max-pods"}, {"podsPerCore", "pods-per-core"}, {"maxOpenFiles", "max-open-files"},
		{"eventBurst", "event-burst"}, {"eventRecordQPS", "event-qps"}, {"kubeAPIBurst", "kube-api-burst"}, {"kubeAPIQPS", "kube-api-qps"},
		{"registryBurst", "registry-burst"}, {"registryPullQPS", "registry-qps"}, {"nodeLeaseDurationSeconds", ""},
	} {
		p.checkAtLeast(setting(count[0], count[1]), 0)
	}
	p.checkAtLeast(setting("nodeStatusMaxImages", "node-status-max-images"), -1)
	p.checkAtLeast(setting("containerLogMaxFiles", "container-log-max-files"), 2)
	p.checkAtLeast(setting("containerLogMaxWorkers", ""), 1)
	p.checkRange(setting("port", "port"), 0, 65535)
	p.checkRange(setting("readOnlyPort", "read-only-port"), 0, 65535)
	p.checkRange(setting("oomScoreAdj", "oom-score-adj"), -1000, 1000)
	p.checkRange(setting("memoryThrottlingFactor", ""), 0.001, 1)

	p.checkChoice(setting("authorization.mode", "authorization-mode"), "Webhook", "AlwaysAllow")
	p.checkChoice(setting("cpuManagerPolicy", "cpu-manager-policy"), "none", "static")
	p.checkChoice(setting("memoryManagerPolicy", "memory-manager-policy"), "None", "Static")
	p.checkChoice(setting("topologyManagerPolicy", "topology-manager-policy"), "none", "best-effort", "restricted", "single-numa-node")
	p.checkChoice(setting("topologyManagerScope", "topology-manager-scope"), "container", "pod")
	p.checkChoice(setting("hairpinMode", "hairpin-mode"), "promiscuous-bridge", "hairpin-veth", "none")
	p.checkChoice(setting("memorySwap.swapBehavior", ""), "NoSwap", "LimitedSwap")
	p.checkChoice(setting("configMapAndSecretChangeDetectionStrategy", ""), "Get", "Cache", "Watch")
	p.checkChoice(setting("logging.format", "logging-format"), "text", "json")
	p.checkTLS(setting("tlsMinVersion", "tls-min-version"), p.kubeletList("tlsCipherSuites", "tls-cipher-suites")...)
	for _, v := range p.kubeletList("allowedUnsafeSysctls", "allowed-unsafe-sysctls") {
		for _, name := range words(v) {
			if !namespacedSysctl.MatchString(strings.ReplaceAll(name, "/", ".")) {
				p.refuse(v, "%s is a setting of the whole machine, not of a pod, and the kubelet exits on it; use sysctls", yamldoc.Quote(name))
			}
		}
	}

	high, low := setting("imageGCHighThresholdPercent", "image-gc-high-threshold"), setting("imageGCLowThresholdPercent", "image-gc-low-threshold")
	p.checkRange(high, 0, 100)
	p.checkRange(low, 0, 100)
	if h, l := number(high, 85), number(low, 80); l >= h {
		p.refuse(firstGiven(low, high), "imageGCLowThresholdPercent, %v, must be below imageGCHighThresholdPercent, %v; set both", l, h)
	}
	if v := setting("imageMaximumGCAge", ""); duration(v) != 0 && duration(v) <= cmp.Or(duration(setting("imageMinimumGCAge", "minimum-image-ttl-duration")), 2*time.Minute) {
		p.refuse(v, "must be longer than imageMinimumGCAge, which is 2m by default")
	}
	pulls := setting("maxParallelImagePulls", "")
	p.checkAtLeast(pulls, 1)
	if number(pulls, 1) > 1 && isTrue(setting("serializeImagePulls", "serialize-image-pulls")) {
		p.refuse(pulls, "parallel pulls need serializeImagePulls: false")
	}
	if v := setting("shutdownGracePeriodCriticalPods", ""); duration(v) > duration(setting("shutdownGracePeriod", "")) {
		p.refuse(v, "this is a part of shutdownGracePeriod; make that at least as long")
	}
	if v := setting("shutdownGracePeriodByPodPriority", ""); len(v.Children) > 0 && duration(setting("shutdownGracePeriod", "")) > 0 {
		p.refuse(v, "give either this or shutdownGracePeriod")
	}
	if v := setting("containerLogMonitorInterval", ""); !v.Empty() && duration(v) < 3*time.Second {
		p.refuse(v, "must be at least 3s")
	}
	if v := setting("containerLogMaxSize", "container-log-max-size"); !v.Empty() {
		p.checkQuantity(v, v.Text())
	}
	if v := setting("podLogsDir", ""); !v.Empty() && !path.IsAbs(v.Text()) {
		p.refuse(v, "want an absolute path")
	}
	if v := setting("systemCgroups", "system-cgroups"); !v.Empty() && setting("cgroupRoot", "cgroup-root").Empty() {
		p.refuse(v, "this needs cgroupRoot")
	}
	if v := setting("runOnce", "runonce"); isTrue(v) {
		p.refuse(v, "the kubelet would exit at once; leave it out")
	}
}

// namespacedSysctl matches the kernel settings, and the patterns, that the kubelet lets a pod have.
var namespacedSysctl = regexp.MustCompile(`^((net|user|fs\.mqueue)\..+|kernel\.(domainname|sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)\*?)$`)

// checkKubeletFlagTypes does for flags what the KubeletConfiguration's types do for fields.
func (p profile) checkKubeletFlagTypes() {
	p.checkFlagTypes(p.kubeletFlag, flagTypes{
		integers: `container-log-max-files event-burst event-qps eviction-max-pod-grace-period healthz-port image-gc-high-threshold
			image-gc-low-threshold kube-api-burst kube-api-qps max-open-files max-pods node-status-max-images oom-score-adj
			pod-max-pids pods-per-core port read-only-port registry-burst registry-qps v`,
		booleans: `anonymous-auth authentication-token-webhook cgroups-per-qos contention-profiling cpu-cfs-quota
			enable-controller-attach-detach enable-debugging-handlers enable-server fail-cgroupv1 fail-swap-on kernel-memcg-notification
			local-storage-capacity-isolation make-iptables-util-chains protect-kernel-defaults register-node rotate-certificates
			rotate-server-certificates seccomp-default serialize-image-pulls`,
		durations: `authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl
			cpu-cfs-quota-period cpu-manager-reconcile-period eviction-pressure-transition-period file-check-frequency http-check-frequency
			minimum-image-ttl-duration node-status-update-frequency runtime-request-timeout streaming-connection-idle-timeout
			sync-frequency volume-stats-agg-period`,
	})
}
