package handover

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

const withRoot = `argocd: {rootApp: {repoURL: "https://example.com/r.git"}}`

func deployment(namespace, name string, ready int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": name}}},
		Status:     appsv1.DeploymentStatus{ReadyReplicas: ready},
	}
}

func (w *world) serveApplications() {
	w.api.Serve(schema.FromAPIVersionAndKind("argoproj.io/v1alpha1", "Application"), true)
}

func (w *world) putApplication(name, status string) {
	w.t.Helper()
	w.put("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: argocd, name: " + name + "}, status: " + status + "}")
}

func TestRootAppWaitsForRepoServerAndDNS(t *testing.T) {
	late := []*appsv1.Deployment{deployment("argocd", "argocd-repo-server", 0), deployment("kube-system", "coredns", 0)}
	w := newWorld(t, late[0], late[1])
	w.serveApplications()
	root := w.agent(withRoot).RootApp()
	for _, d := range late {
		writes, err := w.try(root)
		wantWait(t, err, d.Name+" is not ready yet")
		if len(writes) > 0 {
			t.Fatalf("wrote %q", writes)
		}
		d.Status.ReadyReplicas = 1
		if _, err := w.api.AppsV1().Deployments(d.Namespace).Update(t.Context(), d, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	w.wantWrites(root, "applications/root")
}

func TestStatusGivesArgosOwnMessage(t *testing.T) {
	for _, tc := range []struct{ name, status, note, wait string }{
		{"synced", "{sync: {status: Synced, revision: abc}, health: {status: Healthy}}", "root: Synced, Healthy at abc", ""},
		{"new", "{}", "root: Unknown, Unknown", "root is Unknown, Unknown"},
		{"wrong path", `{sync: {status: Unknown}, health: {status: Healthy}, conditions: [{type: OrphanedResourceWarning, message: a}, {type: ComparisonError, message: "apps:\n app path does not exist"}]}`,
			"root: Unknown, Healthy", "ComparisonError: apps: app path does not exist"},
		{"failed sync", "{sync: {status: OutOfSync, revisions: [a, b]}, health: {status: Missing}, operationState: {phase: Failed, message: forbidden}}",
			"root: OutOfSync, Missing at a, b", "OutOfSync, Missing: forbidden"},
		{"manual", "{sync: {status: OutOfSync}, health: {status: Missing}}", "root: OutOfSync, Missing", "a person must sync it"},
		{"broken child", "{sync: {status: Synced}, health: {status: Progressing}, resources: [{group: argoproj.io, kind: Application, namespace: argocd, name: root}, {group: argoproj.io, kind: Application, namespace: argocd, name: child}]}",
			"root: Synced, Progressing", "child is Unknown, Unknown: ComparisonError: authentication required"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t)
			w.serveApplications()
			w.putApplication("root", tc.status)
			w.putApplication("child", "{conditions: [{type: ComparisonError, message: authentication required}]}")
			note, err := w.agent(withRoot).RootStatus(t.Context())
			if note != tc.note || tc.wait == "" && err != nil {
				t.Errorf("got %q, %v; want %q", note, err, tc.note)
			}
			if tc.wait != "" {
				wantWait(t, err, tc.wait)
			}
		})
	}
}

func TestStatusGivesAStuckPodsOwnMessage(t *testing.T) {
	for want, status := range map[string]string{
		"is Pending: 0/3 nodes are available": `conditions: [{type: PodScheduled, status: "False", message: 0/3 nodes are available}]`,
		"redis: ImagePullBackOff: not found":  `containerStatuses: [{name: redis, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]`,
		"secret-init: exited with 20: dial tcp 10.96.0.1:443": `initContainerStatuses: [{name: secret-init,
          state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 20, message: "dial tcp 10.96.0.1:443"}}}]`,
		"argocd-redis is not ready yet": `containerStatuses: [{name: redis, state: {waiting: {reason: ContainerCreating}}}]`,
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "redis-a", Namespace: "argocd", Labels: map[string]string{"app.kubernetes.io/name": "argocd-redis"}}}
		if err := yaml.UnmarshalStrict([]byte(status), &pod.Status); err != nil {
			t.Fatal(err)
		}
		w := newWorld(t, readyNode("master"), deployment("argocd", "argocd-repo-server", 1), deployment("argocd", "argocd-redis", 0), pod)
		_, err := w.agent(withRoot).RootStatus(t.Context())
		wantWait(t, err, want)
	}
}

func TestOnlyAFailureInsideTheClusterCountsAsStuck(t *testing.T) {
	for message, want := range map[string]bool{
		"rpc error: code = Unavailable desc = connection refused":  true,
		"rpc error: code = Unknown desc = authentication required": false,
		"lookup git.example.com on 10.96.0.10:53: no such host":    false,
	} {
		w := newWorld(t)
		w.serveApplications()
		w.putApplication("root", `{sync: {status: Unknown}, conditions: [{type: ComparisonError, message: "`+message+`"}]}`)
		if stuck, err := w.agent(withRoot).RootStuck(t.Context()); err != nil || strings.Contains(stuck, message) != want {
			t.Errorf("%s: got %q, %v", message, stuck, err)
		}
	}
}

func TestCoreDNSGainsANewTaintsTolerationAndKeepsItsOwn(t *testing.T) {
	dns := deployment("kube-system", "coredns", 0)
	dns.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "own"}, {Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}}
	w := newWorld(t, dns)
	if update, err := w.agent("").CoreDNSUpdate(t.Context()); update != nil || err != nil {
		t.Fatalf("kubeadm's own would be changed: %v", err)
	}
	if err := w.agent(`defaults: {taints: ["role=master:NoSchedule"]}`).TolerateCoreDNS(t.Context()); err != nil {
		t.Fatal(err)
	}
	dns, err := w.api.AppsV1().Deployments("kube-system").Get(t.Context(), "coredns", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if got := dns.Spec.Template.Spec.Tolerations; len(got) != 3 || got[0].Key != "own" || got[2].Value != "master" {
		t.Errorf("tolerations: %v", got)
	}
}
