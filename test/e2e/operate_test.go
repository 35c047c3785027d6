//go:build e2e && full

package e2e

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const (
	operateSeed     = "s33ded-value-0f-the-secret"
	operatePassword = "g1t-passw0rd-0f-the-repo"
	operateBadFlag  = "    kubelet: {extraArgs: {no-such-flag: 1}}\n"
	operateSpec     = `name: ops
reconcile: {interval: 3s}
kubernetes: {endpoint: "` + lab.Endpoint + `"}
profiles:
  control-plane:
  worker:
    files: [{path: /srv/small/note, content: "as in the spec\n"}]
` + operateBadFlag + `secrets:
  - {name: seed, namespace: default, data: {value: {ssm: /ops/seed}}}
argocd:
  nodeSelector: {runs: argocd}
  repositories:
    - {url: "http://git.lab.test/private.git", username: deploy, password: {ssm: /ops/password}}
`
)

// TestOperate leads one worker through six faults on its way into a cluster,
// whose Argo CD has the seventh. Each is lifted only once status has named it.
func TestOperate(t *testing.T) {
	l := lab.Start(t)
	l.PutParameter(t, "/ops/seed", operateSeed, "--secure")
	l.PutParameter(t, "/ops/password", operatePassword, "--secure")
	l.Publish(t, operateSpec)
	fault := func(kind, target string) func() { return l.Fault(t, kind, target, "--node", "worker-1") }
	allow, unblock := fault("deny", "ssm:GetParameters"), fault("block", "6443")
	plane, worker := l.Launch(t, "control-plane"), l.Launch(t, "worker")

	t.Run("a missing IAM action", func(t *testing.T) {
		operateExpect(t, worker, "IAM denies ssm:GetParameters", "fix: allow ssm:GetParameters")
		lab.Within(t, 10*time.Second, "the serial console", func() error {
			return operateHas(worker.Console(t), "IAM denies ssm:GetParameters")
		})
	})
	synchronise := fault("skew", "1h")
	allow()
	t.Run("clock skew", func(t *testing.T) { operateExpect(t, worker, "clock skew", "fix: synchronise the clock") })
	synchronise()

	l.WaitDone(t, plane)
	t.Run("a Pending pod", func(t *testing.T) {
		operateExpect(t, plane, "is Pending", "didn't match Pod's node affinity/selector", "fix: compare its nodeSelector")
	})
	t.Run("an endpoint that times out", func(t *testing.T) {
		operateExpect(t, worker, lab.Endpoint+" does not answer", "security groups")
	})
	restore := fault("withhold", "kube-proxy")
	t.Run("an image that won't pull", func(t *testing.T) {
		worker.Shell(t, `crictl rmi $(crictl images | awk '/kube-proxy/ {print $3}')`)
		operateExpect(t, worker, "images: waiting", "kube-proxy", "not found", "fix: push it")
	})
	restore()
	unblock()
	l.Kubectl(t, "label", "node", plane.PrivateDNS, "runs=argocd")

	t.Run("a kubelet that exits", func(t *testing.T) {
		operateExpect(t, worker, "unknown flag: --no-such-flag", "fix:")
	})
	l.Publish(t, strings.Replace(operateSpec, operateBadFlag, "", 1))
	l.Rollouts(t, "ops").Done(t)
	l.WaitDone(t, worker)

	t.Run("a full disk", func(t *testing.T) {
		worker.Shell(t, `mkdir /srv/next; mount -t tmpfs -o size=64k none /srv/next
			head -c 64k /dev/zero >/srv/next/ballast; mount --bind /srv/next /srv/small`)
		operateExpect(t, worker, "the disk is full", "/srv/small", "fix: free some space")
	})
	worker.Exec(t, "rm", "-f", "/srv/small/ballast")
	l.WaitDone(t, plane, worker)
	l.WaitReady(t)

	t.Run("plan", func(t *testing.T) { operatePlan(t, worker) })
	t.Run("logs and metrics", func(t *testing.T) {
		if log := worker.Exec(t, "agent", "logs", "files"); !strings.Contains(log, "the disk is full") || strings.Contains(log, "join:") {
			t.Errorf("want the entries of the step files alone:\n%s", log)
		}
		if _, err := worker.TryExec("agent", "logs", "flies"); lab.ExitCode(err) != 2 {
			t.Errorf("an unknown step: %v", err)
		}
		lab.Eventually(t, "the restarted daemon's metrics", func() error {
			_, err := worker.TryExec("grep", "-x", "nodeboot_ready 1", "/run/nodeboot/metrics/nodeboot.prom")
			return err
		})
	})
	t.Run("the Pending pods run once a node fits", func(t *testing.T) {
		l.WaitKubectl(t, "1", "-n", "argocd", "get", "deployment", "argocd-repo-server", "-o", "jsonpath={.status.readyReplicas}")
		l.WaitKubectl(t, base64.StdEncoding.EncodeToString([]byte(operateSeed)), "get", "secret", "seed", "-o", "jsonpath={.data.value}")
		t.Logf("\n%s\n%s", plane.Status(), plane.Status("--timeline"))
	})
	t.Run("a bundle holds no secret", func(t *testing.T) { operateBundle(t, l, plane) })
}

// operateStatus runs agent status as a user with no rights.
func operateStatus(n *lab.Node) string {
	screen, err := n.TryExec("sh", "-c", "setpriv --reuid=65534 --regid=65534 --clear-groups agent status; true")
	if err != nil {
		return err.Error()
	}
	return screen
}

// operateExpect gives status 30 s to say all the phrases, in 80 columns.
func operateExpect(t *testing.T, n *lab.Node, phrases ...string) {
	t.Helper()
	var screen string
	lab.Within(t, 30*time.Second, "the diagnosis", func() error {
		screen = operateStatus(n)
		return operateHas(screen, phrases...)
	})
	t.Logf("\n%s", screen)
	for line := range strings.SplitSeq(screen, "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("over 80 columns: %s", line)
		}
	}
}

func operateHas(text string, phrases ...string) error {
	unwrapped := strings.Join(strings.Fields(text), " ")
	for _, phrase := range phrases {
		if !strings.Contains(unwrapped, phrase) {
			return fmt.Errorf("no %q in:\n%s", phrase, text)
		}
	}
	return nil
}

func operatePlan(t *testing.T, n *lab.Node) {
	n.Exec(t, "agent", "plan")

	// The daemon would mend the file before plan could see it.
	n.Exec(t, "systemctl", "stop", "nodeboot")
	defer n.Exec(t, "systemctl", "start", "nodeboot")
	if err := operateHas(operateStatus(n), ": daemon not running", "this is what it last saw"); err != nil {
		t.Error(err)
	}
	n.WriteFile(t, "/srv/small/note", "edited by hand\n")
	const files = `find /etc /srv /var/lib/nodeboot /run/nodeboot -type f -printf '%p %s %T@\n' | sort`
	before := n.Shell(t, files)
	if err := operateHas(n.Shell(t, `agent plan || echo "exit $?"`), "-edited by hand", "+as in the spec", "exit 3"); err != nil {
		t.Error(err)
	}
	if after := n.Shell(t, files); after != before {
		t.Errorf("plan changed files; before:\n%s\nafter:\n%s", before, after)
	}
	n.Exec(t, "agent", "apply")
	n.Exec(t, "agent", "plan")
}

func operateBundle(t *testing.T, l *lab.Lab, n *lab.Node) {
	id := strings.TrimSpace(l.Parameter(t, "/nodeboot/ops/id"))
	token := joinToken(t, l, "ops")
	_, tokenSecret, _ := strings.Cut(token, ".")
	secrets := []string{
		operateSeed, operatePassword, tokenSecret,
		regexp.MustCompile(`[0-9a-f]{64}`).FindString(l.Parameter(t, "/nodeboot/ops/private/"+id+"/certificate-key")),
		base64.StdEncoding.EncodeToString([]byte(operateSeed)), base64.StdEncoding.EncodeToString([]byte(operatePassword)),
	}
	keys := strings.Fields(n.Shell(t, `
		for key in $(find /etc/kubernetes/pki -name '*.key'); do sed -n 3p "$key"; done
		awk '/client-key-data/ {print substr($2, 100, 64)}' /etc/kubernetes/*.conf`))
	if len(keys) < 10 {
		t.Fatalf("found only %d keys to search for", len(keys))
	}
	// Programs that the agent doesn't control may log anything.
	n.Shell(t, `log=$(ls /var/log/pods/kube-system_kube-scheduler-*/*/*.log | head -1)
		{ echo "planted `+token+`"; cat /etc/kubernetes/pki/ca.key /etc/kubernetes/admin.conf; } >>"$log"`)

	content := n.Shell(t, "agent bundle /root/bundle.tar.gz >/dev/null; tar -xzOf /root/bundle.tar.gz")
	if err := operateHas(content, "planted", "kube-apiserver", "control-plane: done", n.InstanceID); err != nil {
		t.Errorf("%.200s", err)
	}
	for i, secret := range append(secrets, keys...) {
		if strings.Contains(content, secret) {
			t.Errorf("the bundle holds secret %d, %.6s...", i, secret)
		}
	}
	t.Log(n.Shell(t, "tar -tzf /root/bundle.tar.gz; tar -xzOf /root/bundle.tar.gz nodeboot-bundle/missing.txt"))
}
