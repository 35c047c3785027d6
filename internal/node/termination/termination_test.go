package termination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// scene is a control plane with a free pod, one that a budget holds, and two that never move.
type scene struct {
	t       *testing.T
	host    *hosttest.Host
	cluster *kubetest.Cluster
	spot    *imds.SpotNotice
	state   imds.LifecycleState

	start  time.Time
	events []string
}

func (s *scene) SpotNotice(context.Context) (*imds.SpotNotice, error)        { return s.spot, nil }
func (s *scene) LifecycleState(context.Context) (imds.LifecycleState, error) { return s.state, nil }

func (s *scene) note(event string) error {
	s.events = append(s.events, fmt.Sprint(event, " ", time.Since(s.start)))
	return nil
}

func newScene(t *testing.T, cordoned bool) *scene {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.NodeSpec{Unschedulable: cordoned}}
	s := &scene{t: t, host: hosttest.New(t), cluster: kubetest.New(t, node), start: time.Now()}
	s.host.Put(kubeadm.KubeletConf, "")
	pods := []corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{Name: "free"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "held"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "static", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: ""}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "daemon", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}}},
	}
	s.cluster.Typed.PrependReactor("*", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		verb, name := "delete", ""
		switch action := action.(type) {
		case clienttesting.ListActionImpl:
			return true, &corev1.PodList{Items: slices.Clone(pods)}, nil
		case clienttesting.DeleteActionImpl:
			name = action.Name
		case clienttesting.CreateActionImpl:
			if verb, name = "evict", action.Object.(*policyv1.Eviction).Name; name == "held" {
				return true, nil, apierrors.NewTooManyRequests("budget", 0)
			}
		}
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name })
		return true, nil, s.note(verb + " " + name)
	})
	return s
}

// run plays the engine for ten minutes, with an agent that restarts before every attempt.
func (s *scene) run() string {
	for range 120 {
		h := &Handler{
			Name: "a", Notices: s, Kube: s.cluster.Client, Records: s.host.Records(),
			LeaveEtcd:    func(context.Context) error { return s.note("etcd") },
			CompleteHook: func(context.Context) error { return s.note("hook") },
		}
		finding, err := h.Check(s.t.Context(), s.host.View())
		if err != nil {
			s.t.Fatal(err)
		}
		if len(finding.Changes) > 0 {
			_ = finding.Apply.Run(s.t.Context(), nil)
		}
		time.Sleep(5 * time.Second)
	}
	return strings.Join(s.events, ", ")
}

func (s *scene) spotNotice(action string) {
	s.spot = &imds.SpotNotice{Action: action, Time: time.Now().Add(2 * time.Minute)}
}

func TestNoticeIsActedOnInOrderAndInTime(t *testing.T) {
	for _, test := range []struct {
		name, want string
		stage      func(*scene)
	}{
		{"no notice", "", func(s *scene) { s.state = imds.InService }},
		{"Spot terminates", "evict free 0s, delete held 1m20s, etcd 1m25s", func(s *scene) { s.spotNotice("terminate") }},
		{"Spot stops", "evict free 0s, delete held 1m20s", func(s *scene) { s.spotNotice("stop") }},
		{"scale-in", "evict free 0s, delete held 4m20s, etcd 4m25s, hook 4m25s", func(s *scene) { s.state = imds.Terminated }},
		{"back to the warm pool", "evict free 0s, delete held 4m20s, hook 4m25s", func(s *scene) { s.state = "Warmed:Stopped" }},
		{"first into the warm pool", "", func(s *scene) { s.state = "Warmed:Stopped"; _ = s.host.Remove(kubeadm.KubeletConf) }},
		{"scale-in before joining", "etcd 0s, hook 0s", func(s *scene) { s.state = imds.Terminated; _ = s.host.Remove(kubeadm.KubeletConf) }},
		{"scale-in with the API server down", "etcd 4m45s, hook 4m45s", func(s *scene) {
			s.state = imds.Terminated
			s.cluster.Typed.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("down") })
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, false)
				test.stage(s)
				if got := s.run(); got != test.want {
					t.Errorf("got  %s\nwant %s", got, test.want)
				}
			})
		})
	}
}

func TestReturningNodeLiftsOnlyItsOwnCordon(t *testing.T) {
	for _, byHand := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t, byHand)
			cordoned := func() bool {
				s.run()
				node, err := s.cluster.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
				return err == nil && node.Spec.Unschedulable
			}
			if s.spotNotice("stop"); !cordoned() {
				t.Error("not cordoned on notice")
			}
			if s.spot = nil; cordoned() != byHand || s.host.Exists(progressFile) {
				t.Errorf("cordoned by hand: %t; cordoned on return: %t", byHand, cordoned())
			}
		})
	}
}
