package validate

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func (c checker) clusterConfiguration() *yamldoc.Value {
	return c.root.Get("kubernetes", "clusterConfiguration")
}

// checkClusterConfiguration refuses what kubeadm would, and what would leave a control plane unable to work.
func (c checker) checkClusterConfiguration() {
	config, k := c.clusterConfiguration(), c.cluster.Kubernetes
	if v := config.Get("networking", "dnsDomain"); !v.Empty() && len(validation.IsDNS1123Subdomain(v.Text())) > 0 {
		c.refuse(v, "%s is not a DNS domain in lower case, such as cluster.local", yamldoc.Quote(v.Text()))
	}
	for _, v := range []*yamldoc.Value{config.Get("networking", "podSubnet"), config.Get("networking", "serviceSubnet"), config.Get("kubernetesVersion"), config.Get("controlPlaneEndpoint")} {
		if given(v) && v.Empty() && (v.Key != "controlPlaneEndpoint" || k.Endpoint != "") {
			c.refuse(v, "the empty text would erase what the agent sets here; leave it out")
		}
	}
	etcd := config.Get("etcd", "local")
	for _, v := range slices.Concat(config.Get("apiServer", "certSANs").Items(), etcd.Get("serverCertSANs").Items(), etcd.Get("peerCertSANs").Items()) {
		if _, err := netip.ParseAddr(v.Text()); err != nil && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(v.Text(), "*."))) > 0 {
			c.refuse(v, "%s is not an IP address, or a DNS name in lower case", yamldoc.Quote(v.Text()))
		}
	}
	for _, v := range []*yamldoc.Value{c.root.Get("kubernetes", "imageRepository"), config.Get("imageRepository"), config.Get("dns", "imageRepository"), etcd.Get("imageRepository")} {
		if !v.Empty() && !imageRepository.MatchString(v.Text()) {
			c.refuse(v, "want a registry and a path in lower case, with no scheme or tag, such as registry.example.com/k8s")
		}
	}
	c.checkChoice(config.Get("encryptionAlgorithm"), "RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256", "ECDSA-P384")
	for _, v := range []*yamldoc.Value{config.Get("certificateValidityPeriod"), config.Get("caCertificateValidityPeriod")} {
		if !v.Empty() && duration(v) <= 0 {
			c.refuse(v, "certificates would be expired from the start; give a time such as 8760h")
		}
	}
	for _, gate := range config.Get("featureGates").Children {
		if !slices.Contains([]string{
			"ControlPlaneKubeletLocalMode", "EtcdLearnerMode", "NodeLocalCRISocket", "PublicKeysECDSA", "RootlessControlPlane", "WaitForAllControlPlaneComponents",
		}, gate.Key) {
			c.refuse(gate, "kubeadm has no feature gate of its own by this name; give Kubernetes' gates as the flag feature-gates in each component's extraArgs")
		}
	}
	c.checkCIDRs()
	c.checkEndpoint()
	c.checkAPIServer(c.component("apiServer"))
	c.checkControllerManager(c.component("controllerManager"))
	c.checkScheduler(c.component("scheduler"))
	c.checkEtcd(c.component("etcd", "local"))
}

// checkCIDRs refuses a range that takes in addresses which every node needs for something else.
func (c checker) checkCIDRs() {
	for _, name := range []string{"podCIDR", "serviceCIDR"} {
		v := c.root.Get("kubernetes", name)
		prefix, _ := netip.ParsePrefix(v.Text()) // package spec reports a bad range
		for _, reserved := range []struct{ addresses, use string }{
			{"127.0.0.0/8", "the loopback"}, {"169.254.169.0/24", "EC2's metadata, DNS and time services"}, {"224.0.0.0/4", "multicast"},
		} {
			if prefix.Overlaps(netip.MustParsePrefix(reserved.addresses)) {
				c.refuse(v, "%s overlaps the addresses of %s; choose a private range outside the VPC", prefix, reserved.use)
			}
		}
	}
}

func (c checker) checkEndpoint() {
	at, k := c.root.Get("kubernetes", "endpoint"), c.cluster.Kubernetes
	host, port, _ := net.SplitHostPort(k.Endpoint) // package spec reports a bad endpoint
	for _, text := range []string{k.PodCIDR, k.ServiceCIDR} {
		prefix, _ := netip.ParsePrefix(text) // and a bad range
		if address, err := netip.ParseAddr(host); err == nil && prefix.Contains(address) {
			c.refuse(at, "the endpoint lies in the cluster's own range %s; choose a podCIDR and a serviceCIDR outside the VPC", prefix)
		}
	}
	// The loopback does work for a lone control plane, and with a proxy on each node. Such a proxy
	// has another port, unless the cluster was built by other means.
	hasWorkers := slices.ContainsFunc(c.cluster.ProfileNames(), func(name string) bool { return c.cluster.Profiles[name].Role == spec.Worker })
	if onEveryNode(host) && port == strconv.Itoa(kubeadm.APIPort) && hasWorkers && !c.cluster.Adopt {
		c.refuse(at, "each worker would look for the API server on itself; give the load balancer's name, or leave it out for a single control plane")
	}
}

var imageRepository = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*(:\d+)?(/[a-z0-9][a-z0-9_.-]*)*/?$`)

// component is the section of a control plane's program in the ClusterConfiguration.
type component struct{ *yamldoc.Value }

func (c checker) component(keys ...string) component {
	return component{c.clusterConfiguration().Get(keys...)}
}

// flag returns the value of the last flag with that name, which is the one that counts.
func (s component) flag(name string) *yamldoc.Value {
	for _, arg := range slices.Backward(s.Get("extraArgs").Children) {
		if strings.ReplaceAll(arg.Get("name").Text(), "_", "-") == name {
			return arg.Get("value")
		}
	}
	return s.Get("extraArgs", name)
}

// flagWords returns the values of a flag that takes a list. Repeating such a flag adds to it.
func (s component) flagWords(name string) []string {
	var all []string
	for _, arg := range s.Get("extraArgs").Children {
		if strings.ReplaceAll(arg.Get("name").Text(), "_", "-") == name {
			all = append(all, words(arg.Get("value"))...)
		}
	}
	return all
}

// refuseFlag refuses a flag if it is given and bad is true. The message starts with the flag's name.
func (c checker) refuseFlag(s component, name string, bad func(*yamldoc.Value) bool, format string, args ...any) {
	if v := s.flag(name); given(v) && bad(v) {
		c.refuse(v, "--%s %s", name, fmt.Sprintf(format, args...))
	}
}

func always(*yamldoc.Value) bool { return true }

func not(want string) func(*yamldoc.Value) bool {
	return func(v *yamldoc.Value) bool { return v.Text() != want }
}

func (c checker) checkAPIServer(s component) {
	c.checkComponent(s, append(kubeadm.TrustStores(), kubeadm.PKIDir)...)
	c.refuseFlag(s, "anonymous-auth", isFalse, "can't be off: the API server's probes and a joining node's first request are anonymous; "+
		"leave it out, or limit the anonymous paths with authentication-config")
	c.refuseFlag(s, "enable-bootstrap-token-auth", isFalse, "can't be off: nodes join with a bootstrap token; leave it out")
	c.refuseFlag(s, "allow-privileged", isFalse, "can't be off: kube-proxy and the CNI run privileged; use Pod Security admission to limit other pods")
	c.refuseFlag(s, "authorization-mode", func(*yamldoc.Value) bool {
		modes := s.flagWords("authorization-mode")
		return !slices.Contains(modes, "AlwaysAllow") && (!slices.Contains(modes, "Node") || !slices.Contains(modes, "RBAC"))
	}, "must keep Node and RBAC, which give the kubelets and the control plane their rights")
	c.refuseFlag(s, "disable-admission-plugins", func(*yamldoc.Value) bool {
		return slices.Contains(s.flagWords("disable-admission-plugins"), "ServiceAccount")
	}, "can't have ServiceAccount, which gives pods their credentials")
	c.refuseFlag(s, "enable-admission-plugins", func(*yamldoc.Value) bool {
		return slices.ContainsFunc(s.flagWords("enable-admission-plugins"), func(name string) bool { return name == "PodSecurityPolicy" || name == "SecurityContextDeny" })
	}, "names a plugin that Kubernetes removed, and the API server exits; use PodSecurity")
	c.checkNodeRestriction(s)
	c.refuseFlag(s, "service-node-port-range", func(v *yamldoc.Value) bool {
		_, err := utilnet.ParsePortRange(v.Text())
		return err != nil
	}, "must be a range of ports such as 30000-32767, or the API server exits")
	c.refuseFlag(s, "runtime-config", func(*yamldoc.Value) bool {
		has := func(entries ...string) bool {
			return slices.ContainsFunc(s.flagWords("runtime-config"), func(entry string) bool { return slices.Contains(entries, entry) })
		}
		return has("v1=false", "api/v1=false") || has("api/all=false", "api/ga=false") && !has("api/ga=true", "v1", "v1=true", "api/v1", "api/v1=true")
	}, "turns off the core API, which every node needs; name only the groups to turn off, or add api/ga=true")
	c.checkFlagTypes(s.flag, flagTypes{
		integers:  "audit-log-maxage audit-log-maxbackup audit-log-maxsize max-mutating-requests-inflight max-requests-inflight v",
		booleans:  "audit-log-compress profiling",
		durations: "event-ttl request-timeout service-account-max-token-expiration shutdown-delay-duration",
	})
	c.refuseFlag(s, "secure-port", not(strconv.Itoa(kubeadm.APIPort)), "must be %d, where the agent finds each API server; set the balancer's port in kubernetes.endpoint", kubeadm.APIPort)
	c.refuseFlag(s, "advertise-address", func(v *yamldoc.Value) bool { return !isUnspecified(v.Text()) }, perNode+"use kubernetes.endpoint")
	c.refuseFlag(s, "bind-address", func(v *yamldoc.Value) bool { return !isUnspecified(v.Text()) }, "must be 0.0.0.0, as the API server is reached at the node's address and on the loopback; leave it out")
	c.refuseFlag(s, "etcd-servers", func(v *yamldoc.Value) bool {
		return !slices.ContainsFunc(words(v), func(server string) bool { return server == localEtcd || server == "https://localhost:2379" })
	}, "must have %s: each control plane runs its own etcd; leave it out", localEtcd)
	c.refuseFlag(s, "service-cluster-ip-range", not(c.cluster.Kubernetes.ServiceCIDR), "differs from kubernetes.serviceCIDR; set only that")
	c.refuseFlag(s, "authorization-config", func(*yamldoc.Value) bool { return given(s.flag("authorization-mode")) }, "can't be given with --authorization-mode; keep one of the two")
	c.refuseFlag(s, "authentication-config", func(*yamldoc.Value) bool { return given(s.flag("oidc-issuer-url")) }, "can't be given with the oidc flags; keep one of the two")
	c.refuseFlag(s, "oidc-issuer-url", func(*yamldoc.Value) bool { return s.flag("oidc-client-id").Empty() }, "needs --oidc-client-id")
	c.checkAnonymousAccess(s)
}

// checkNodeRestriction guards kubeadm's --enable-admission-plugins=NodeRestriction, which the spec's flag replaces.
func (c checker) checkNodeRestriction(s component) {
	const plugin = "NodeRestriction"
	enabled, disabled := s.flagWords("enable-admission-plugins"), s.flagWords("disable-admission-plugins")
	if !given(s.flag("enable-admission-plugins")) {
		enabled = []string{plugin}
	}
	if !slices.Contains(enabled, plugin) && !slices.Contains(disabled, plugin) {
		c.refuse(s.flag("enable-admission-plugins"), "--enable-admission-plugins replaces kubeadm's list, and without %s any node could change other nodes and their pods; "+
			"add it, or name it in disable-admission-plugins if you mean that", plugin)
	}
	if i := slices.IndexFunc(disabled, func(name string) bool { return slices.Contains(enabled, name) }); i >= 0 {
		c.refuse(s.flag("disable-admission-plugins"), "%s is both enabled and disabled, and the API server exits on that; "+
			"give enable-admission-plugins, which is %s by default, without it", yamldoc.Quote(disabled[i]), plugin)
	}
}

const (
	localEtcd = "https://127.0.0.1:2379"
	perNode   = "differs on each control plane, and kubeadm sets it; "
)

func isUnspecified(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.IsUnspecified()
}

// onEveryNode reports whether every node has that address to listen on.
func onEveryNode(host string) bool { return isUnspecified(host) || isLoopback(host) }

const oneNodesAddress = "is one node's address, and every node gets this setting; use 0.0.0.0"

// checkServing checks where the controller manager or the scheduler listens.
func (c checker) checkServing(s component, port string) {
	c.refuseFlag(s, "secure-port", not(port), "must be %s, where kubeadm's probes ask, or the kubelet keeps restarting the pod; leave it out", port)
	c.refuseFlag(s, "bind-address", func(v *yamldoc.Value) bool { return !onEveryNode(v.Text()) }, oneNodesAddress)
}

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

func (c checker) checkLeaderElection(s component) {
	if c.cluster.Kubernetes.Endpoint != "" {
		c.refuseFlag(s, "leader-elect", isFalse, "can't be off with kubernetes.endpoint, as every control plane would act at once; leave it out")
	}
}

func (c checker) checkEtcd(s component) {
	c.checkComponent(s, kubeadm.PKIDir+"/etcd", kubeadm.EtcdDataDir)
	for _, name := range []string{"name", "initial-cluster", "initial-cluster-state", "initial-advertise-peer-urls", "advertise-client-urls"} {
		c.refuseFlag(s, name, always, perNode+"leave it out")
	}
	c.checkFlagTypes(s.flag, flagTypes{integers: "election-timeout heartbeat-interval max-request-bytes quota-backend-bytes snapshot-count"})
	c.refuseFlag(s, "listen-metrics-urls", func(v *yamldoc.Value) bool {
		return slices.ContainsFunc(words(v), func(address string) bool {
			u, err := url.Parse(address)
			return err == nil && net.ParseIP(u.Hostname()) != nil && !onEveryNode(u.Hostname())
		})
	}, oneNodesAddress)
	c.refuseFlag(s, "data-dir", not(kubeadm.EtcdDataDir), "must be /var/lib/etcd, where the agent looks for the cluster; mount a volume there")
	c.refuseFlag(s, "wal-dir", func(v *yamldoc.Value) bool { return !v.Empty() }, "would put etcd's log where the agent neither restores nor protects it; mount a volume at /var/lib/etcd")
	c.refuseFlag(s, "force-new-cluster", isTrue, "would drop the other members at every start; use agent restore")
	for name, everywhere := range map[string]string{"listen-client-urls": "https://0.0.0.0:2379", "listen-peer-urls": "https://0.0.0.0:2380"} {
		c.refuseFlag(s, name, func(v *yamldoc.Value) bool { return !slices.Contains(words(v), everywhere) }, perNode+"leave it out, or use %s", everywhere)
	}
}

// checkAnonymousAccess looks into the API server's authentication-config, if that is one of the spec's files.
func (c checker) checkAnonymousAccess(s component) {
	flag := s.flag("authentication-config")
	if flag.Empty() {
		return
	}
	onNode := s.hostPath(flag.Text())
	for _, name := range c.cluster.ProfileNames() {
		if c.cluster.Profiles[name].Role != spec.ControlPlane {
			continue
		}
		content := profile{checker: c, own: c.root.Get("profiles", name)}.file(onNode).Get("content")
		var config struct {
			Anonymous *struct {
				Enabled    bool
				Conditions []struct{ Path string }
			}
		}
		if yaml.Unmarshal([]byte(content.Text()), &config) != nil || config.Anonymous == nil {
			continue
		}
		needed := []string{"/livez", "/readyz", "/api/v1/namespaces/kube-public/configmaps/cluster-info"}
		closed := func(path string) bool {
			return !slices.Contains(config.Anonymous.Conditions, struct{ Path string }{path})
		}
		if !config.Anonymous.Enabled || len(config.Anonymous.Conditions) > 0 && slices.ContainsFunc(needed, closed) {
			c.refuse(content, "the API server's probes and joining nodes are anonymous; set anonymous.enabled, and have its conditions allow %s", strings.Join(needed, ", "))
		}
	}
}
