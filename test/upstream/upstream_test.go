//go:build e2e && full

package upstream

import (
	"flag"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var resume = flag.Bool("resume", false, "run only the conformance tests that the reports in bin/upstream have no result for")

// The endpoint is there because kubeadm's suite looks at what a second control plane would need to join.
const cluster = `
name: upstream
kubernetes: {endpoint: "` + lab.Endpoint + `"}
argocd: {enabled: false}
`

// conformanceRule chooses the conformance tests. The others take minutes each, or need the cluster to themselves.
const conformanceRule = "Conformance && !Slow && !Serial"

// needsAlpine is the one test whose image the lab can't build: it looks for Alpine's /etc/os-release.
const needsAlpine = "ImageVolume should succeed with pod and pull policy of Always"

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

// conformanceDepartures fail because of the lab.
var conformanceDepartures = []departure{
	lacksHyphens("ConfigMap should be consumable as environment variable names with various prefixes [Conformance]"),
	lacksHyphens("ConfigMap should be consumable via the environment [NodeConformance] [Conformance]"),
	lacksHyphens("Secrets should be consumable as environment variable names variable names with various prefixes [Conformance]"),
	lacksHyphens("Secrets should be consumable via the environment [NodeConformance] [Conformance]"),
}

func lacksHyphens(test string) departure {
	return departure{
		test: test, state: failed, message: `expected "data-1=value-1" in container output`,
		cause: "the shell of Debian 12's BusyBox drops variables with a hyphen in their names",
	}
}

func TestUpstream(t *testing.T) {
	// The suites are those of the default version.
	t.Setenv("LAB_KUBERNETES", "")
	t.Setenv("LAB_SUITES", "on")
	l := lab.Up(t, cluster, "control-plane=1", "worker=2")
	l.WaitReady(t)
	l.WaitDone(t)

	t.Run("kubeadm", func(t *testing.T) {
		r := runSuite(t, "e2e_kubeadm", false)
		t.Logf("kubeadm: %s, of %d", r.judge(t, kubeadmDepartures), r.count(""))
	})
	t.Run("conformance", func(t *testing.T) {
		// The tests mostly wait, so there are many more processes than cores.
		r := runSuite(t, "e2e", *resume, "--procs=12", "--label-filter="+conformanceRule, "--skip="+needsAlpine)
		t.Logf("conformance: %s, of %d", r.judge(t, conformanceDepartures), r.count("[Conformance]"))
	})
	l.WaitDone(t)
}
