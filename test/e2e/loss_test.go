//go:build e2e && full

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const lossSpec = `
name: demo
argocd: {enabled: false}
reconcile: {interval: 5s}
backup: {bucket: backups, keep: 1}
kubernetes:
  clusterConfiguration:
    etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "12000000"}]}}
`

// lossCluster has one control plane, one worker, and a ConfigMap that must survive.
type lossCluster struct {
	*lab.Lab
	id            string
	plane, worker *lab.Node
}

func (c *lossCluster) backups(t *testing.T) []string {
	return regexp.MustCompile(c.id+`/\d+T\d+Z`).FindAllString(c.S3(t, "GET", "/backups?list-type=2", ""), -1)
}

func (c *lossCluster) wantCanary(t *testing.T) {
	t.Helper()
	c.WaitKubectl(t, "tweet", "get", "configmap", "canary", "-o", "jsonpath={.data.song}")
}

func TestNothingIsLost(t *testing.T) {
	c := &lossCluster{Lab: lab.Start(t)}
	c.S3(t, "PUT", "/backups", "")
	c.Publish(t, lossSpec)
	c.id = strings.TrimSpace(c.Parameter(t, "/nodeboot/demo/id"))
	c.plane, c.worker = c.Launch(t, "control-plane"), c.Launch(t, "worker")
	c.WaitDone(t)
	c.Kubectl(t, "create", "configmap", "canary", "--from-literal=song=tweet")
	c.plane.Exec(t, "agent", "backup")

	t.Run("etcd loses its data", c.loseData)
	t.Run("etcd loses its data while the agent is stopped", c.startEmpty)
	t.Run("SSM loses the ID", c.loseID)
	t.Run("SSM loses the records", c.loseRecords)
	t.Run("a full etcd is restored in spite of a bad flag and a disrupted zone", c.restoreFull)
}

const (
	takeData = "mv /var/lib/etcd/member /var/lib/etcd/away; pkill -KILL -x etcd"
	putBack  = "systemctl stop kubelet; pkill -KILL -x etcd || true; rm -rf /var/lib/etcd/member; mv /var/lib/etcd/away /var/lib/etcd/member"
)

func (c *lossCluster) loseData(t *testing.T) {
	c.plane.Shell(t, takeData)
	defer c.mend(t, c.backups(t))
	awaitStatus(t, c.plane, "holds no data")
	t.Log(c.plane.Status())
	if _, err := c.plane.TryExec("sh", "-c", "sleep 5; ! pgrep -x etcd && test ! -e /var/lib/etcd/member"); err != nil {
		t.Errorf("etcd has started again: %v", err)
	}
}

func (c *lossCluster) startEmpty(t *testing.T) {
	c.plane.Shell(t, "systemctl stop nodeboot; "+takeData)
	defer c.mend(t, c.backups(t))
	lab.Eventually(t, "agent backup to meet the empty etcd", func() error {
		_, err := c.plane.TryExec("agent", "backup")
		if err == nil {
			t.Fatal("the empty etcd was backed up")
		} else if strings.Contains(err.Error(), "not this cluster's") {
			return nil
		}
		return err
	})
	c.plane.Exec(t, "systemctl", "start", "nodeboot")
	awaitStatus(t, c.plane, "etcd had started empty")
}

// mend puts etcd's data back, and checks that its absence has not touched the backups.
func (c *lossCluster) mend(t *testing.T, backups []string) {
	if now := c.backups(t); !slices.Equal(now, backups) {
		t.Errorf("the backups were %q, and are %q", backups, now)
	}
	c.plane.Shell(t, putBack+"; systemctl start nodeboot")
	c.wantCanary(t)
	c.WaitDone(t, c.plane)
}

func (c *lossCluster) loseID(t *testing.T) {
	c.Run(t, "parameter", "delete", "/nodeboot/demo/id")
	if out, err := c.Try("publish", lab.WriteFile(t, lossSpec)); err == nil || !strings.Contains(err.Error(), c.plane.InstanceID) {
		c.PutParameter(t, "/nodeboot/demo/id", c.id)
		t.Fatalf("publish gave %v: %s", err, out)
	}
	awaitStatus(t, c.worker, "--id "+c.id)
	if out, err := c.TryAgent("publish", lab.WriteFile(t, c.Run(t, "spec", lab.WriteFile(t, lossSpec))), "--id", c.id); err != nil || !strings.Contains(out, c.id) {
		t.Errorf("publish --id gave %v: %s", err, out)
	}
}

func (c *lossCluster) loseRecords(t *testing.T) {
	records := []string{"state/%s/cluster", "state/%s/members/" + c.plane.InstanceID, "join/%s", "state/%s/init/1", "state/%s/health"}
	for i, name := range records {
		records[i] = "/nodeboot/demo/" + fmt.Sprintf(name, c.id)
	}
	c.plane.Exec(t, "systemctl", "stop", "nodeboot")
	for _, name := range records {
		c.Run(t, "parameter", "delete", name)
	}
	next := c.Launch(t, "control-plane")
	awaitStatus(t, next, c.plane.InstanceID+" has joined")
	c.plane.Exec(t, "systemctl", "start", "nodeboot")
	for _, name := range records[:3] {
		lab.Eventually(t, name+" to be back", func() error { _, err := c.Try("parameter", "get", name); return err })
	}
	awaitStatus(t, next, "no second control plane can join")
}

func (c *lossCluster) restoreFull(t *testing.T) {
	c.plane.Shell(t, `head -c 600000 /dev/urandom | base64 >/tmp/big
		for n in $(seq 40); do kubectl --kubeconfig /etc/kubernetes/admin.conf create configmap big-$n --from-file /tmp/big || exit 0; done; exit 1`)
	backup, _, _ := strings.Cut(c.plane.Exec(t, "agent", "backup"), " ")
	c.Publish(t, lossSpec+"    apiServer: {extraArgs: [{name: audit-log-pth, value: '-'}]}\nrollout: {timeout: 45s}\n")
	next := c.Node(t, "control-plane-2")
	awaitStatus(t, next, c.plane.InstanceID+" is running")
	time.Sleep(7 * time.Second) // for it to reread the spec
	lift := c.Fault(t, "disrupt", c.worker.Zone)
	c.plane.Terminate(t)

	c.wantCanary(t)
	lift()
	// The full etcd couldn't record a rollout. The restored one can, so the bad flag is tried now.
	c.Rollouts(t, "demo").Ends(t, "halted", "unknown flag: --audit-log-pth")
	c.Kubectl(t, "create", "configmap", "written-afterwards")
	c.WaitDone(t, next, c.worker)
	lab.Eventually(t, "fleet to name the backup", func() error {
		out, err := c.TryAgent("fleet", "demo")
		if !strings.Contains(out, backup) || err != nil {
			return fmt.Errorf("%s%w", out, err)
		}
		t.Log(out, next.Status())
		return nil
	})
	if kept := c.backups(t); len(kept) != 2 || kept[0] != backup {
		t.Errorf("with keep: 1, the backups are %q; want %s and a new one", kept, backup)
	}
}
