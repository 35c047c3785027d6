//go:build e2e && full

package upstream

import (
	"flag"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var focus = flag.String("focus", "", "run only the conformance tests whose names match this regular expression")

// The endpoint is there because kubeadm's suite looks at what a second control plane would need to join.
const cluster = `
name: upstream
kubernetes: {endpoint: "` + lab.Endpoint + `"}
argocd: {enabled: false}
`

// conformanceRule chooses the conformance tests. The others take minutes each, or need the cluster to themselves.
const conformanceRule = "Conformance && !Slow && !Serial"

// kubeadmDepartures are where nodeboot differs from kubeadm on purpose.
var kubeadmDepartures = []departure{
	{
		test:    "bootstrap token should be allowed to auto approve CSR for kubelet certificates on joining nodes",
		state:   failed,
		message: `clusterrolebindings.rbac.authorization.k8s.io "kubeadm:node-autoapprove-bootstrap" not found`,
		cause:   "the steward approves a node's certificate only for the instance that it names",
	},
	{
		test:    "kubeadm-certs [copy-certs] should exist and be properly configured",
		state:   failed,
		message: "kubeadm-certs should have one owner reference",
		cause:   "no token owns the Secret, so that a control plane can still join after two hours",
	},
	{
		test:    "networking [setup-networking] dual-stack podSubnet should be properly configured if specified in kubeadm-config",
		state:   skipped,
		message: "cluster is not dual-stack",
		cause:   "the cluster has only IPv4",
	},
}

func TestUpstream(t *testing.T) {
	// The suites are those of the default version.
	t.Setenv("LAB_KUBERNETES", "")
	t.Setenv("LAB_SUITES", "on")
	l := lab.Up(t, cluster, "control-plane=1", "worker=2")
	l.WaitReady(t)
	l.WaitDone(t)

	t.Run("kubeadm", func(t *testing.T) {
		r := runSuite(t, "e2e_kubeadm")
		t.Logf("kubeadm: %s, of %d", r.judge(t, kubeadmDepartures), r.count(""))
	})
	t.Run("conformance", func(t *testing.T) {
		// The tests mostly wait, so there are many more processes than cores.
		flags := []string{"--procs=12", "--label-filter=" + conformanceRule}
		if *focus != "" {
			flags = append(flags, "--focus="+*focus)
		}
		r := runSuite(t, "e2e", flags...)
		t.Logf("conformance: %s, of %d", r.judge(t, nil), r.count("[Conformance]"))
	})
	l.WaitDone(t)
}
