//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// This file has what the scenarios of rollouts share.

const rollingName = "roll"

// draft is the spec of those scenarios. Its texts are the insides of YAML flow mappings.
type draft struct {
	version, timeout, drainTimeout string
	// kubernetes is more of that section, and components is its clusterConfiguration.
	kubernetes, components string
	plane, worker          string
	// tainted gives every node a taint, and manualRestore leaves restores to a person.
	tainted, manualRestore bool
}

func (d draft) String() string {
	taint, restore := "", "automatic"
	if d.tainted {
		taint = `taints: ["dedicated=all:NoSchedule"]`
	}
	if d.manualRestore {
		restore = "manual"
	}
	version := ""
	if d.version != "" {
		version = "version: " + d.version + ", "
	}
	return fmt.Sprintf(`name: %s
argocd: {enabled: false}
backup: {bucket: backups, restore: %s}
rollout: {timeout: %s, drainTimeout: %s}
kubernetes: {%sclusterConfiguration: {%s}, %s}
defaults: {%s}
profiles:
  control-plane: {%s}
  worker: {%s}
`, rollingName, restore, cmp.Or(d.timeout, "3m"), cmp.Or(d.drainTimeout, "2m"), version, d.components, d.kubernetes, taint, d.plane, d.worker)
}

const behindBalancer = `endpoint: "` + lab.Endpoint + `"`

// flagOf returns a draft's components, with one flag for one of them.
func flagOf(component, name, value string) string {
	return fmt.Sprintf("%s: {extraArgs: [{name: %s, value: %q}]}", component, name, value)
}

// rolling is a cluster that one scenario after another changes.
type rolling struct {
	*lab.Lab
	rollouts *lab.Rollouts
	// spec is the last good one.
	spec            draft
	planes, workers []*lab.Node
}

func startRolling(t *testing.T, spec draft, planes, workers int) *rolling {
	t.Helper()
	l := lab.Start(t)
	c := &rolling{Lab: l, rollouts: l.Rollouts(t, rollingName), spec: spec}
	l.S3(t, "PUT", "/backups", "")
	l.Run(t, "up", "--keep", lab.WriteFile(t, spec.String()), fmt.Sprint("control-plane=", planes), fmt.Sprint("worker=", workers))
	nodes := l.Nodes(t)
	c.planes, c.workers = nodes[:planes:planes], nodes[planes:]
	l.WaitDone(t)
	c.rollouts.Becomes(t, "done")
	return c
}

func (c *rolling) nodes() []*lab.Node { return slices.Concat(c.planes, c.workers) }

// roll publishes the good spec, and follows it to its end.
func (c *rolling) roll(t *testing.T) {
	t.Helper()
	c.Publish(t, c.spec.String())
	c.rollouts.Done(t)
}

// store writes a spec to SSM as Terraform does, without the checks of agent publish.
func (c *rolling) store(t *testing.T, spec draft) {
	t.Helper()
	c.PutParameter(t, "/nodeboot/"+rollingName+"/spec", c.Run(t, "spec", lab.WriteFile(t, spec.String())))
}

// wantDiff requires an exit code of agent diff for the good spec.
func (c *rolling) wantDiff(t *testing.T, code int) {
	t.Helper()
	out, err := c.TryAgent("diff", lab.WriteFile(t, c.Run(t, "spec", lab.WriteFile(t, c.spec.String()))))
	if t.Logf("agent diff:\n%s", out); lab.ExitCode(err) != code {
		t.Errorf("agent diff exits %d, want %d: %v", lab.ExitCode(err), code, err)
	}
}

// noteProcesses returns a function that requires at most some nodes to have restarted anything since.
// It leaves out the controller manager and the scheduler, which exit when they lose their leases.
func (c *rolling) noteProcesses(t *testing.T, nodes ...*lab.Node) (wantRestarted func(most int)) {
	t.Helper()
	const processes = `systemctl show --property=InvocationID kubelet containerd
		crictl ps --quiet --name '^(etcd|kube-apiserver)$' | sort`
	var before []string
	for _, node := range nodes {
		before = append(before, node.Shell(t, processes))
	}
	return func(most int) {
		t.Helper()
		var restarted []string
		for i, node := range nodes {
			if node.Shell(t, processes) != before[i] {
				restarted = append(restarted, node.Name)
			}
		}
		if len(restarted) > most {
			t.Fatalf("programs have restarted on %v; want that on at most %d nodes", restarted, most)
		}
	}
}

// wantJoin requires that a new worker becomes ready. It then removes it, so that it takes no turns.
func (c *rolling) wantJoin(t *testing.T) {
	t.Helper()
	node := c.Launch(t, "worker")
	c.WaitDone(t, node)
	c.WaitReady(t, node)
	c.remove(t, node)
}

func (c *rolling) remove(t *testing.T, worker *lab.Node) {
	t.Helper()
	worker.Terminate(t)
	c.Kubectl(t, "delete", "node", worker.PrivateDNS, "--ignore-not-found")
}

func (c *rolling) wantField(t *testing.T, path, want string, nodes ...*lab.Node) {
	t.Helper()
	for _, node := range nodes {
		c.WaitKubectl(t, want, "get", "node", node.PrivateDNS, "--output=jsonpath="+path)
	}
}

func (c *rolling) coreDNSTolerations(t *testing.T) []string {
	t.Helper()
	return slices.Sorted(slices.Values(strings.Fields(c.Kubectl(t, "get", "deployment/coredns", "--namespace=kube-system",
		"--output=jsonpath={range .spec.template.spec.tolerations[*]}{.key}={.value}:{.effect} {end}"))))
}

// wantUpgraded requires that all of the cluster runs the good spec's version, with the etcd and the
// CoreDNS that its kubeadm names, and that CoreDNS has these tolerations.
func (c *rolling) wantUpgraded(t *testing.T, tolerations []string) {
	t.Helper()
	c.WaitKubernetes(t, c.spec.version)
	images := c.planes[0].Exec(t, "kubeadm", "config", "images", "list", "--kubernetes-version", c.spec.version)
	for _, node := range c.planes {
		lab.Eventually(t, "kubeadm's etcd on "+node.Name, func() error {
			etcd := node.EtcdVersion(t)
			if !strings.Contains(images, "/etcd:"+etcd.Server+"-") || !strings.HasPrefix(etcd.Server, strings.TrimSuffix(etcd.Cluster, "0")) {
				return fmt.Errorf("it is %+v, and kubeadm names:\n%s", etcd, images)
			}
			return nil
		})
	}
	c.WaitEtcd(t, c.planes...)

	c.Kubectl(t, "rollout", "status", "deployment/coredns", "--namespace=kube-system", "--timeout=1m")
	if image := c.Kubectl(t, "get", "deployment/coredns", "--namespace=kube-system", "--output=jsonpath={.spec.template.spec.containers[0].image}"); !slices.Contains(strings.Fields(images), image) {
		t.Errorf("CoreDNS is %s, and kubeadm names:\n%s", image, images)
	}
	if got := c.coreDNSTolerations(t); !slices.Equal(got, tolerations) {
		t.Errorf("CoreDNS tolerated %q, and now %q", tolerations, got)
	}
	if got := c.Kubectl(t, "get", "clusterrolebinding", "kubeadm:node-autoapprove-bootstrap", "--ignore-not-found", "--output=name"); got != "" {
		t.Errorf("node certificates are approved automatically, by %s", got)
	}
	c.WaitDone(t)
	c.WaitNoDrift(t)
	c.wantDiff(t, 0)
}
