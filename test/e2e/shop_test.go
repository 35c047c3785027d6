//go:build e2e && full

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const (
	shopRepository = lab.GitHost + "/shop.git"
	shopToken      = "a-token-that-stays-secret"
)

// shopFile is the spec of a real cluster.
func shopFile(t *testing.T) string {
	return filepath.Join(lab.Checkout(t), "test", "specs", "examples", "shop.yaml")
}

// shop is a cluster of named, tainted nodes, with the full Argo CD and a private app-of-apps.
type shop struct {
	*lab.Lab
	spec   string
	master *lab.Node
	files  map[string]string
}

func TestShop(t *testing.T) {
	text, err := os.ReadFile(shopFile(t))
	if err != nil {
		t.Fatal(err)
	}
	s := &shop{Lab: lab.Start(t), spec: strings.ReplaceAll(string(text), "https://git.example.com/shop/gitops.git", shopRepository)}
	s.Publish(t, s.spec)
	s.PutParameter(t, "/shop/dev/bootstrap/access-key-id", "the-key-id", "--secure")
	s.PutParameter(t, "/shop/dev/bootstrap/secret-access-key", "the-secret-key", "--secure")
	s.Fault(t, "outage", "registry") // every image must come from the baked disk
	s.master = s.launch(t, "master", "--role", "control-plane")

	if !t.Run("a missing parameter is named and holds back the root app", s.missingParameter) ||
		!t.Run("a slow first wave holds back the second", s.waves) {
		return
	}
	t.Run("every pod is Ready", s.everyPodReady)
	t.Run("a later commit arrives", s.laterCommit)
	t.Run("changes by Argo CD and External Secrets stay", s.noFighting)
	t.Run("a broken repository is shown and fails no node", s.brokenRepository)
}

func (s *shop) missingParameter(t *testing.T) {
	s.waitFor(t, "seeds", "/shop/dev/bootstrap/git-token")
	// With no worker at all, everything runs on the tainted control plane.
	for _, deployment := range [][2]string{{"kube-system", "coredns"}, {"kube-system", "calico-kube-controllers"}, {"argocd", "argocd-repo-server"}} {
		s.WaitKubectl(t, "True", "-n", deployment[0], "get", "deployment", deployment[1], "-o", `jsonpath={.status.conditions[?(@.type=="Available")].status}`)
	}
	s.want(t, "", "get", "applications", "-A", "-o", "name")
	s.want(t, "1", "-n", "kube-system", "get", "deployment", "coredns", "-o", "jsonpath={.metadata.generation}")
	for _, namespace := range []string{"kube-system", "platform-system"} {
		s.want(t, "the-key-id", "-n", namespace, "get", "secret", "aws-credentials", "-o", "go-template={{base64decode .data.aws_access_key_id}}")
	}
}

func (s *shop) waves(t *testing.T) {
	for _, name := range []string{"api-auth", "worker-ai-1", "worker-ai-2", "ingress"} {
		s.launch(t, name)
	}
	s.files = shopFiles(s.Kubectl(t, "-n", "argocd", "get", "deployment", "argocd-redis", "-o", "jsonpath={..containers[0].image}"))
	commit := s.push(t, shopToken)
	s.PutParameter(t, "/shop/dev/bootstrap/git-token", shopToken, "--secure")

	// The first wave's pod needs the database node, which doesn't exist yet.
	s.waitFor(t, "gitops", "data is Synced, Progressing")
	s.WaitReady(t)
	s.want(t, "data dev-root", "-n", "argocd", "get", "applications", "-o", "jsonpath={.items[*].metadata.name}")
	s.launch(t, "database")

	s.master.WaitGitOps(t)
	s.waitFor(t, "gitops", "dev-root: Synced, Healthy at "+commit)
	s.want(t, "overlay", "-n", "api", "get", "configmap", "dev-settings", "-o", "jsonpath={.data.from}")
	s.want(t, "first", "-n", "web", "get", "configmap", "page", "-o", "jsonpath={.data.commit}")
	ready := s.Kubectl(t, "-n", "data", "get", "pods", "-o", `jsonpath={..conditions[?(@.type=="Ready")].lastTransitionTime}`)
	second := s.Kubectl(t, "-n", "argocd", "get", "application", "api", "-o", "jsonpath={.metadata.creationTimestamp}")
	if ready == "" || second < ready {
		t.Errorf("the second wave began at %s, and the first was Ready at %q", second, ready)
	}
}

func (s *shop) everyPodReady(t *testing.T) {
	s.WaitReady(t)
	s.WaitDone(t)
	s.WaitPods(t)
	s.want(t, "k8s-api-auth=auth k8s-database=data k8s-ingress=ingress-gateway k8s-worker-ai-1=worker-ai k8s-worker-ai-2=worker-ai",
		"get", "nodes", "-l", "role!=control-plane", "-o", "jsonpath={range .items[*]}{.metadata.name}={.spec.taints[*].value} {end}")
	s.want(t, strings.TrimSpace(strings.Repeat("k8s-master ", 7)), "-n", "argocd", "get", "pods", "-o", "jsonpath={.items[*].spec.nodeName}")
	s.want(t, "", "-n", "argocd", "get", "networkpolicies", "-o", "name")
	if shown := s.master.Journal(t, "nodeboot") + s.master.Status("--json"); strings.Contains(shown, shopToken) || strings.Contains(shown, "the-secret-key") {
		t.Error("a secret value is in the journal or the status")
	}
}

// laterCommit first has the spec make Argo CD poll Git every few seconds, instead of minutes.
func (s *shop) laterCommit(t *testing.T) {
	s.Publish(t, strings.Replace(s.spec, "\nargocd:\n", "\nargocd:\n  config: {timeout.reconciliation: 5s, timeout.reconciliation.jitter: 0s}\n", 1))
	s.Rollouts(t, "shop-dev").Done(t)
	for _, workload := range []string{"deployment/argocd-repo-server", "statefulset/argocd-application-controller"} {
		s.WaitKubectl(t, "2", "-n", "argocd", "get", workload, "-o", "jsonpath={.status.observedGeneration}")
		s.Kubectl(t, "-n", "argocd", "rollout", "status", workload, "--timeout=2m")
	}
	// Redis still holds the branch's head, for as long as the old setting said.
	s.Kubectl(t, "-n", "argocd", "delete", "pod", "-l", "app.kubernetes.io/name=argocd-redis")

	s.files["web/page.yaml"] = shopPage("second")
	commit := s.push(t, shopToken)
	s.WaitKubectl(t, "second", "-n", "web", "get", "configmap", "page", "-o", "jsonpath={.data.commit}")
	s.waitFor(t, "gitops", "Synced, Healthy at "+commit)
}

func (s *shop) noFighting(t *testing.T) {
	s.files[shopApps+"argocd.yaml"] = shopChild("argocd", 3, "argocd")
	s.push(t, shopToken)
	s.WaitKubectl(t, "git", "-n", "argocd", "get", "statefulset", "argocd-application-controller", "-o", "jsonpath={.metadata.labels.managed-from}")
	insecure := []string{"-n", "argocd", "get", "configmap", "argocd-cmd-params-cm", "-o", `jsonpath={.data.server\.insecure}`}
	s.WaitKubectl(t, "false", insecure...)
	s.Kubectl(t, "-n", "argocd", "delete", "deployment", "argocd-dex-server")
	s.Kubectl(t, "-n", "platform-system", "patch", "secret", "aws-credentials", "-p", `{"stringData":{"aws_access_key_id":"rotated"}}`)
	s.Kubectl(t, "-n", "kube-system", "delete", "secret", "aws-credentials")
	s.Kubectl(t, "-n", "kube-system", "patch", "configmap", "calico-config", "-p", `{"data":{"veth_mtu":"1000"}}`)

	s.master.Exec(t, "systemctl", "restart", "nodeboot")
	s.WaitKubectl(t, "secret/aws-credentials", "-n", "kube-system", "get", "secret", "aws-credentials", "-o", "name")
	s.WaitKubectl(t, "0", "-n", "kube-system", "get", "configmap", "calico-config", "-o", "jsonpath={.data.veth_mtu}")
	s.WaitDone(t, s.master)
	s.master.Exec(t, "agent", "plan")
	s.want(t, "false", insecure...)
	s.want(t, "", "-n", "argocd", "get", "deployment", "argocd-dex-server", "--ignore-not-found")
	s.want(t, "rotated", "-n", "platform-system", "get", "secret", "aws-credentials", "-o", "go-template={{base64decode .data.aws_access_key_id}}")
}

func (s *shop) brokenRepository(t *testing.T) {
	s.files = map[string]string{"README": "The apps have moved.\n"}
	s.push(t, shopToken)
	s.refresh(t)
	s.waitFor(t, "gitops", "app path does not exist")
	s.master.Exec(t, "agent", "status")

	s.files["README"] += "So has the password.\n"
	s.push(t, "another-token")
	s.refresh(t)
	s.waitFor(t, "gitops", "authentication required")
	s.master.Exec(t, "agent", "status")
	if out, err := s.master.TryExec("agent", "status", "--wait=gitops", "--timeout", "1s"); lab.ExitCode(err) != 3 {
		t.Errorf("--wait=gitops: %v, want exit code 3\n%s", err, out)
	}
}

// launch starts a node that only its Name tag describes.
func (s *shop) launch(t *testing.T, name string, flags ...string) *lab.Node {
	t.Helper()
	return s.Launch(t, "-", append(flags, "--name", name, "--tag", "Name=k8s-"+name)...)
}

func (s *shop) push(t *testing.T, token string) string {
	t.Helper()
	return s.Push(t, "shop", s.files, "--branch", "develop", "--auth", "deploy:"+token)
}

// refresh ends the three minutes for which Argo CD overlooks errors from a repository that worked.
func (s *shop) refresh(t *testing.T) {
	t.Helper()
	s.Kubectl(t, "-n", "argocd", "annotate", "application", "dev-root", "--overwrite", "argocd.argoproj.io/refresh=hard")
}

func (s *shop) want(t *testing.T, want string, args ...string) {
	t.Helper()
	if got := strings.TrimSpace(s.Kubectl(t, args...)); got != want {
		t.Errorf("kubectl %s: got %q, want %q", strings.Join(args, " "), got, want)
	}
}

// waitFor waits until one of the master's steps says words, in its note or its error.
func (s *shop) waitFor(t *testing.T, name, words string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the step %s to say %q", name, words), func() error {
		var record checkpoint.Record
		if err := json.Unmarshal([]byte(s.master.Status("--json")), &record); err != nil {
			return err
		}
		said := ""
		for _, step := range append(record.Steps, record.Steward...) {
			if step.Name == name {
				if said = step.Note; step.Error != nil {
					said += "; " + step.Error.Message
				}
			}
		}
		if !strings.Contains(said, words) {
			return fmt.Errorf("it says %q", said)
		}
		t.Logf("%s: %s", name, strings.TrimPrefix(said, "; "))
		return nil
	})
}
