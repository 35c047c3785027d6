package join

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/etcd/etcdtest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// putBackup puts the world's cluster on the disk, as it ran with an API server flag.
func (m *machine) putBackup(flag string) {
	m.put(sharedOf(m.pki))
	m.Put(kubeadm.EtcdMemberDir+"/db", m.published)
	m.Put(etcd.DatabasePath, string(etcdtest.Cluster("uid", nil, string(must(withFlag(m.node.Cluster, flag).Configuration()))).Database(m.t)))
}

func withFlag(s kubeadm.Settings, name string) kubeadm.Settings {
	s.Extra = kubeadm.Fields{"apiServer": kubeadm.Fields{"extraArgs": []any{kubeadm.Fields{"name": name, "value": "1"}}}}
	return s
}

// restorer stands for the backup package.
type restorer struct{ *machine }

func (r restorer) IfLost(ctx context.Context, m *host.Machine) (bool, error) {
	if !r.endpointDown {
		return false, nil
	}
	err := r.Resume(ctx, m)
	return err == nil, err
}

func (restorer) WhyNot() error { return nil }

func (r restorer) Salvage(_ context.Context, stop func() error) (bool, error) { return true, stop() }

func (r restorer) Resume(_ context.Context, m *host.Machine) error {
	if err := r.node.BeginRestore(m); err != nil {
		return err
	}
	if err := r.call("restore the PKI", func() { r.put(sharedOf(r.pki)) }); err != nil {
		return err
	}
	if err := r.call("restore the data", func() { r.putBackup("ran") }); err != nil {
		return err
	}
	return r.node.Revive(m)
}

func TestLostClusterIsRestoredWhereverThePowerIsCut(t *testing.T) {
	launch := func(w *world) *machine {
		m := w.withCluster().launch(true)
		w.endpointDown, m.node.Restorer = true, restorer{m}
		return m
	}
	var calls []string
	synctest.Test(t, func(t *testing.T) { calls = launch(newWorld(t)).converge().calls })
	for i, call := range calls {
		t.Run(fmt.Sprint(i+1, " ", call), func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := launch(w)
				m.cutAt = i + 1
				m.converge().requireMember()
			})
		})
	}
}

func TestLearnerWhoseOnlyVoterIsTerminatedRestores(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		m.etcdBroken = true
		_ = m.stuck("has not caught up")
		m.etcdBroken, w.endpointDown, w.noQuorum, w.members, m.node.Restorer = false, true, true, nil, restorer{m}
		m.converge().requireMember()
	})
}

func TestRestoreFindsFlagsThatWork(t *testing.T) {
	for name, c := range map[string]struct{ ran, spec, corrected, want string }{
		"both work":                      {"ran", "new", "", "new"},
		"the spec has a bad one":         {"ran", "bad", "", "ran"},
		"the cluster's no longer work":   {"bad", "new", "", "new"},
		"neither, until it is corrected": {"bad", "bad", "corrected", "corrected"},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newWorld(t).withCluster().launch(true)
			var config string
			m.spoil = func(files pkitest.Files) error {
				if _, writesPods := files[kubeadm.Etcd.Manifest()]; writesPods {
					config = m.Get(kubeadmConfig)
					m.etcdBroken = strings.Contains(config, "name: bad")
				}
				return nil
			}
			m.putBackup(c.ran)
			m.node.Cluster = withFlag(m.node.Cluster, c.spec)
			err := cmp.Or(m.node.Revive(m.Machine), m.try(20))
			if c.corrected != "" && err != nil {
				m.node.Cluster = withFlag(m.node.Cluster, c.corrected)
				err = m.try(20)
			}
			if joinState := must(state.ReadJoin(m)); err != nil || !strings.Contains(config, "name: "+c.want) || joinState.Revival != nil {
				t.Errorf("%s: got %v, with\n%s", name, err, config)
			}
		})
	}
}

func TestReviveKeepsTheCAAndTheData(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		m.put(sharedOf(w.pki))
		if err := m.node.Revive(m.Machine); err == nil {
			w.t.Error("it revived a cluster with no data")
		}
		m.putBackup("ran")
		if err := m.node.Revive(m.Machine); err != nil {
			w.t.Fatal(err)
		}
		m.cutAt = 2
		m.converge().requireMember()
	})
}

func TestRevivedControlPlaneDoesNotInheritItsNamesakesNode(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		w.addNode("me", "aws:///z/i-old")
		m.putBackup("ran")
		if err := m.node.Revive(m.Machine); err != nil {
			w.t.Fatal(err)
		}
		m.converge()
		if node, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), "me", metav1.GetOptions{}); err == nil && node.Spec.ProviderID != m.node.ProviderID {
			w.t.Errorf("its Node has the provider ID %s", node.Spec.ProviderID)
		}
	})
}

func TestOnlyTheSameClusterAnsweringForbidsARestore(t *testing.T) {
	inWorld(t, func(w *world) {
		check := func(caHash string) error { return w.launch(true).node.CheckDown(w.t.Context(), caHash) }
		if err := check(w.withCluster().published); !fault.Failed(err) {
			w.t.Errorf("while it answers: %v", err)
		}
		if err := check("sha256:other"); err != nil {
			w.t.Errorf("while another cluster answers: %v", err)
		}
		w.endpointDown = true
		if err := check(w.published); err != nil {
			w.t.Errorf("while nothing answers: %v", err)
		}
	})
}
