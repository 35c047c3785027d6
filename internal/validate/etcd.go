package validate

import (
	"net"
	"net/url"
	"slices"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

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
