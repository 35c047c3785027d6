package join

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel() // the time goes in waiting for the disk
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

// Power is lost after each call in turn, so the call's effect stands, its answer is lost, and
// whatever kubeadm had just written is empty.
func TestEveryCutIsFinishedOrRedone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		launch  func(*world) *machine
		members []string
	}{
		"founder":       {func(w *world) *machine { return w.launch(true) }, nil},
		"control plane": {func(w *world) *machine { return w.withCluster().launch(true) }, []string{"founder", "me"}},
		"worker":        {func(w *world) *machine { return w.withCluster().launch(false) }, []string{"founder"}},
		"founder that lost the commit": {func(w *world) *machine {
			m := w.withCluster().launch(true)
			m.staleReads = true
			m.spoil = func(pkitest.Files) error { m.staleReads = false; return nil }
			return m
		}, []string{"founder", "me"}},
	} {
		var calls []string
		synctest.Test(t, func(t *testing.T) { calls = c.launch(newWorld(t)).converge().calls })
		for i, call := range calls {
			t.Run(fmt.Sprintf("%s/%d %s", name, i+1, call), func(t *testing.T) {
				inWorld(t, func(w *world) {
					m := c.launch(w)
					m.cutAt = i + 1
					if err := m.attempt(); !errors.Is(err, errPowerLost) {
						w.t.Fatalf("got %v before the cut", err)
					}
					m.converge().requireMember()
					m.requireMembers(c.members...)
				})
			})
		}
	}
}

// The notice comes after each call in turn, up to the one by which the node enters the cluster.
func TestControlPlaneNeverEntersTheClusterAfterATerminationNotice(t *testing.T) {
	t.Parallel()
	for entry, launch := range map[string]func(*world) *machine{
		"commit":  func(w *world) *machine { return w.launch(true) },
		"promote": func(w *world) *machine { return w.withCluster().launch(true) },
	} {
		var calls []string
		synctest.Test(t, func(t *testing.T) { calls = launch(newWorld(t)).converge().calls })
		for i, call := range calls[:slices.Index(calls, entry)] {
			t.Run(fmt.Sprintf("before %s/%d %s", entry, i+1, call), func(t *testing.T) {
				inWorld(t, func(w *world) {
					m := launch(w)
					m.noticeAt = i + 1
					err := m.try(6)
					if _, learning := m.members.Learner(); err == nil || !strings.Contains(err.Error(), "Spot") || m.called(entry) > 0 || learning {
						w.t.Fatalf("got %v and the members %v, after %q", err, m.members, m.calls)
					}
					m.noticeAt = 0 // it was only stopped, and has been started again
					m.converge().requireMember()
				})
			})
		}
	}
}

func TestLostCommitReplyAndStaleReadsKeepThePKI(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.launch(true)
		m.staleReads, m.cutAt = true, 5
		if _ = m.attempt(); m.calls[4] != "commit" {
			w.t.Fatalf("the cut came after %q", m.calls)
		}
		m.node.Cluster.CertSANs = []string{"changed.example.com"}
		m.converge().requireMember()
	})
}

func TestFilesThatKubeadmSpoiledAreNeverPublished(t *testing.T) {
	for name, spoil := range map[string]func(pkitest.Files){
		"ca.key": func(files pkitest.Files) { files[pki.Dir+"/ca.key"] = nil },
		"ca.crt": func(files pkitest.Files) { clear(files) }, // it exits 0, and did nothing
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.launch(true)
				m.spoil = func(files pkitest.Files) error { spoil(files); return nil }
				if _ = m.stuck("kubeadm succeeded, but", strings.TrimSuffix(name, ".key")); m.published != "" || m.etcdRuns {
					w.t.Errorf("it went on: %q", m.calls)
				}
				m.spoil = nil
				m.converge().requireMember()
			})
		})
	}
}

func TestFounderNeedsNoLoadBalancerAndApprovesNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		w.endpointDown = true
		w.launch(true).converge().requireMember()
		applied := fmt.Sprintf("%s", w.kube.Untyped.Actions())
		if !strings.Contains(applied, "cluster-info") || strings.Contains(applied, "certificatesigningrequests:nodeclient") {
			w.t.Errorf("applied %s", applied)
		}
	})
}

func TestFounderThatCannotStartTakesACorrectedSpec(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.launch(true)
		m.etcdBroken = true
		if _ = m.stuck("API server at https://10.0.0.2:6443 is not ready"); m.published != "" {
			w.t.Error("it published a cluster that doesn't run")
		}
		m.etcdBroken, m.node.Cluster.ImageRepository = false, "registry.example.com"
		if m.converge().requireMember(); m.called("kubeadm init")-m.called("kubeadm init phase") != 2 {
			w.t.Errorf("kubeadm didn't run again: %q", m.calls)
		}
	})
}

func TestNothingLeadsAJoinedControlPlaneToTouchItsCluster(t *testing.T) {
	for name, upset := range map[string]func(*machine){
		"everything is down": func(m *machine) { m.endpointDown, m.ssmDown, m.etcdRuns = true, true, false },
		"the record is lost": func(m *machine) { m.published = "" },
		"a key is empty":     func(m *machine) { m.put(pkitest.Files{pki.Dir + "/ca.key": nil}) },
		"the joinState is garbage, and the record is another's": func(m *machine) { m.Put(state.JoinPath, "\x00"); m.published = "sha256:other" },
		"etcd's volume is not mounted, and a key is damaged": func(m *machine) {
			_ = os.RemoveAll(m.Path(kubeadm.EtcdMemberDir))
			m.put(pkitest.Files{kubeadm.KubeletConf: nil})
		},
		"the cluster ID changes":                 func(m *machine) { m.node.ClusterID = "c2" },
		"the profile becomes a worker's":         func(m *machine) { m.node.ControlPlane = false },
		"the disk is copied to another instance": func(m *machine) { m.node.Instance = "i-copy" },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.launch(true).converge()
				upset(m)
				before, calls := m.files(), len(m.calls)
				if _ = m.try(3); !maps.Equal(before, m.files()) || len(m.calls) != calls {
					w.t.Errorf("files changed, or it went on to %q", m.calls[calls:])
				}
			})
		})
	}
}

func TestLostJoinStateAndExpiredKubeletCertificateAreMadeAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.launch(true).converge()
		runs := m.called("kubeadm")
		m.Put(state.JoinPath, "")
		m.converge()
		time.Sleep(400 * 24 * time.Hour)
		m.Put(kubelet.ServingCert, "")
		if m.converge().requireMember(); state.Adopted(m) || m.called("kubeadm") != runs || m.Exists(kubelet.ServingCert) {
			w.t.Errorf("adopted: %t, after %q", state.Adopted(m), m.calls)
		}
	})
}

func TestNewControlPlaneWaitsRatherThanFoundASecondCluster(t *testing.T) {
	for want, arrange := range map[string]func(*machine){
		"api.test:6443 does not answer": func(m *machine) { m.endpointDown = true },
		"without kubernetes.endpoint":   func(m *machine) { m.node.Cluster.Endpoint = "" },
		"adopted control plane":         func(m *machine) { m.node.Adopt, m.published = true, "" },
	} {
		t.Run(want, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(true)
				arrange(m)
				if err := m.stuck(want); fault.Failed(err) || m.called("kubeadm") > 0 {
					w.t.Errorf("got %v after %q", err, m.calls)
				}
			})
		})
	}
}

func TestControlPlanesJoinOneAtATimeUnlessALearnerNeverStarts(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		w.addMember(address(3), "", true)
		_ = m.stuck("10.0.0.3 is joining etcd")
		time.Sleep(2 * time.Minute)
		m.converge().requireMembers("founder", "me")
	})
}

func TestOwnLearnerThatNeverStartsGivesUpItsPlace(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		m.etcdBroken = true
		_ = m.stuck("has not caught up")
		time.Sleep(2 * time.Minute)
		if _ = m.attempt(); m.called("remove member") != 1 {
			w.t.Errorf("it kept its place: %q", m.calls)
		}
		m.etcdBroken = false
		m.converge().requireMember()
		m.requireMembers("founder", "me")
	})
}

// As in a refresh, an old control plane leaves etcd while a new one joins: after each call in turn.
func TestJoinIsNotHeldUpByAMemberThatLeaves(t *testing.T) {
	t.Parallel()
	launch := func(w *world) *machine {
		w.withCluster().addMember(address(3), "second", false)
		w.addMember(address(4), "third", false)
		return w.launch(true)
	}
	var calls []string
	synctest.Test(t, func(t *testing.T) { calls = launch(newWorld(t)).converge().calls })
	for i, call := range calls {
		t.Run(fmt.Sprintf("%d %s", i+1, call), func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := launch(w)
				m.leaveAt = i + 1
				if err := m.try(2); err != nil {
					w.t.Fatalf("%v, after %q", err, m.calls)
				}
				m.requireMember()
				m.requireMembers("second", "third", "me")
				if outdated := call == "kubeadm init phase etcd local"; (m.called("add learner") > 1) != outdated {
					w.t.Errorf("only a learner whose manifest is outdated starts over: %q", m.calls)
				}
			})
		})
	}
}

func TestReplacementRemovesTheDeadMemberAtItsOwnAddress(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		w.addMember(address(3), "other", false)
		w.addMember(m.node.Address, "dead", false)
		m.converge().requireMembers("founder", "other", "me")
	})
}

func TestEtcdDataThatTheAgentDidNotMakeIsNeverCleared(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.launch(true)
		m.spoil = func(files pkitest.Files) error { delete(files, kubeadm.Etcd.Manifest()); return nil }
		_ = m.stuck("kubeadm succeeded, but")
		m.Put(kubeadm.EtcdMemberDir+"/db", "somebody's cluster")
		if err := m.stuck("did not make"); !fault.Failed(err) || m.Get(kubeadm.EtcdMemberDir+"/db") != "somebody's cluster" {
			w.t.Errorf("got %v", err)
		}
	})
}

func TestReset(t *testing.T) {
	t.Run("leaves etcd, and can join again", func(t *testing.T) {
		inWorld(t, func(w *world) {
			m := w.withCluster().launch(true).converge()
			if result, err := m.node.Reset(w.t.Context(), m.Machine, false); err != nil || result.Leftover != "" || w.hasNode("me") || len(kubeadmFiles(m)) > 0 {
				w.t.Fatalf("got %+v, %v, with %q left", result, err, kubeadmFiles(m))
			}
			m.requireMembers("founder")
			m.converge().requireMembers("founder", "me")
		})
	})
	t.Run("refuses the last member unless forced, and keeps its data", func(t *testing.T) {
		inWorld(t, func(w *world) {
			m := w.launch(true).converge()
			w.addMember(m.node.Address, "me", false)
			before := m.files()
			if _, err := m.node.Reset(w.t.Context(), m.Machine, false); !fault.Failed(err) || !maps.Equal(before, m.files()) || !m.etcdRuns {
				w.t.Fatalf("got %v", err)
			}
			if _, err := m.node.Reset(w.t.Context(), m.Machine, true); err != nil || m.Exists(kubeadm.EtcdMemberDir) || !strings.Contains(fmt.Sprint(m.files()), "/member/db:"+w.published) {
				w.t.Errorf("got %v", err)
			}
		})
	})
	t.Run("refuses the last member whose data is missing", func(t *testing.T) {
		inWorld(t, func(w *world) {
			m := w.launch(true).converge()
			w.addMember(m.node.Address, "me", false)
			m.loseData()
			if _, err := m.node.Reset(w.t.Context(), m.Machine, false); !fault.Failed(err) || !m.etcdRuns {
				w.t.Errorf("got %v", err)
			}
		})
	})
	for name, listed := range map[string]bool{"of a founder whose etcd is down leaves through the others": true, "but not if they don't list it": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.launch(true).converge()
				if m.etcdRuns = false; listed {
					w.addMember(m.node.Address, "me", false)
				}
				for i, name := range []string{"second", "third"} {
					at := address(byte(101 + i))
					w.addMember(at, name, false)
					must(w.kube.CoreV1().Nodes().Create(w.t.Context(), &corev1.Node{
						ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{kubeadm.ControlPlaneRole: ""}},
						Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: at.String()}}},
					}, metav1.CreateOptions{}))
				}
				if result, err := m.node.Reset(w.t.Context(), m.Machine, false); (err == nil) != listed || result.Erased != listed {
					w.t.Errorf("got %+v, %v", result, err)
				}
				m.requireMembers("second", "third")
			})
		})
	}
	t.Run("of a copied disk leaves the original alone", func(t *testing.T) {
		inWorld(t, func(w *world) {
			m := w.withCluster().launch(true).converge()
			m.node.Instance = "i-copy"
			_ = m.stuck("i-me", "i-copy", "agent reset")
			if _, err := m.node.Reset(w.t.Context(), m.Machine, false); err != nil || !w.hasNode("me") || len(kubeadmFiles(m)) > 0 {
				w.t.Errorf("got %v", err)
			}
			m.requireMembers("founder", "me")
		})
	})
}
