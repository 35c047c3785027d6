package rollout

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/validate"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	prefix    = "/nodeboot/demo"
	clusterID = "0123456789abcdef"
	joinData  = prefix + "/join/" + clusterID
)

// rig is a cluster of one control plane, which holds the revision first, and its steward.
type rig struct {
	*testing.T
	cluster  *kubetest.Cluster
	aws      *awstest.AWS
	store    *rendezvous.Store
	director *Director
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, aws: awstest.New(), cluster: kubetest.New(t, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "plane", Labels: map[string]string{kubeadm.ControlPlaneRole: ""}},
			Status: corev1.NodeStatus{
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}},
			},
		})}
		version := 0 // client-go's fake keeps no resource versions
		r.cluster.Typed.PrependReactor("*", "configmaps", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if write, ok := action.(clienttesting.CreateAction); ok {
				version++
				write.GetObject().(*corev1.ConfigMap).ResourceVersion = strconv.Itoa(version)
			}
			return false, nil, nil
		})
		r.store = rendezvous.New(ssm.New(r.aws.Session()), prefix)
		r.report(first, revision.Turn{})
		r.publish(first, clusterID)
		r.newTerm()
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// newTerm starts a steward that remembers nothing.
func (r *rig) newTerm() {
	r.director = &Director{
		Kube: r.cluster.Client, Store: r.store, Records: r.store.Records(clusterID), Open: validate.Open,
		Memory: &Memory{Changed: func() {}}, ClusterID: clusterID, Steward: "plane", Own: open(r.T, first),
		Surveyor: Surveyor{
			APIServer: func(netip.Addr) *kube.Client {
				return answering(map[string]string{"/readyz": "ok", "/version": `{"gitVersion": "v1.34.3"}`})
			},
			Etcd: func(context.Context) ([]etcd.MemberVersion, error) {
				return []etcd.MemberVersion{{Member: etcd.Member{Name: "plane"}, Version: "3.6.5"}}, nil
			},
		},
		Addons:        func(context.Context, Following, []string) (string, error) { return "", nil },
		AddonsPending: func() []string { return nil },
	}
}

// run lets the steward work for a while, and returns the error that its step then shows.
func (r *rig) run(d time.Duration) error {
	ctx, cancel := context.WithTimeout(r.Context(), d+time.Millisecond)
	defer cancel()
	r.director.Run(ctx, func() {})
	_, err := r.director.Check(r.Context(), nil)
	return err
}

const (
	aRead   = 2 * idleRead
	aReload = reloadAfter + aRead
)

func (r *rig) publish(text, id string) {
	_, err := r.store.PublishSpec(r.Context(), []byte(text), id)
	r.must(err)
}

func (r *rig) report(text string, turn revision.Turn) {
	r.must(r.cluster.AnnotateNode(r.Context(), "plane", "", revision.ReportAnnotation, revision.Annotation(revision.Report{
		Revision: revision.Name([]byte(text)), Profile: "control-plane", Versions: revision.Versions{Kubernetes: "1.34.3", Kubelet: "1.34.3"}, Turn: turn,
	})))
}

func (r *rig) order() revision.Order {
	node, err := r.cluster.CoreV1().Nodes().Get(r.Context(), "plane", metav1.GetOptions{})
	r.must(err)
	return revision.OrderOf(node.Annotations)
}

// rollOut publishes a spec, and answers the order that follows.
func (r *rig) rollOut(text string, outcome revision.Stage) {
	r.Helper()
	r.publish(text, "")
	r.must(r.run(aRead))
	order := r.order()
	if order.Revision != revision.Name([]byte(text)) || order.Withdrawn {
		r.Fatalf("the order is %+v, and the account %+v", order, r.account())
	}
	if outcome != revision.Done {
		text = first
	}
	r.report(text, revision.Turn{ID: order.ID, Rollout: order.Rollout, Revision: order.Revision, Stage: outcome, Why: "the kubelet exits"})
	r.must(r.run(aRead))
}

func (r *rig) account() rendezvous.Rollout {
	account, _, err := r.director.Records.Rollout(r.Context())
	r.must(err)
	account.Written = time.Time{}
	return account
}

func (r *rig) stored() string {
	object, err := r.cluster.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(r.Context(), StateName, metav1.GetOptions{})
	r.must(err)
	return object.Data[stateKey]
}

func (r *rig) putStored(text string) {
	objects := r.cluster.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	_ = objects.Delete(r.Context(), StateName, metav1.DeleteOptions{}) // there may be none
	_, err := objects.Create(r.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: StateName}, Data: map[string]string{stateKey: text}}, metav1.CreateOptions{})
	r.must(err)
}

// mustServe fails unless both copies of the state are at rest on a spec, and a new node could read that.
func (r *rig) mustServe(text string) {
	r.Helper()
	name, account := revision.Name([]byte(text)), r.account()
	state, _, err := Load(r.Context(), r.cluster.Client)
	r.must(err)
	if account.Phase != rendezvous.Done || account.Workers != (rendezvous.Baseline{Revision: name, Kubernetes: "1.34.3"}) || !reflect.DeepEqual(state.Rollout, account) {
		r.Fatalf("SSM has %+v, and the cluster %+v", account, state.Rollout)
	}
	entry, _ := account.Find(name)
	_, err = r.director.Records.ReadRevision(r.Context(), entry)
	r.must(err)
}

func TestFirstStewardRecordsWhatRunsAndThenWritesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.must(r.run(aRead))
		r.mustServe(first)
		if f := r.director.Memory.Following(); f.Addons == nil || f.AddonsVersion != "1.34.3" || r.account().ControlPlanes.Etcd != "3.6.5" {
			r.Errorf("the steps follow %+v, and the account is %+v", f, r.account())
		}
		writes, stored := len(r.aws.Parameters.Writes()), r.stored()
		r.newTerm()
		r.must(r.run(2 * refreshAccount))
		if len(r.aws.Parameters.Writes()) != writes || r.stored() != stored || r.order() != (revision.Order{}) {
			r.Errorf("it wrote %v and %s, and ordered %+v", r.aws.Parameters.Writes()[writes:], r.stored(), r.order())
		}
	})
}

func TestRestEndsWithoutWaitingForASurvey(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*rig)
		noticed func(rendezvous.Rollout) bool
	}{
		"a new spec": {
			func(r *rig) { r.publish(first+newKubelet, "") },
			func(a rendezvous.Rollout) bool { return a.Target == revision.Name([]byte(first+newKubelet)) },
		},
		"a request": {
			func(r *rig) {
				r.must(r.director.Records.PutRequest(r.Context(), rendezvous.Request{ID: 1, Verb: rendezvous.VerbPause}))
			},
			func(a rendezvous.Rollout) bool { return a.Held },
		},
		"a changed Node": {
			func(r *rig) { r.report(first+newSysctl, revision.Turn{}) },
			func(a rendezvous.Rollout) bool { return a.Updated == 0 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				// Without this watch, each run would list the Nodes anew, which alone ends the rest.
				go r.cluster.CachedNodes().Watch(r.Context(), func() {})
				synctest.Wait()
				r.must(r.run(aRead))
				if !r.director.rested.same(r.director.basis(r.Context())) || c.noticed(r.account()) {
					r.Fatalf("the steward is not at rest on %+v", r.account())
				}
				nextSurvey := r.director.surveyed.Add(idleSurvey)
				c.change(r)
				r.must(r.run(aRead))
				if left := time.Until(nextSurvey); !c.noticed(r.account()) || left <= 0 {
					r.Errorf("%s before the survey was due, the account is %+v", left, r.account())
				}
			})
		})
	}
}

func TestEitherCopyOfTheStateMendsTheOther(t *testing.T) {
	for name, upset := range map[string]func(r *rig, backup string){
		"etcd is restored":         func(r *rig, backup string) { r.putStored(backup); r.newTerm() },
		"the ConfigMap is damaged": func(r *rig, backup string) { r.putStored(backup[:40]) },
		"the account is damaged":   func(r *rig, _ string) { r.aws.Parameters.Set(joinData+"/rollout", "{") },
		"the account and the slots are lost": func(r *rig, _ string) {
			for _, name := range []string{"/rollout", "/spec-0", "/spec-1"} {
				r.aws.Parameters.Delete(joinData + name)
			}
		},
		"a new steward finds the slot lost": func(r *rig, _ string) { r.aws.Parameters.Delete(joinData + "/spec-1"); r.newTerm() },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.must(r.run(aRead))
				backup := r.stored()
				r.rollOut(first+newKubelet, revision.Done)
				order := r.order()
				upset(r, backup)
				r.must(r.run(aReload))
				if r.mustServe(first + newKubelet); r.account().Number != 1 || r.order() != order {
					r.Errorf("rollout %d has ordered %+v", r.account().Number, r.order())
				}
			})
		})
	}
}

func TestHaltOutlastsARestoreOfEtcd(t *testing.T) {
	withRig(t, func(r *rig) {
		r.must(r.run(aRead))
		backup := r.stored()
		r.rollOut(first+newKubelet, revision.Failed)
		order := r.order()
		r.putStored(backup)
		r.newTerm()
		r.must(r.run(aRead))
		if account := r.account(); account.Phase != rendezvous.Halted || r.order() != order {
			r.Errorf("the rollout is %s, and has ordered %+v", account.Phase, r.order())
		}
	})
}

func TestSpecOfAnotherClusterIDIsIgnored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.must(r.run(aRead))
		r.publish(first+newKubelet, "fedcba9876543210")
		if err := r.run(aRead); !strings.Contains(fmt.Sprint(err), "cluster ID fedcba9876543210") || r.order() != (revision.Order{}) {
			r.Errorf("got %v, and the order %+v", err, r.order())
		}
		r.mustServe(first)
	})
}

func TestInvalidSpecHaltsUntilItIsCorrected(t *testing.T) {
	for text, why := range map[string]string{
		first + "profles: {}": "profles",
		"name: demo\nkubernetes: {version: 1.34.3, podCIDR: 172.16.0.0/16}": "podCIDR",
	} {
		withRig(t, func(r *rig) {
			r.publish(text, "")
			r.must(r.run(aRead))
			if a := r.account(); a.Phase != rendezvous.Halted || !strings.Contains(a.Why, why) || len(a.History) != 1 || r.order() != (revision.Order{}) {
				r.Errorf("the account is %+v, and the order %+v", a, r.order())
			}
			r.publish(first, "")
			r.must(r.run(aRead))
			r.mustServe(first)
		})
	}
}

// format1 is what agents have stored. It must keep opening, so it is never edited.
const format1 = `{"format":1,"serial":7,"number":2,"seen":"bbbbbbbb","target":"bbbbbbbb","upgrade":"1.34.3",
"phase":"paused","stage":"workers","began":"2027-01-01T00:00:00Z","updated":1,"nodes":2,
"controlPlanes":{"revision":"bbbbbbbb","kubernetes":"1.34.3","etcd":"3.6.5","applied":true},
"workers":{"revision":"aaaaaaaa","kubernetes":"1.33.4"},"addons":"bbbbbbbb",
"history":[{"name":"aaaaaaaa","slot":3,"kubernetes":"1.33.4","time":"2027-01-01T00:00:00Z","outcome":"done"}],"handled":4,
"orders":{"worker":{"order":{"id":9,"rollout":2,"revision":"bbbbbbbb","versions":{"kubelet":"1.34.3"},"canary":true},"at":"2027-01-01T00:00:00Z","changes":true}},
"lastOrder":9,"held":true,"asks":"two-members","installed":"1.34.3","backedUpFor":"1.34.3",
"progress":{"open":true,"accepted":["manual","differences","removed-apis"],"checked":true,"fetched":true,"backedUp":true,"etcd":"3.6.5","addons":true,"worse":"2027-01-01T00:00:00Z"},
"gate":{"kubernetes":"1.34.3","good":{"revision":"aaaaaaaa"},"changing":["coredns"],"mark":"1/2","since":"2027-01-01T00:00:00Z"}}`

func TestStateOfFormat1Opens(t *testing.T) {
	const a, b = "aaaaaaaa", "bbbbbbbb"
	at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	want := State{
		Rollout: rendezvous.Rollout{
			Serial: 7, Number: 2, Seen: b, Target: b, Upgrade: "1.34.3", Phase: rendezvous.Paused, Stage: "workers", Began: at, Updated: 1, Nodes: 2,
			ControlPlanes: rendezvous.Baseline{Revision: b, Kubernetes: "1.34.3", Etcd: "3.6.5", Applied: true},
			Workers:       rendezvous.Baseline{Revision: a, Kubernetes: "1.33.4"}, Addons: b, Handled: 4, Held: true,
			History: []rendezvous.Revision{{Name: a, Slot: 3, Kubernetes: "1.33.4", Time: at, Outcome: rendezvous.Done}},
		},
		Orders:    map[string]Given{"worker": {revision.Order{ID: 9, Rollout: 2, Revision: b, Versions: revision.Versions{Kubelet: "1.34.3"}, Canary: true}, at, true}},
		LastOrder: 9, BackedUpFor: "1.34.3", Asks: twoMembers, Installed: "1.34.3",
		Progress: Progress{Open: true, Accepted: []Question{manualMode, differences, removedAPIs}, Checked: true, Fetched: true, BackedUp: true, Etcd: "3.6.5", Addons: true, Worse: at},
		Gate:     Gate{Kubernetes: "1.34.3", Good: rendezvous.Baseline{Revision: a}, Changing: []string{coreDNS}, Mark: "1/2", Since: at},
	}
	withRig(t, func(r *rig) {
		r.putStored(format1)
		if got, _, err := Load(r.Context(), r.cluster.Client); err != nil || !reflect.DeepEqual(got, want) {
			r.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestStateOfANewerFormatIsRefusedAndKept(t *testing.T) {
	withRig(t, func(r *rig) {
		const newer = `{"format":2,"target":{"name":"bbbbbbbb"}}`
		r.putStored(newer)
		if err := r.run(aRead); !fault.Failed(err) || !strings.Contains(err.Error(), "format 2") || r.stored() != newer || r.account().Target != "" {
			r.Errorf("got %v; the cluster has %s, and SSM %+v", err, r.stored(), r.account())
		}
	})
}

func TestLeaseIsFreedOnlyOfAHolderThatIsGoneOrFinished(t *testing.T) {
	for name, c := range map[string]struct {
		holder kube.Turn
		stage  revision.Stage
		freed  bool
	}{
		"gone":     {kube.Turn{Node: "gone", Purpose: kube.ForRollout}, "", true},
		"finished": {kube.Turn{Node: "plane", Purpose: kube.ForRollout}, revision.Failed, true},
		"busy":     {kube.Turn{Node: "plane", Purpose: kube.ForRollout}, revision.Recovering, false},
		"renewing": {kube.Turn{Node: "plane", Purpose: kube.ForRenewal}, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.report(first, revision.Turn{Stage: c.stage})
				_, err := r.cluster.TakeTurn(r.Context(), c.holder, 0)
				r.must(err)
				r.must(r.run(aRead))
				if holder, err := r.cluster.TurnHolder(r.Context()); err != nil || (holder == kube.Turn{}) != c.freed {
					r.Errorf("%v, %v", holder, err)
				}
			})
		})
	}
}

func TestHaltShowsInGaugesAndAWarning(t *testing.T) {
	withRig(t, func(r *rig) {
		r.rollOut(first+newKubelet, revision.Failed)
		want := map[string]float64{
			"rollout_nodes": 1, "rollout_nodes_updated": 0, "rollout_going": 0, "rollout_paused": 0, "rollout_halted": 1,
			"rollout_moved_timestamp_seconds": float64(r.account().Moved.Unix()),
		}
		if got, _ := r.director.Check(r.Context(), nil); !reflect.DeepEqual(got.Gauges, want) || !strings.Contains(got.Warning, "halted: plane: the kubelet exits; publish") {
			r.Errorf("got %+v", got)
		}
		r.rollOut(first+newSysctl, revision.Done)
		if got, _ := r.director.Check(r.Context(), nil); got.Gauges["rollout_halted"] != 0 || got.Gauges["rollout_nodes_updated"] != 1 || got.Warning != "" {
			r.Errorf("after the correction, got %+v", got)
		}
	})
}

func TestAnAnswerAboutTheAddonsIsRepeatedOnlyWithinItsRollout(t *testing.T) {
	withRig(t, func(r *rig) {
		unsettled := errors.New("a pod is starting")
		answer := unsettled
		r.director.Addons = func(context.Context, Following, []string) (string, error) { return "", answer }
		expect := func(want error) {
			r.Helper()
			if _, err := r.director.askAddons(r.Context(), nil); !errors.Is(err, want) {
				r.Fatalf("got %v, want %v", err, want)
			}
		}
		expect(unsettled)
		answer = nil
		expect(unsettled)
		r.director.state.Number++
		expect(nil)
	})
}
