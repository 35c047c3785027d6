//go:build e2e && full

package e2e

import (
	"fmt"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// TestRuntimeAndPatches rolls out the kinds of change that TestRollouts leaves out.
func TestRuntimeAndPatches(t *testing.T) {
	lab.ServeOtherContainerd(t)
	lab.ServeOtherRunc(t)
	c := startRolling(t, draft{}, 1, 1)
	plane, worker := c.planes[0], c.workers[0]
	inOrder(t, []part{
		{"a patch, a volume, a flag of etcd, and another containerd and runc", func(t *testing.T) {
			c.spec.kubernetes = `patches: [{target: kube-scheduler, patch: {metadata: {labels: {patched: "yes"}}}}]`
			c.spec.components = `etcd: {local: {extraArgs: [{name: heartbeat-interval, value: "101"}]}},
    apiServer: {extraArgs: [{name: audit-policy-file, value: /etc/audit.yaml}, {name: audit-log-path, value: "-"}],
      extraVolumes: [{name: audit, hostPath: /etc/audit.yaml, mountPath: /etc/audit.yaml, readOnly: true, pathType: File}]}`
			c.spec.plane = `files: [{path: /etc/audit.yaml, content: "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n"}]`
			c.spec.worker = fmt.Sprintf("containerd: {version: %s, runcVersion: %s}", lab.OtherContainerd, lab.OtherRunc)
			c.roll(t)

			c.WaitKubectl(t, "pod/kube-scheduler-"+plane.PrivateDNS, "get", "pods", "--namespace=kube-system", "--selector=patched=yes", "--output=name")
			plane.Shell(t, `grep -qxz -- --heartbeat-interval=101 "/proc/$(pidof etcd)/cmdline"
				test -e "/proc/$(pidof kube-apiserver)/root/etc/audit.yaml"`)
			c.wantField(t, "{.status.nodeInfo.containerRuntimeVersion}", "containerd://"+lab.OtherContainerd, worker)
			worker.Shell(t, "runc --version | grep -F "+lab.OtherRunc)
			c.WaitNoDrift(t)
		}},
		{"a containerd that can't start goes back", func(t *testing.T) {
			bad := c.spec
			bad.worker = fmt.Sprintf("containerd: {version: %s, runcVersion: %s, config: {metrics: {address: \"192.0.2.1:1338\"}}}", lab.OtherContainerd, lab.OtherRunc)
			bad.timeout = "1m"
			c.Publish(t, bad.String())
			c.rollouts.Ends(t, "halted", worker.PrivateDNS, "192.0.2.1:1338", "went back")
			c.WaitDone(t)
			c.roll(t)
			c.WaitNoDrift(t)
		}},
	})
}
