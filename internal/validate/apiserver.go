package validate

import (
	"slices"
	"strconv"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const localEtcd = "https://127.0.0.1:2379"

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
		durations: "event-ttl request-timeout service-account-max-token-expiration shutdown-delay-duration shutdown-watch-termination-grace-period",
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
