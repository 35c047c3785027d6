package kube_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// updating describes the workload "app" on its way from the template "old" to "new". The node "up" is
// Ready, and "dead" has not been for ten minutes.
type updating struct {
	kind kube.WorkloadKind
	pods []testPod
	// missing is the number of pods that it wants beyond those, and is negative during a surge.
	missing            int32
	unobserved, manual bool
	// trouble is what the agent on the dead node reports.
	trouble string
	// refusal is why its controller can't make a pod.
	refusal string
}

func (u updating) build(t *testing.T) (*kubetest.Cluster, kube.Workload) {
	const minReady = 10
	labels := map[string]string{"app": "app"}
	owner := []metav1.OwnerReference{{UID: "app", Controller: new(true)}}
	node := func(name string, ready corev1.ConditionStatus) *corev1.Node {
		condition := corev1.NodeCondition{Type: corev1.NodeReady, Status: ready, LastTransitionTime: ago(10 * time.Minute)}
		report := map[string]string{revision.ReportAnnotation: revision.Annotation(revision.Report{Trouble: u.trouble})}
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: report}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{condition}}}
	}
	objects := []runtime.Object{node("up", corev1.ConditionTrue), node("dead", corev1.ConditionUnknown)}
	for i, hash := range []string{"old", "new"} {
		meta := metav1.ObjectMeta{
			Name: hash, Namespace: "system", OwnerReferences: owner, Annotations: map[string]string{"deployment.kubernetes.io/revision": fmt.Sprint(i + 1)},
			Labels: map[string]string{"app": "app", appsv1.ControllerRevisionHashLabelKey: hash, appsv1.DefaultDeploymentUniqueLabelKey: hash},
		}
		objects = append(objects, &appsv1.ControllerRevision{ObjectMeta: meta, Revision: int64(i + 1)}, &appsv1.ReplicaSet{ObjectMeta: meta})
	}
	objects = append(objects, &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: "foreign", Namespace: "system", Labels: labels}, Revision: 9})
	if u.refusal != "" {
		objects = append(objects, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: "refusal", Namespace: "system"}, InvolvedObject: corev1.ObjectReference{UID: "app"},
			Type: corev1.EventTypeWarning, Reason: "FailedCreate", Message: u.refusal, LastTimestamp: ago(time.Second),
		})
	}

	var updated, ready, available int32
	for i, p := range u.pods {
		pod := p.build(t, fmt.Sprint("app-", i))
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = p.revision
		if p.revision == "new" {
			updated++
		}
		if strings.Contains(p.status, podReady) && p.deleted == 0 {
			pod.Status.Conditions[0].LastTransitionTime = ago(p.age)
			if ready++; p.age > minReady*time.Second {
				available++
			}
		}
		objects = append(objects, pod)
	}
	current := int32(len(u.pods))
	desired, selector := current+u.missing, &metav1.LabelSelector{MatchLabels: labels}
	meta := metav1.ObjectMeta{Name: "app", Namespace: "system", UID: "app", Annotations: map[string]string{"deployment.kubernetes.io/revision": "2"}}
	if u.unobserved {
		meta.Generation = 1
	}
	daemons := appsv1.DaemonSetSpec{Selector: selector, MinReadySeconds: minReady}
	if u.manual {
		daemons.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	}
	return kubetest.New(t, append(objects,
		&appsv1.DaemonSet{ObjectMeta: meta, Spec: daemons, Status: appsv1.DaemonSetStatus{
			DesiredNumberScheduled: desired, CurrentNumberScheduled: current, UpdatedNumberScheduled: updated, NumberReady: ready, NumberAvailable: available}},
		&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Replicas: &desired, MinReadySeconds: minReady},
			Status: appsv1.DeploymentStatus{Replicas: current, UpdatedReplicas: updated, ReadyReplicas: ready, AvailableReplicas: available}},
		&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Replicas: &desired, MinReadySeconds: minReady},
			Status: appsv1.StatefulSetStatus{Replicas: current, UpdatedReplicas: updated, ReadyReplicas: ready, AvailableReplicas: available}},
	)...), kube.Workload{Kind: u.kind, Namespace: "system", Name: "app"}
}

func daemons(pods ...testPod) updating  { return updating{kind: kube.DaemonSet, pods: pods} }
func stateful(pods ...testPod) updating { return updating{kind: kube.StatefulSet, pods: pods} }
func surging(pods ...testPod) updating {
	return updating{kind: kube.Deployment, pods: pods, missing: -1}
}

func newPod(status string, age time.Duration) testPod {
	return testPod{status: status, age: age, revision: "new"}
}

var (
	replaced  = newPod(podReady, time.Hour)
	oldPod    = testPod{status: podReady, age: 2 * time.Hour, revision: "old"}
	oldOnDead = testPod{status: podUnready, age: 2 * time.Hour, revision: "old", node: "dead", deleted: time.Minute}
	newOnDead = testPod{status: podCreating, age: time.Minute, revision: "new", node: "dead"}
	// nodeKiller was made a minute before its node died.
	nodeKiller = testPod{status: podUnready, age: 11 * time.Minute, revision: "new", node: "dead"}
)

func TestSettled(t *testing.T) {
	for name, tc := range map[string]struct {
		updating
		want, progress string
		failed         bool
	}{
		"all replaced":               {updating: daemons(replaced, replaced)},
		"numbers from before":        {updating: updating{kind: kube.DaemonSet, pods: []testPod{replaced}, unobserved: true}, want: "has not seen the change"},
		"one to go":                  {updating: daemons(replaced, oldPod), want: "1 of 2 pods", progress: "app: 1 to replace"},
		"ready only for a moment":    {updating: daemons(replaced, newPod(podReady, time.Second)), want: "1 of 2 pods"},
		"between two pods":           {updating: updating{kind: kube.DaemonSet, pods: []testPod{replaced}, missing: 1}, want: "1 of 2 pods"},
		"a slow start":               {updating: daemons(newPod(podCreating, time.Hour)), want: "0 of 1 pods"},
		"one crash":                  {updating: daemons(newPod(podCrashed, time.Minute)), want: "exited with 2"},
		"a crash loop":               {updating: daemons(newPod(podCrashLoops, time.Second), oldPod), want: "OOMKilled", progress: "app: 1 to replace", failed: true},
		"a first failed pull":        {updating: daemons(newPod(podNoImage, time.Second)), want: "not found"},
		"a missing image":            {updating: surging(newPod(podNoImage, time.Minute), oldPod), want: "not found", progress: "app: 1 to replace", failed: true},
		"an old pod crashes":         {updating: daemons(replaced, testPod{status: podCrashLoops, revision: "old"}), want: "1 of 2 pods", progress: "app: 1 to replace"},
		"an old pod on a dead node":  {updating: daemons(replaced, oldOnDead), progress: "app: 1 to replace"},
		"a new pod on a dead node":   {updating: daemons(replaced, newOnDead)},
		"a dead node's replica":      {updating: surging(replaced, oldOnDead), progress: "app: 1 to replace"},
		"only dead nodes":            {updating: daemons(newOnDead), want: "0 of 1 pods"},
		"a node died of its new pod": {updating: daemons(replaced, nodeKiller), want: "the node dead stopped being Ready after it got the new one"},
		"replaced only by hand":      {updating: updating{kind: kube.DaemonSet, pods: []testPod{oldPod}, manual: true}},
		"a StatefulSet crashes":      {updating: stateful(newPod(podCrashLoops, time.Second)), want: "OOMKilled", failed: true},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, w := tc.build(t)
			progress, err := cluster.Settled(t.Context(), w)
			if progress != tc.progress || fault.Failed(err) != tc.failed || (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %q, %v, failed: %t", progress, err, fault.Failed(err))
			}
		})
	}
}

func TestOnlyASeamlessUpdateThatGoesWellIsUnderWay(t *testing.T) {
	absent := kube.Workload{Kind: kube.Deployment, Namespace: "system", Name: "absent"}
	for name, tc := range map[string]struct {
		updating
		disruptive, want bool
		others           []kube.Workload
	}{
		"the first is good":          {updating: daemons(replaced, newPod(podReady, time.Second), oldPod), want: true},
		"the first has only started": {updating: daemons(newPod(podReady, time.Second), oldPod)},
		"the second has crashed":     {updating: daemons(replaced, newPod(podCrashed, time.Second), oldPod)},
		"the second runs again":      {updating: daemons(replaced, newPod(podReady+"\ncontainerStatuses: [{name: main, restartCount: 1}]", time.Second), oldPod)},
		"a node died of its new pod": {updating: daemons(replaced, nodeKiller, oldPod)},
		"a node says why it is down": {updating: updating{kind: kube.DaemonSet, pods: []testPod{replaced, nodeKiller, oldPod}, trouble: "kubelet"}, want: true},
		"the second is being made":   {updating: updating{kind: kube.DaemonSet, pods: []testPod{replaced, oldPod}, missing: 1}, want: true},
		"the second is refused":      {updating: updating{kind: kube.DaemonSet, pods: []testPod{replaced, oldPod}, missing: 1, refusal: "exceeded quota"}},
		"it isn't seamless":          {updating: daemons(replaced, oldPod), disruptive: true},
		"another workload waits":     {updating: daemons(replaced, oldPod), others: []kube.Workload{absent}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, w := tc.build(t)
			w.Seamless = !tc.disruptive
			if _, err := cluster.Settled(t.Context(), append([]kube.Workload{w}, tc.others...)...); err == nil || errors.Is(err, kube.ErrUnderWay) != tc.want {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFailureOfOneWorkloadIsNotHiddenByAnotherThatWaits(t *testing.T) {
	cluster, w := daemons(newPod(podCrashLoops, time.Second)).build(t)
	absent := kube.Workload{Kind: kube.Deployment, Namespace: "system", Name: "absent"}
	if _, err := cluster.Settled(t.Context(), absent, w, absent); !fault.Failed(err) {
		t.Errorf("got %v", err)
	}
}

func TestAStalledUpdateLosesOneOldPod(t *testing.T) {
	oldAndBroken := testPod{status: podCrashLoops, age: time.Hour, revision: "old"}
	for name, tc := range map[string]struct {
		updating
		want string
	}{
		"a dead node holds up a DaemonSet":    {daemons(oldOnDead, replaced, oldPod), "app-2"},
		"also once it has the new pod":        {daemons(newOnDead, oldPod), "app-1"},
		"no node is dead":                     {daemons(replaced, oldPod), ""},
		"only the dead node is left":          {daemons(oldOnDead, replaced), ""},
		"the last new pod is not available":   {daemons(oldOnDead, newPod(podReady, time.Second), oldPod), ""},
		"the last new pod crashes":            {daemons(oldOnDead, newPod(podCrashLoops, time.Hour), oldPod), ""},
		"the last old pod is stopping":        {daemons(oldOnDead, oldPod, testPod{status: podReady, revision: "old", deleted: time.Second}), ""},
		"its replacement is not made yet":     {updating{kind: kube.DaemonSet, pods: []testPod{oldOnDead, oldPod}, missing: 1}, ""},
		"another old pod is unavailable":      {daemons(oldOnDead, oldAndBroken, oldPod), ""},
		"the new pod may have killed a node":  {daemons(nodeKiller, oldPod), ""},
		"pods are replaced only by hand":      {updating{kind: kube.DaemonSet, pods: []testPod{oldOnDead, oldPod}, manual: true}, ""},
		"a broken template was taken back":    {stateful(replaced, oldAndBroken), "app-1"},
		"the broken template is still wanted": {stateful(newPod(podCrashLoops, time.Hour), oldPod), ""},
		"a StatefulSet goes on by itself":     {stateful(replaced, oldPod), ""},
		"a Deployment never stalls":           {surging(oldOnDead, oldAndBroken), ""},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, w := tc.build(t)
			pods, err := cluster.DuePods(t.Context(), w, func(int) int { return 1 })
			var names string
			for _, pod := range pods {
				names += pod.Name
			}
			if err != nil || names != tc.want {
				t.Errorf("got %q, %v", names, err)
			}
		})
	}
}

func TestADaemonSetGathersPaceAsItsNewPodsComeUp(t *testing.T) {
	starting := newPod(podReady, time.Second)
	for name, tc := range map[string]struct {
		good, old    int
		others       []testPod
		atOnce, want int
	}{
		"the first pod goes alone":         {0, 20, nil, 10, 0},
		"and must become available":        {0, 20, []testPod{starting}, 10, 0},
		"no more than have come up":        {4, 20, []testPod{starting}, 10, 3},
		"one is left to Kubernetes":        {4, 20, nil, 10, 3},
		"unless a dead node stops that":    {4, 20, []testPod{oldOnDead}, 10, 4},
		"no more than the spec allows":     {20, 20, []testPod{starting, starting}, 5, 3},
		"the default leaves all to it":     {20, 20, nil, 1, 0},
		"no more than there are":           {20, 2, nil, 10, 2},
		"no more than the servers bear":    {100, 100, nil, 100, 49},
		"none while a new pod crashes":     {20, 20, []testPod{newPod(podCrashLoops, time.Hour)}, 10, 0},
		"none after one has killed a node": {20, 20, []testPod{nodeKiller}, 10, 0},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, w := daemons(slices.Concat(slices.Repeat([]testPod{replaced}, tc.good), slices.Repeat([]testPod{oldPod}, tc.old), tc.others)...).build(t)
			if pods, err := cluster.DuePods(t.Context(), w, func(int) int { return tc.atOnce }); err != nil || len(pods) != tc.want {
				t.Errorf("got %d pods, %v", len(pods), err)
			}
		})
	}
}
