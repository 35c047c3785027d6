package kube_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

// Statuses of a pod, as YAML.
const (
	podReady      = `conditions: [{type: Ready, status: "True"}]`
	podCreating   = `containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]`
	podUnready    = `containerStatuses: [{name: main, started: true, state: {running: {}}}]`
	podNoImage    = `containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]`
	podNoNode     = `conditions: [{type: PodScheduled, status: "False", message: 0/3 nodes are available}]`
	podCrashed    = `containerStatuses: [{name: main, restartCount: 1, state: {waiting: {reason: CrashLoopBackOff, message: back-off}}, lastState: {terminated: {exitCode: 2, reason: Error}}}]`
	podCrashLoops = `containerStatuses: [{name: main, restartCount: 7, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]`
)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }

// testPod describes a pod of the workload "app". Its node is "up" unless it names another.
type testPod struct {
	status         string
	age            time.Duration
	revision, node string
	deleted        time.Duration
}

func (p testPod) build(t *testing.T, name string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: "system", CreationTimestamp: ago(p.age),
			Labels: map[string]string{"app": "app", appsv1.ControllerRevisionHashLabelKey: p.revision},
		},
		Spec: corev1.PodSpec{NodeName: "up"},
	}
	if p.node != "" {
		pod.Spec.NodeName = p.node
	}
	if p.deleted > 0 {
		pod.DeletionTimestamp = new(ago(p.deleted))
	}
	if err := yaml.UnmarshalStrict([]byte(p.status), &pod.Status); err != nil {
		t.Fatal(err)
	}
	return pod
}

func testEvent(kind, reason, message string, age time.Duration) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: reason, Namespace: "system"},
		Type:       kind, Reason: reason, Message: message, LastTimestamp: ago(age),
	}
}

// clusterRunning has the workload "app" with these pods, a node that is not Ready yet, and a silent one.
func clusterRunning(t *testing.T, kind kube.WorkloadKind, pods []testPod, objects ...runtime.Object) *kubetest.Cluster {
	var ready, updated int32
	for i, p := range pods {
		objects = append(objects, p.build(t, fmt.Sprint("app-", i)))
		if p.status == podReady && p.deleted == 0 {
			ready++
		}
		if p.revision != "old" {
			updated++
		}
	}
	for name, status := range map[string]corev1.ConditionStatus{"up": corev1.ConditionFalse, "silent": corev1.ConditionUnknown} {
		objects = append(objects, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}},
		})
	}
	meta, count := metav1.ObjectMeta{Name: "app", Namespace: "system"}, int32(len(pods))
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app"}}
	return kubetest.New(t, append(objects, map[kube.WorkloadKind]runtime.Object{
		kube.DaemonSet: &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector}, Status: appsv1.DaemonSetStatus{
			DesiredNumberScheduled: max(count, 1), CurrentNumberScheduled: count, UpdatedNumberScheduled: updated, NumberReady: ready}},
		kube.Deployment: &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Replicas: &updated},
			Status: appsv1.DeploymentStatus{Replicas: count, UpdatedReplicas: updated, ReadyReplicas: ready}},
		kube.StatefulSet: &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector},
			Status: appsv1.StatefulSetStatus{Replicas: count, UpdatedReplicas: updated, ReadyReplicas: ready}},
	}[kind])...)
}

func wantTrouble(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (fault.Failed(err) || !strings.Contains(err.Error(), want)) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestWorkloadHealth(t *testing.T) {
	const young, minute, hour = 10 * time.Second, time.Minute, time.Hour
	good, old := testPod{status: podReady, age: hour}, testPod{status: podReady, age: hour, revision: "old"}
	unready := testPod{status: podUnready, age: minute}
	for _, tc := range []struct {
		name string
		kind kube.WorkloadKind
		pods []testPod
		want string
	}{
		{"a first start", kube.DaemonSet, []testPod{{status: podUnready, age: young}}, ""},
		{"a slow pull", kube.DaemonSet, []testPod{{status: podCreating, age: 3 * minute}}, ""},
		{"a wait for the first node", kube.Deployment, []testPod{{status: podNoNode, age: young}}, ""},
		{"many nodes join", kube.DaemonSet, []testPod{good, {status: podCreating, age: minute}, {status: podCrashed, age: young}}, ""},
		{"most nodes are terminated", kube.DaemonSet, []testPod{good, {status: podUnready, age: hour, node: "silent"}, {status: podUnready, age: hour, node: "deleted"}}, ""},
		{"one node is broken", kube.DaemonSet, []testPod{good, unready}, ""},
		{"a rolling update", kube.DaemonSet, []testPod{old, {status: podUnready, age: young}}, ""},
		{"the only pod is being replaced", kube.StatefulSet, []testPod{{status: podReady, age: hour, deleted: young}}, ""},
		{"between two pods", kube.StatefulSet, nil, ""},
		{"evicted pods linger", kube.DaemonSet, []testPod{good, {status: "phase: Failed", age: hour}, {status: "phase: Failed", age: hour}}, ""},
		{"scaled to zero", kube.Deployment, nil, ""},

		{"no pod becomes ready", kube.DaemonSet, []testPod{unready, unready}, "DaemonSet system/app has 0 of 2 pods ready: pod system/app-"},
		{"most pods are stuck", kube.DaemonSet, []testPod{good, unready, unready}, "1 of 3 pods ready"},
		{"an update to a missing image", kube.DaemonSet, []testPod{old, old, {status: podNoImage, age: minute}}, "ImagePullBackOff: not found"},
		{"a surge pod crashes", kube.Deployment, []testPod{old, {status: podCrashed, age: minute}}, "exited with 2"},
		{"a crash loop that was just ready", kube.DaemonSet, []testPod{{status: podCrashLoops, age: young}}, "OOMKilled"},
		{"no node fits", kube.Deployment, []testPod{{status: podNoNode, age: minute}}, "0/3 nodes are available"},
		{"a pod never starts", kube.Deployment, []testPod{{status: podCreating, age: hour}}, "has not started"},
		{"the only pod's node is dead", kube.Deployment, []testPod{{status: podUnready, age: hour, node: "silent"}}, "silent, which has stopped reporting"},
		{"the only pod can't be deleted", kube.StatefulSet, []testPod{{status: podUnready, age: hour, deleted: minute}}, "stuck terminating"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := clusterRunning(t, tc.kind, tc.pods)
			wantTrouble(t, c.WorkloadHealth(t.Context(), kube.Workload{Kind: tc.kind, Namespace: "system", Name: "app"}), tc.want)
		})
	}
}

func TestHealthyWorkloadCostsOneRead(t *testing.T) {
	c := clusterRunning(t, kube.DaemonSet, []testPod{{status: podReady}})
	wantTrouble(t, c.WorkloadHealth(t.Context(), kube.Workload{Kind: kube.DaemonSet, Namespace: "system", Name: "app"}), "")
	if calls := c.Typed.Actions(); len(calls) != 1 {
		t.Errorf("made the calls %v", calls)
	}
}

func TestOnlyAnOptionalWorkloadMayBeMissing(t *testing.T) {
	w := kube.Workload{Kind: kube.DaemonSet, Namespace: "system", Name: "app"}
	wantTrouble(t, kubetest.New(t).WorkloadHealth(t.Context(), w), "DaemonSet system/app is not installed")
	w.Optional = true
	wantTrouble(t, kubetest.New(t).WorkloadHealth(t.Context(), w), "")
}

func TestWorkloadWhosePodsAreRefusedQuotesTheRefusal(t *testing.T) {
	c := clusterRunning(t, kube.DaemonSet, nil, testEvent(corev1.EventTypeWarning, "FailedCreate", "violates PodSecurity", time.Minute))
	wantTrouble(t, c.WorkloadHealth(t.Context(), kube.Workload{Kind: kube.DaemonSet, Namespace: "system", Name: "app"}), "violates PodSecurity")
}

func TestWorkloadReadyAllowsNoTimeForStarting(t *testing.T) {
	for status, want := range map[string]string{podReady: "", podCreating: "app is not ready yet", podNoImage: "app is not ready: pod system/app-0"} {
		c := clusterRunning(t, kube.Deployment, []testPod{{status: status}})
		wantTrouble(t, c.WorkloadReady(t.Context(), kube.Workload{Kind: kube.Deployment, Namespace: "system", Name: "app"}), want)
	}
}

// client-go's fake gives "fake logs" as every container's log.
func TestPodTrouble(t *testing.T) {
	sandbox := testEvent(corev1.EventTypeWarning, "FailedCreatePodSandBox", "no pause image", 20*time.Second)
	justStarted := fmt.Sprintf(`containerStatuses: [{name: main, restartCount: 4, state: {running: {startedAt: %q}}, lastState: {terminated: {exitCode: 255, reason: Unknown}}}]`,
		time.Now().UTC().Format(time.RFC3339))
	for _, tc := range []struct {
		name, status string
		events       []runtime.Object
		want         string
	}{
		{"ready", podReady, nil, ""},
		{"started after a reboot", justStarted, nil, ""},
		{"pulling after a passing error", podCreating, []runtime.Object{sandbox, testEvent(corev1.EventTypeNormal, "Pulling", "pulling", time.Second)}, ""},
		{"no sandbox", podCreating, []runtime.Object{sandbox}, "pod system/app has not started: no pause image"},
		{"a crash with no message", podCrashed, nil, "container main: exited with 2: its log ends: fake logs"},
		{"a crash with a message", `initContainerStatuses: [{name: init, state: {terminated: {exitCode: 20, message: "dial tcp:\n timeout"}}}]`, nil, "container init: exited with 20: dial tcp: timeout"},
		{"a failing probe", podUnready, []runtime.Object{testEvent(corev1.EventTypeWarning, "Unhealthy", "felix is not ready", time.Second)},
			"container main: not ready: felix is not ready; its log ends: fake logs"},
		{"a missing Secret", `containerStatuses: [{name: main, state: {waiting: {reason: CreateContainerConfigError, message: secret not found}}}]`, nil, "secret not found"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pod := testPod{status: tc.status, age: time.Minute}.build(t, "app")
			wantTrouble(t, kubetest.New(t, tc.events...).PodTrouble(t.Context(), pod), tc.want)
		})
	}
}
