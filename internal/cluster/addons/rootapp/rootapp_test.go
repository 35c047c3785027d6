package rootapp

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
)

const withRoot = `argocd: {rootApp: {repoURL: "https://example.com/r.git"}}`

func serveApplications(w *addonstest.World) {
	w.API.Serve(schema.FromAPIVersionAndKind("argoproj.io/v1alpha1", "Application"), true)
}

// putApplication makes one that syncs automatically, unless it is the root or is named "manual".
func putApplication(w *addonstest.World, name, status string) {
	policy := "{automated: {}}"
	if name == "manual" || name == "root" {
		policy = "{}"
	}
	w.Put("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: argocd, name: " + name + "}, spec: {syncPolicy: " + policy + "}, status: " + status + "}")
}

func TestRootAppWaitsForRepoServerAndDNS(t *testing.T) {
	late := []*appsv1.Deployment{addonstest.Deployment("argocd", "argocd-repo-server", 0), addonstest.Deployment("kube-system", "coredns", 0)}
	w := addonstest.NewWorld(t, late[0], late[1])
	serveApplications(w)
	root := New(w.Env(withRoot)).Step()
	for _, d := range late {
		writes, err := w.Try(root)
		addonstest.WantWait(t, err, d.Name+" is not ready yet")
		if len(writes) > 0 {
			t.Fatalf("wrote %q", writes)
		}
		d.Status.ReadyReplicas = 1
		if _, err := w.API.AppsV1().Deployments(d.Namespace).Update(t.Context(), d, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	writes, err := w.Try(root)
	addonstest.WantWait(t, err, "Argo CD has not looked at root yet")
	if !slices.Equal(writes, []string{"applications/root"}) {
		t.Errorf("wrote %q", writes)
	}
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
			w := addonstest.NewWorld(t)
			serveApplications(w)
			putApplication(w, "root", tc.status)
			putApplication(w, "child", "{conditions: [{type: ComparisonError, message: authentication required}]}")
			note, err := Status(t.Context(), w.Env(withRoot))
			if note != tc.note || tc.wait == "" && err != nil {
				t.Errorf("got %q, %v; want %q", note, err, tc.note)
			}
			if tc.wait != "" {
				addonstest.WantWait(t, err, tc.wait)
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
	} {
		pod := addonstest.Pod(t, "argocd", "argocd-redis", status)
		w := addonstest.NewWorld(t, addonstest.ReadyNode("master"), addonstest.Deployment("argocd", "argocd-repo-server", 1), addonstest.Deployment("argocd", "argocd-redis", 0), pod)
		_, err := Status(t.Context(), w.Env(withRoot))
		addonstest.WantWait(t, err, want)
	}
}

func TestPastedRootAppKeepsItsOwnRetryPolicy(t *testing.T) {
	c := addonstest.Spec(t, `
argocd:
  rootApp:
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: mine, uid: "1"}
    spec:
      project: default
      source: {repoURL: "https://example.com/r.git", path: apps}
      destination: {server: "https://kubernetes.default.svc"}
      syncPolicy: {retry: {limit: 3}}
    status: {sync: {status: Synced}}
`)
	app := render(c.ArgoCD.RootApp)
	if diff := cmp.Diff(manifest.Fields{"retry": manifest.Fields{"limit": int64(3)}}, manifest.Section(app.Object, "spec", "syncPolicy")); diff != "" {
		t.Error(diff)
	}
	if app.GetUID() != "" || app.Object["status"] != nil {
		t.Errorf("another cluster's fields were kept: %v", app.Object)
	}
	if c.ArgoCD.RootApp.Object["status"] == nil {
		t.Error("rendering changed the spec")
	}
}

// installed returns a world in which the root Application has been made.
func installed(t *testing.T) *addonstest.World {
	w := addonstest.NewWorld(t, addonstest.Deployment("argocd", "argocd-repo-server", 1))
	serveApplications(w)
	_, err := w.Try(New(w.Env(withRoot)).Step())
	addonstest.WantWait(t, err, "has not looked")
	return w
}

func TestOnlyAFailureInsideTheClusterGetsARefresh(t *testing.T) {
	for message, want := range map[string][]string{
		"rpc error: code = Unavailable desc = connection refused":  {"patch root"},
		"rpc error: code = Unknown desc = authentication required": nil,
		"lookup git.example.com on 10.96.0.10:53: no such host":    nil,
	} {
		w := installed(t)
		putApplication(w, "root", `{sync: {status: Unknown}, conditions: [{type: ComparisonError, message: "`+message+`"}]}`)
		if writes, err := w.Try(New(w.Env(withRoot)).Step()); !slices.Equal(writes, want) || (err != nil) != (want != nil) {
			t.Errorf("%s: wrote %q, and got %v", message, writes, err)
		}
	}
}

func child(name string) string {
	return "{group: argoproj.io, kind: Application, namespace: argocd, name: " + name + ", hookPhase: Running}"
}

func TestStatusNamesTheChildThatHoldsTheWaves(t *testing.T) {
	w := installed(t)
	putApplication(w, "root", "{sync: {status: OutOfSync}, resources: ["+child("released")+","+child("slow")+
		"], operationState: {phase: Running, syncResult: {resources: ["+child("slow")+"]}}}")
	putApplication(w, "released", "{sync: {status: Synced}, health: {status: Degraded}}")
	putApplication(w, "slow", "{sync: {status: Synced}, health: {status: Progressing}}")
	_, err := Status(t.Context(), w.Env(withRoot))
	addonstest.WantWait(t, err, "later sync waves wait for slow; slow is Synced, Progressing")
}

func TestHealthyRootDoesNotHideAChildThatRanOutOfTime(t *testing.T) {
	const converged = "sync: {status: Synced}, health: {status: Healthy}"
	w := installed(t)
	putApplication(w, "root", "{"+converged+", resources: ["+child("root")+","+child("manual")+","+child("middle")+"]}")
	putApplication(w, "manual", "{sync: {status: OutOfSync}, health: {status: Missing}}")
	putApplication(w, "middle", "{"+converged+", resources: ["+child("leaf")+"]}")
	putApplication(w, "leaf", "{sync: {status: Synced}, health: {status: Degraded}}")
	_, err := Status(t.Context(), w.Env(withRoot))
	addonstest.WantWait(t, err, "leaf is Synced, Degraded")

	putApplication(w, "leaf", "{"+converged+"}")
	if _, err := Status(t.Context(), w.Env(withRoot)); err != nil {
		t.Error(err)
	}
}

func TestChildThatGaveUpWhileLaterWavesWaitedIsSyncedOnceMore(t *testing.T) {
	failed := func(minute, message string) string {
		return `{sync: {status: OutOfSync}, operationState: {phase: Failed, message: ` + message +
			`, startedAt: "2030-01-01T00:` + minute + `:00Z", operation: {sync: {revision: abc}}}}`
	}
	w := installed(t)
	putApplication(w, "starved", failed("11", "namespace not found"))
	putApplication(w, "earlier", failed("09", "broken"))
	putApplication(w, "retried", failed("15", "broken"))
	putApplication(w, "stopped", failed("11", "Operation terminated"))
	putApplication(w, "manual", failed("11", "broken"))
	root := func(phase string) string {
		return `{operationState: {phase: ` + phase + `, startedAt: "2030-01-01T00:10:00Z", finishedAt: "2030-01-01T00:15:00Z"}, resources: [` +
			strings.Join([]string{child("starved"), child("earlier"), child("retried"), child("stopped"), child("manual")}, ",") + "]}"
	}
	putApplication(w, "root", root("Running"))
	w.WantWrites(New(w.Env(withRoot)).Step())

	putApplication(w, "root", root("Succeeded"))
	w.WantWrites(New(w.Env(strings.Replace(withRoot, "{", "{waveTimeout: 0s, ", 1))).Step())
	w.WantWrites(New(w.Env(withRoot)).Step(), "patch starved")
	app, err := getApplication(t.Context(), w.API.Client, "argocd", "starved")
	if err != nil || manifest.Text(app.Operation, "sync", "revision") != "abc" {
		t.Errorf("got %+v, %v", app, err)
	}
}

func TestSyncFromAnEarlierSourceIsEnded(t *testing.T) {
	const automatic, now = "initiatedBy: {automated: true}", "{repoURL: a, path: apps}"
	for state, ended := range map[string]bool{
		"phase: Running, operation: {" + automatic + ", sync: {source: {repoURL: a, path: old}}}":     true,
		"phase: Running, operation: {" + automatic + ", sync: {sources: [{repoURL: b, path: apps}]}}": true,
		"phase: Running, operation: {" + automatic + ", sync: {source: " + now + "}}":                 false,
		"phase: Running, operation: {" + automatic + ", sync: {}}":                                    false,
		"phase: Running, operation: {sync: {source: {repoURL: a, path: by-hand}}}":                    false,
		"phase: Failed, operation: {" + automatic + ", sync: {source: {repoURL: a, path: old}}}":      false,
	} {
		w := addonstest.NewWorld(t)
		serveApplications(w)
		w.Put("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: argocd, name: root}, spec: {source: " + now + "}, status: {operationState: {" + state + "}}}")
		if finding, err := followUp(t.Context(), w.Env(withRoot)); err != nil || len(finding.Changes) > 0 != ended {
			t.Errorf("%s: got %v, %v", state, finding.Changes, err)
		}
	}
}
