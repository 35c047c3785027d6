package termination

import (
	"cmp"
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
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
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
	pods    []corev1.Pod
	// budgetEnds is when, after the start, the held pod may be evicted.
	budgetEnds time.Duration
	limit      time.Duration
	leaveEtcd  func() error

	hook ec2.HookTimeouts
	// refuseHeartbeat says whether a heartbeat fails at a time after the start.
	refuseHeartbeat func(time.Duration) bool
	heartbeat       time.Time

	start  time.Time
	events []string
	// status is what the last attempt would show.
	status string
	// agent is set if the agent keeps running between attempts.
	agent *Handler
}

// hookHolds is Auto Scaling's side of the hook.
func (s *scene) hookHolds() bool {
	return s.hook.Heartbeat == 0 || time.Since(s.heartbeat) < s.hook.Heartbeat && time.Since(s.start) < s.hook.Global
}

func (s *scene) extendHook(context.Context) (ec2.HookTimeouts, error) {
	if !s.hookHolds() || s.refuseHeartbeat(time.Since(s.start)) {
		return s.hook, errors.New("refused")
	}
	s.heartbeat = time.Now()
	return s.hook, nil
}

func (s *scene) completeHook(context.Context) error {
	if !s.hookHolds() {
		return s.note("hook timed out")
	}
	return s.note("hook")
}

func (s *scene) SpotNotice(context.Context) (*imds.SpotNotice, error)        { return s.spot, nil }
func (s *scene) LifecycleState(context.Context) (imds.LifecycleState, error) { return s.state, nil }

func (s *scene) note(event string) error {
	s.events = append(s.events, fmt.Sprint(event, " ", time.Since(s.start)))
	return nil
}

func newScene(t *testing.T, cordoned bool) *scene {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.NodeSpec{Unschedulable: cordoned}}
	node.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
	s := &scene{
		t: t, host: hosttest.New(t), cluster: kubetest.New(t, node), start: time.Now(), heartbeat: time.Now(),
		budgetEnds: 24 * time.Hour, limit: 15 * time.Minute, hook: ec2.HookTimeouts{Heartbeat: 10 * time.Minute, Global: 1000 * time.Minute},
		refuseHeartbeat: func(time.Duration) bool { return false },
	}
	s.leaveEtcd = func() error { return s.note("etcd") }
	s.host.Put(kubeadm.KubeletConf, "")
	s.pods = []corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{Name: "free"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "held"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "static", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: ""}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "daemon", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}}},
	}
	s.cluster.Typed.PrependReactor("*", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		verb, name := "delete", ""
		switch action := action.(type) {
		case clienttesting.ListActionImpl:
			// A pod that is ending has gone when its grace period is over, unless a finalizer keeps it.
			s.pods = slices.DeleteFunc(s.pods, func(pod corev1.Pod) bool {
				return pod.DeletionTimestamp != nil && !pod.DeletionTimestamp.After(time.Now()) && pod.Finalizers == nil
			})
			return true, &corev1.PodList{Items: slices.Clone(s.pods)}, nil
		case clienttesting.DeleteActionImpl:
			name = action.Name
		case clienttesting.CreateActionImpl:
			if verb, name = "evict", action.Object.(*policyv1.Eviction).Name; name == "held" && time.Since(s.start) < s.budgetEnds {
				refusal := apierrors.NewTooManyRequests("budget", 0)
				refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget db needs 3 healthy pods"}}
				return true, nil, refusal
			}
		}
		s.pods = slices.DeleteFunc(s.pods, func(pod corev1.Pod) bool { return pod.Name == name })
		return true, nil, s.note(verb + " " + name)
	})
	return s
}

func (s *scene) startAgent() *Handler {
	return &Handler{
		Name: "a", Notices: s, Kube: s.cluster.Client, Records: s.host.Records(), Limit: s.limit,
		LeaveEtcd:  func(context.Context, bool) error { return s.leaveEtcd() },
		ExtendHook: s.extendHook, CompleteHook: s.completeHook,
	}
}

// attempt is one check and apply, by default by an agent that has just restarted. It reports whether anything was due.
func (s *scene) attempt() bool {
	h := cmp.Or(s.agent, s.startAgent())
	finding, err := h.Check(s.t.Context(), s.host.View())
	if err != nil {
		s.t.Fatal(err)
	}
	if len(finding.Changes) > 0 {
		s.status = fmt.Sprint(finding.Warning, " / ", finding.Apply.Run(s.t.Context(), nil))
	}
	return len(finding.Changes) > 0
}

// run plays the engine until nothing is due.
func (s *scene) run() string {
	for s.attempt() {
		if time.Sleep(5 * time.Second); time.Since(s.start) > 2*time.Hour {
			s.t.Fatalf("it never ends: %s", s.status)
		}
	}
	return strings.Join(s.events, ", ")
}

// ending leaves only a pod that was deleted with a grace period.
func (s *scene) ending(grace time.Duration, finalizers ...string) {
	s.pods = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "slow", DeletionTimestamp: new(metav1.NewTime(s.start.Add(grace))), Finalizers: finalizers}}}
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
		{"scale-in", "evict free 0s, delete held 14m20s, etcd 14m25s, hook 14m25s", func(s *scene) { s.state = imds.Terminated }},
		{"back to the warm pool", "evict free 0s, delete held 9m20s, hook 9m25s", func(s *scene) { s.state, s.limit = "Warmed:Stopped", 10*time.Minute }},
		{"first into the warm pool", "", func(s *scene) { s.state = "Warmed:Stopped"; _ = s.host.Remove(kubeadm.KubeletConf) }},
		{"scale-in before joining", "etcd 0s, hook 0s", func(s *scene) { s.state = imds.Terminated; _ = s.host.Remove(kubeadm.KubeletConf) }},
		{"scale-in with the API server down", "etcd 5m5s, hook 5m5s", func(s *scene) {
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

func TestHookIsKeptAliveWhileWaitingHelps(t *testing.T) {
	always := func(time.Duration) bool { return true }
	for _, test := range []struct {
		name, want string
		stage      func(*scene)
	}{
		{"a budget that ends", "evict free 0s, evict held 12m0s, etcd 12m5s, hook 12m5s", func(s *scene) { s.budgetEnds = 12 * time.Minute }},
		{"a long grace period", "etcd 12m0s, hook 12m0s", func(s *scene) { s.ending(12 * time.Minute) }},
		{"a pod that is stuck", "etcd 5m40s, hook 5m40s", func(s *scene) { s.ending(time.Minute, "for-ever") }},
		{"the user's limit", "evict free 0s, delete held 1m20s, etcd 1m25s, hook 1m25s", func(s *scene) { s.limit = 2 * time.Minute }},
		{"the hook's global timeout", "evict free 0s, delete held 2m20s, etcd 2m25s, hook 2m25s", func(s *scene) {
			s.hook = ec2.HookTimeouts{Heartbeat: 30 * time.Second, Global: 3 * time.Minute}
		}},
		{"heartbeats are denied", "evict free 0s, delete held 9m20s, etcd 9m25s, hook 9m25s", func(s *scene) { s.refuseHeartbeat = always }},
		{"heartbeats are denied, and the hook is short", "evict free 0s, delete held 50s, etcd 55s, hook 55s", func(s *scene) {
			s.refuseHeartbeat, s.hook.Heartbeat = always, 90*time.Second
		}},
		{"heartbeats stop working", "evict free 0s, delete held 12m40s, etcd 12m45s, hook 12m45s", func(s *scene) {
			s.refuseHeartbeat = func(at time.Duration) bool { return at > 5*time.Minute }
		}},
		{"heartbeats fail for a while", "evict free 0s, evict held 12m0s, etcd 12m5s, hook 12m5s", func(s *scene) {
			s.refuseHeartbeat, s.budgetEnds = func(at time.Duration) bool { return at < 8*time.Minute }, 12*time.Minute
		}},
		{"Auto Scaling doesn't answer", "evict free 0s, delete held 4m20s, etcd 4m25s, hook 4m25s", func(s *scene) {
			s.refuseHeartbeat, s.hook = always, ec2.HookTimeouts{}
		}},
		{"Spot comes first", "evict free 0s, delete held 1m20s, etcd 1m25s, hook 1m25s", func(s *scene) { s.spotNotice("terminate") }},
		{"another control plane is leaving etcd", "etcd 25s, hook 25s", func(s *scene) {
			s.pods = nil
			_, _ = s.cluster.TakeTurn(s.t.Context(), kube.Turn{Node: "b", Purpose: kube.ForLeaving}, turnLength)
		}},
		{"another control plane's turn in a rollout never ends", "etcd 19m45s, hook 19m45s", func(s *scene) {
			s.pods = nil
			_, _ = s.cluster.TakeTurn(s.t.Context(), kube.Turn{Node: "b", Purpose: kube.ForRollout}, 0)
		}},
		{"it has its own turn in a rollout", "etcd 0s, hook 0s", func(s *scene) {
			s.pods = nil
			_, _ = s.cluster.TakeTurn(s.t.Context(), kube.Turn{Node: "a", Purpose: kube.ForRollout}, 0)
		}},
		{"etcd can't spare the member", "hook 11m0s", func(s *scene) {
			s.pods, s.limit, s.leaveEtcd = nil, 6*time.Minute, func() error { return errors.New("another member is down") }
		}},
		{"etcd has no quorum", "hook 5m0s", func(s *scene) { s.pods, s.leaveEtcd = nil, func() error { return etcd.ErrNoQuorum } }},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, false)
				s.state = imds.Terminated
				test.stage(s)
				if got := s.run(); got != test.want {
					t.Errorf("got  %s\nwant %s", got, test.want)
				}
			})
		})
	}
}

func TestStatusSaysWhichBudgetHoldsAndUntilWhen(t *testing.T) {
	const leaving, held = "this node is leaving: Auto Scaling is terminating it", " / a disruption budget holds /held, until "
	for denied, want := range map[bool]string{
		false: leaving + held + "00:14:20 UTC at the latest: The disruption budget db needs 3 healthy pods",
		true:  leaving + "; its lifecycle hook can't be extended: refused" + held + "00:09:20 UTC at the latest: The disruption budget db needs 3 healthy pods",
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t, false)
			s.state, s.refuseHeartbeat = imds.Terminated, func(time.Duration) bool { return denied }
			s.attempt()
			if s.attempt(); s.status != want {
				t.Errorf("got  %s\nwant %s", s.status, want)
			}
		})
	}
}

func TestLastVoterKeepsTheData(t *testing.T) {
	alone, joined := etcd.Members{{ID: 1}}, etcd.Members{{ID: 1}, {ID: 2, Learner: true}}
	for _, test := range []struct {
		name             string
		members          etcd.Members
		backups, canWait bool
		want             string
	}{
		{"alone", alone, true, true, "backs up"},
		{"alone, with no backups", alone, false, true, "waits"},
		{"alone, with no backups and no time", alone, false, false, "goes"},
		{"another is joining", joined, true, true, "waits"},
		{"another is joining, with no time", joined, true, false, "backs up"},
	} {
		got, member := "goes", EtcdMember{}
		if test.backups {
			member.Backup = func(context.Context) error { got = "backs up"; return nil }
		}
		if member.saveData(t.Context(), test.members, test.canWait) != nil {
			got = "waits"
		}
		if got != test.want {
			t.Errorf("%s: it %s", test.name, got)
		}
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

func (s *scene) node() *corev1.Node {
	node, err := s.cluster.CoreV1().Nodes().Get(s.t.Context(), "a", metav1.GetOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	return node
}

func (s *scene) setLabels(labels map[string]string) {
	node := s.node()
	node.Labels = labels
	if _, err := s.cluster.CoreV1().Nodes().Update(s.t.Context(), node, metav1.UpdateOptions{}); err != nil {
		s.t.Fatal(err)
	}
}

func TestNodeLeavesLoadBalancersFirstAndRejoinsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, true)
		s.setLabels(nil)
		s.cluster.Typed.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return false, nil, s.note("label") })
		s.state, s.pods = "Warmed:Stopped", s.pods[:1]
		if got, want := s.run(), "label 0s, evict free 0s, hook 30s"; got != want || s.node().Labels[corev1.LabelNodeExcludeBalancers] == "" {
			t.Errorf("got  %s, and the labels %v\nwant %s", got, s.node().Labels, want)
		}
		s.state = imds.InService
		if s.run(); len(s.node().Labels) > 0 {
			t.Errorf("back in service, it has the labels %v", s.node().Labels)
		}
	})
}

func TestNodeWithAFullDiskStillLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, false)
		s.setLabels(nil)
		s.host.Put(host.StateDir, "no file can be written below this one")
		s.agent, s.state, s.pods = s.startAgent(), "Terminated", s.pods[:1]
		if got, want := s.run(), "evict free 0s, etcd 5s, hook 30s"; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestReturningNodeLiftsALabelThatItNeverRecorded(t *testing.T) {
	s := newScene(t, false)
	s.setLabels(map[string]string{corev1.LabelNodeExcludeBalancers: "nodeboot"})
	s.host.Put(progressFile, `{"format": 1}`)
	if s.attempt(); len(s.node().Labels) > 0 {
		t.Errorf("it has the labels %v", s.node().Labels)
	}
}

func TestOneOfKarpenterAndTheAgentDrains(t *testing.T) {
	for _, test := range []struct {
		name, want        string
		begins, movesPods bool
	}{
		{"Karpenter drains", "", true, true},
		{"Karpenter has no queue", "evict free 15s, delete held 1m20s", false, false},
		{"Karpenter stops halfway", "delete held 1m20s", true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t, false)
			s.setLabels(map[string]string{karpenterPool: "default"})
			s.spotNotice("stop")
			if s.attempt(); test.begins {
				s.setLabels(map[string]string{karpenterPool: "default", corev1.LabelNodeExcludeBalancers: "karpenter"})
				s.pods = s.pods[1:]
			}
			if test.movesPods {
				s.pods = nil
			}
			if got := s.run(); got != test.want {
				t.Errorf("%s:\ngot  %s\nwant %s", test.name, got, test.want)
			}
		})
	}
}
