package addons

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/calico"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/rootapp"
)

const (
	felixCrashes = `{phase: Running, containerStatuses: [{name: calico-node, state: {running: {}}}]}`
	imageMissing = `{phase: Running, containerStatuses: [{name: calico-node, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]}`
	redisCrashes = `initContainerStatuses: [{name: secret-init, state: {terminated: {exitCode: 20, message: timeout}}}]`
	withRoot     = `argocd: {rootApp: {repoURL: "https://example.com/r.git"}}`
)

func TestBrokenCalicoIsBlamedByEveryStep(t *testing.T) {
	for status, want := range map[string]string{felixCrashes: "container calico-node: not ready: its log ends", imageMissing: "ImagePullBackOff: not found"} {
		w := addonstest.NewWorld(t, addonstest.ReadyNode("master"),
			addonstest.DaemonSet("kube-system", "calico-node", 0), addonstest.Pod(t, "kube-system", "calico-node", status),
			addonstest.Deployment("argocd", "argocd-redis", 0), addonstest.Pod(t, "argocd", "argocd-redis", redisCrashes))
		env := w.Env(withRoot)
		_, calicoErr := w.Try(calico.New(env).Step())
		_, argoErr := w.Try(argocd.New(env).Step())
		_, rootErr := w.Try(rootapp.New(env).Step())
		_, gitOpsErr := rootapp.Status(t.Context(), env)
		for _, err := range []error{calicoErr, argoErr, rootErr, gitOpsErr, All(env).Health(t.Context())} {
			if addonstest.WantWait(t, err, want); err != nil && strings.Contains(err.Error(), "redis") {
				t.Errorf("Redis is blamed: %v", err)
			}
		}
	}
}

func TestRedisIsBlamedWhenCalicoWorks(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"), addonstest.DaemonSet("kube-system", "calico-node", 1),
		addonstest.Deployment("argocd", "argocd-redis", 0), addonstest.Pod(t, "argocd", "argocd-redis", redisCrashes))
	addonstest.WantWait(t, All(w.Env("")).Health(t.Context()), "argocd: Deployment argocd/argocd-redis has 0 of 1 pods ready")
}

// Argo CD needs the step calico, so that step must be done while Calico's pods are still starting.
func TestCalicoIsDoneWhileItStartsAndIsCheckedAgainWhenItStaysUnready(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := addonstest.Pod(t, "kube-system", "calico-node", felixCrashes)
		pod.CreationTimestamp = metav1.Now()
		w := addonstest.NewWorld(t, addonstest.ReadyNode("master"), addonstest.DaemonSet("kube-system", "calico-node", 0), pod)
		step := calico.New(w.Env("")).Step()
		w.Install(step)

		ctx, changed := context.WithTimeout(t.Context(), time.Hour)
		step.Watch(ctx, changed)
		if took := time.Since(pod.CreationTimestamp.Time); took > time.Minute {
			t.Errorf("the step was checked again after %s", took)
		}
		_, err := w.Try(step)
		addonstest.WantWait(t, err, "calico-node has 0 of 1 pods ready")
	})
}

func TestAddonThatSomeoneElseRunsIsNoFailure(t *testing.T) {
	w := addonstest.NewWorld(t)
	env := w.Env("")
	addonstest.WantWait(t, All(env).Health(t.Context()), "calico: DaemonSet kube-system/calico-node is not installed")

	w.Put("{apiVersion: apps/v1, kind: Deployment, metadata: {name: tigera-operator, namespace: tigera-operator}}")
	finding, err := calico.New(env).Step().Check(t.Context(), nil)
	if err != nil || len(finding.Changes) > 0 || !strings.Contains(finding.Warning, "tigera-operator") {
		t.Errorf("got %+v, %v", finding, err)
	}
	addonstest.WantWait(t, All(env).Health(t.Context()), "argocd: Deployment argocd/argocd-repo-server is not installed")

	w.Put(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: argocd-application-controller, namespace: argocd, annotations: {meta.helm.sh/release-name: argo}}}`)
	if err := All(env).Health(t.Context()); err != nil {
		t.Error(err)
	}
}
