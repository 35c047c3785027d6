//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const haSpec = `
name: ha
kubernetes: {endpoint: "` + lab.Endpoint + `"}
argocd: {enabled: false}
`

// ha is the cluster that the subtests of TestThreeControlPlanes take turns at.
type ha struct {
	*lab.Lab
	id      string
	planes  []*lab.Node
	workers []*lab.Node
}

func TestThreeControlPlanes(t *testing.T) {
	c := &ha{Lab: lab.Up(t, haSpec, "control-plane=3", "worker=1")}
	nodes := c.Nodes(t)
	c.id, c.planes, c.workers = strings.TrimSpace(c.Parameter(t, "/nodeboot/ha/id")), slices.Clone(nodes[:3]), nodes[3:]
	c.WaitReady(t)
	c.WaitEtcd(t, c.planes...)
	c.WaitDone(t)
	c.Apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: canary}, data: {song: tweet}}")

	t.Run("the join token gets no certificate unasked", func(t *testing.T) {
		if roles := c.Kubectl(t, "get", "clusterrolebindings", "--output=jsonpath={.items[*].roleRef.name}"); strings.Contains(roles, ":nodeclient") {
			t.Errorf("a binding approves first certificates: %s", roles)
		}
	})
	t.Run("the token and the certificate key are only in private files", c.searchForSecrets)
	t.Run("a control plane loses nothing with its checkpoint", c.damageCheckpoint)
	t.Run("the kubelet starts neither a copy of etcd nor an empty one", c.guard)
	t.Run("a worker and a control plane join after the founder is terminated", c.replaceFounder)
	t.Run("nodes come back from a reboot with SSM and EC2 down", c.rebootWithoutAWS)
	t.Run("a control plane that is reset leaves etcd", c.reset)
}

func (c *ha) field(t *testing.T, parameter, name string) string {
	t.Helper()
	var fields map[string]json.RawMessage
	var value string
	if err := errors.Join(json.Unmarshal([]byte(c.Parameter(t, "/nodeboot/ha/"+parameter)), &fields), json.Unmarshal(fields[name], &value)); err != nil {
		t.Fatalf("%s of %s: %v", name, parameter, err)
	}
	return value
}

func (c *ha) requireCanary(t *testing.T) {
	t.Helper()
	c.WaitKubectl(t, "tweet", "get", "configmap", "canary", "--output=jsonpath={.data.song}")
}

func (c *ha) searchForSecrets(t *testing.T) {
	_, token, _ := strings.Cut(c.field(t, "join/"+c.id, "token"), ".")
	key := c.field(t, "private/"+c.id+"/certificate-key", "key")
	if len(token) != 16 || len(key) != 64 {
		t.Fatalf("the secrets have %d and %d characters", len(token), len(key))
	}
	for _, node := range slices.Concat(c.planes, c.workers) {
		for place, script := range map[string]string{
			"the journal":       "journalctl --no-pager --all --output=export",
			"the status":        "agent status || true; agent status --json || true",
			"the checkpoint":    "cat /var/lib/nodeboot/checkpoint.json",
			"process arguments": "cat /proc/[0-9]*/cmdline 2>/dev/null || true",
			"the user-data":     "cat /var/lib/cloud/instance/user-data.txt",
		} {
			if text := node.Shell(t, script); text == "" || strings.Contains(text, token) || strings.Contains(text, key) {
				t.Errorf("%s: %s is empty, or holds a secret", node.Name, place)
			}
		}
		// The needles' own file is open to all, which proves that the search finds such a file.
		node.WriteFile(t, "/tmp/needles", token+"\n"+key+"\n")
		open := node.Shell(t, `chmod 644 /tmp/needles
			find /etc /run/nodeboot /root /tmp /var/log /var/lib/{nodeboot,kubelet,cloud,etcd} -type f ! -perm 600 -print0 2>/dev/null |
				xargs -0 grep -lsFf /tmp/needles || true
			rm /tmp/needles`)
		if open != "/tmp/needles\n" {
			t.Errorf("%s: the files that hold a secret and are not 0600 are:\n%s", node.Name, open)
		}
	}
}

func (c *ha) damageCheckpoint(t *testing.T) {
	const (
		checkpoint  = "/var/lib/nodeboot/checkpoint.json"
		fingerprint = `sha256sum /etc/kubernetes/pki/*.{crt,key} /etc/kubernetes/manifests/*; stat -c %i /var/lib/etcd/member; systemctl show kubelet -p InvocationID`
	)
	node := c.planes[1]
	before := node.Shell(t, fingerprint)
	for _, damage := range []struct{ script, says string }{
		{"rm " + checkpoint, "ready"},
		{"truncate --size=100 " + checkpoint, "checkpoint"},
		{"head -c 999 /dev/urandom >" + checkpoint, "checkpoint"},
		{`cp -a /var/lib/nodeboot /tmp/state; mount -t tmpfs -o size=1m full /var/lib/nodeboot; cp -a /tmp/state/. /var/lib/nodeboot
			cat /dev/zero >/var/lib/nodeboot/filler || true`, "no space left"},
	} {
		node.Shell(t, "systemctl stop nodeboot; rm -f /run/nodeboot/*.json; "+damage.script+"; systemctl start nodeboot")
		lab.Eventually(t, "status to be ready and to say "+damage.says, func() error {
			out, err := node.TryExec("agent", "status", "--json")
			if err == nil && !strings.Contains(strings.ToLower(out), damage.says) {
				err = errors.New(out)
			}
			return err
		})
	}
	node.Shell(t, "systemctl stop nodeboot; umount /var/lib/nodeboot; systemctl start nodeboot")
	c.WaitDone(t, node)
	if after := node.Shell(t, fingerprint); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	c.requireCanary(t)
}

func (c *ha) guard(t *testing.T) {
	const mark = "/etc/kubernetes/nodeboot/mark.json"
	node := c.planes[1]
	for _, harm := range []struct{ do, says, undo string }{
		{"sed -i s/" + node.InstanceID + "/i-original/ " + mark, "holds the node of instance i-original", "sed -i s/i-original/" + node.InstanceID + "/ " + mark},
		// The etcd that is running keeps its own mount.
		{"mount -t tmpfs empty /var/lib/etcd", "holds no data", "umount /var/lib/etcd"},
	} {
		node.Shell(t, "systemctl stop nodeboot; "+harm.do+"; systemctl restart kubelet nodeboot")
		awaitStatus(t, node, harm.says)
		if _, err := node.TryExec("systemctl", "is-active", "kubelet"); err == nil {
			t.Errorf("the kubelet runs after: %s", harm.do)
		}
		node.Shell(t, harm.undo+"; systemctl restart nodeboot")
		lab.Eventually(t, "the agent to start the kubelet", func() error {
			_, err := node.TryExec("systemctl", "is-active", "kubelet")
			return err
		})
	}
	c.WaitDone(t, node)
}

// replaceFounder makes it as hard as it gets: the join token is deleted, and the replacement has
// the founder's address, and so its name.
func (c *ha) replaceFounder(t *testing.T) {
	worker := c.Launch(t, "worker", "--lifecycle", "Warmed:Stopped")
	awaitStatus(t, worker, "bound for a warm pool")
	worker.Exec(t, "test", "!", "-e", "/etc/kubernetes/kubelet.conf")

	instance := c.field(t, "state/"+c.id+"/cluster", "founder")
	i := slices.IndexFunc(c.planes, func(node *lab.Node) bool { return node.InstanceID == instance })
	if i < 0 {
		t.Fatalf("the founder %s is no control plane", instance)
	}
	c.planes[i].Terminate(t)
	lab.Eventually(t, "the token to be deleted", func() error {
		_, err := c.TryKubectl("delete", "secrets", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token")
		return err
	})
	c.planes[i] = c.Launch(t, "control-plane", "--address", c.planes[i].Address)
	worker.Notice(t, "InService")
	c.workers = append(c.workers, worker)

	c.WaitReady(t)
	c.WaitEtcd(t, c.planes...)
	c.WaitDone(t)
	c.requireCanary(t)
}

func (c *ha) rebootWithoutAWS(t *testing.T) {
	c.Fault(t, "outage", "aws")
	nodes := []*lab.Node{c.planes[0], c.workers[0]}
	for _, node := range nodes {
		node.Reboot(t)
	}
	// A Node's Ready condition outlasts a short reboot, so only a new heartbeat proves anything.
	rebooted := time.Now()
	for _, node := range nodes {
		lab.Within(t, 2*lab.Patience, "a heartbeat from "+node.Name, func() error {
			out, err := c.TryKubectl("get", "lease", node.PrivateDNS, "--namespace=kube-node-lease", "--output=jsonpath={.spec.renewTime}")
			if renewed, _ := time.Parse(time.RFC3339, out); err == nil && renewed.Before(rebooted) {
				err = fmt.Errorf("the last was at %s", out)
			}
			return err
		})
	}
	c.WaitReady(t, nodes...)
	c.WaitDone(t, nodes...)
	c.WaitEtcd(t, c.planes...)
}

func (c *ha) reset(t *testing.T) {
	node := c.planes[2]
	if _, err := node.TryExec("agent", "reset"); lab.ExitCode(err) != 1 {
		t.Errorf("with no answer to its question: %v", err)
	}
	c.WaitEtcd(t, c.planes...)
	// etcd refuses while a member that has just come back is not yet counted as connected.
	lab.Eventually(t, "the reset", func() error {
		_, err := node.TryExec("agent", "reset", "--yes")
		return err
	})
	c.WaitEtcd(t, c.planes[:2]...)
	c.requireCanary(t)
}
