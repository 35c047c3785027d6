//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// TestRollouts reconfigures and upgrades one control plane and one worker, both tainted.
func TestRollouts(t *testing.T) {
	lab.UseKubernetes(t, "1.33.4", "1.34.3")
	c := startRolling(t, draft{version: "1.33.4", tainted: true}, 1, 1)
	inOrder(t, []part{
		{"a reconfiguration takes effect", c.reconfigure},
		{"a bad API server flag goes back and halts", c.badAPIServerFlag},
		{"a minor upgrade", c.upgradeAlone},
		{"a minor downgrade is refused", c.downgrade},
	})
}

func (c *rolling) reconfigure(t *testing.T) {
	plane := c.planes[0]
	c.spec.components = flagOf("apiServer", "service-node-port-range", "20000-32767")
	c.spec.kubernetes = "certSANs: [api.example.test], kubeProxy: {iptables: {syncPeriod: 47s}}"
	c.spec.worker = "kubelet: {config: {maxPods: 77}}"
	c.wantDiff(t, 3)
	c.roll(t)

	c.Kubectl(t, "create", "service", "nodeport", "low", "--tcp=80", "--node-port=20080")
	plane.Exec(t, "curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert", "/etc/kubernetes/pki/ca.crt",
		"--resolve", "api.example.test:6443:"+plane.Address, "https://api.example.test:6443/readyz")
	c.wantField(t, "{.status.capacity.pods}", "77", c.workers...)
	wantScript(t, `curl --silent --noproxy '*' http://127.0.0.1:10249/configz | grep -q '"47s"'`, c.nodes()...)
	c.WaitNoDrift(t)
	c.wantDiff(t, 0)
	c.rollouts.Run(t, "status", "--wait", "--timeout=30s")
}

func (c *rolling) badAPIServerFlag(t *testing.T) {
	plane, bad := c.planes[0], c.spec
	software, wantRestarted := plane.Software(t), c.noteProcesses(t, c.workers...)
	bad.timeout, bad.components = "45s", flagOf("apiServer", "event-tll", "2h")
	c.Publish(t, bad.String())
	c.rollouts.Ends(t, "halted", plane.PrivateDNS, "unknown flag: --event-tll")

	if got := plane.Software(t); got != software {
		t.Fatalf("the control plane had:\n%sand has:\n%s", software, got)
	}
	c.WaitDone(t)
	wantRestarted(0)
	c.wantJoin(t)

	c.spec.components = flagOf("apiServer", "event-ttl", "2h")
	c.roll(t)
	plane.Shell(t, `grep -qxz -- --event-ttl=2h "/proc/$(pidof kube-apiserver)/cmdline"`)
}

func (c *rolling) upgradeAlone(t *testing.T) {
	plane, tolerations := c.planes[0], c.coreDNSTolerations(t)
	if !slices.ContainsFunc(tolerations, func(s string) bool { return strings.HasPrefix(s, "dedicated=") }) {
		t.Fatalf("before the upgrade, CoreDNS tolerates only %q", tolerations)
	}
	if etcd := plane.EtcdVersion(t); etcd.Cluster != "3.5.0" {
		t.Fatalf("before the upgrade, etcd is %+v", etcd)
	}
	writer, old := c.StartWriter(t), c.spec.version
	c.spec.version = "1.34.3"
	c.wantDiff(t, 3)
	c.roll(t)
	writer.Stop(t)
	c.wantUpgraded(t, tolerations)

	// Of the agent's files, only programs are this large. grep prints what is left.
	wantScript(t, "! find /var/lib/nodeboot -type f -size +20M | grep .", c.nodes()...)
	wantScript(t, fmt.Sprintf("! crictl images | grep -F v%s", old), c.nodes()...)
}

func (c *rolling) downgrade(t *testing.T) {
	wantRestarted, older := c.noteProcesses(t, c.nodes()...), c.spec
	older.version = "1.33.4"
	c.store(t, older)
	c.rollouts.Ends(t, "halted", "refused", "1.33")

	// The first undo leaves the refused spec. The second would go back to before the upgrade.
	c.rollouts.Run(t, "undo")
	c.rollouts.Done(t)
	if out, err := c.rollouts.Try("undo", "--yes"); lab.ExitCode(err) != 1 || !strings.Contains(err.Error(), "1.33") {
		t.Errorf("undoing the upgrade gave %v: %s", err, out)
	}
	c.wantDiff(t, 0)
	wantRestarted(0)
}
