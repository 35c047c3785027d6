package join

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// reconfigure edits the cluster's ClusterConfiguration, as a rollout does.
func (w *world) reconfigure(old, next string) {
	configMaps := w.kube.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	config := must(configMaps.Get(w.t.Context(), "kubeadm-config", metav1.GetOptions{}))
	config.Data["ClusterConfiguration"] = strings.Replace(config.Data["ClusterConfiguration"], old, next, 1)
	must(configMaps.Update(w.t.Context(), config, metav1.UpdateOptions{}))
}

// recordConfigs returns where kubeadm's last configuration is kept: the one for etcd's manifest, and any other.
func (m *machine) recordConfigs() (forEtcd, other *string) {
	forEtcd, other = new(string), new(string)
	m.spoil = func(files pkitest.Files) error {
		if _, writesEtcd := files[kubeadm.Etcd.Manifest()]; writesEtcd {
			*forEtcd = m.Get(kubeadmConfig)
		} else {
			m.mu.Lock()
			defer m.mu.Unlock()
			*other = m.Get(kubeadmConfig)
		}
		return nil
	}
	return forEtcd, other
}

func TestQueuedControlPlaneStartsOverWhenTheClusterIsUpgraded(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		m.node.FollowsCluster = true
		w.addMember(address(3), "third", true)
		_ = m.stuck("is joining etcd")
		w.members[1].Learner = false
		w.reconfigure("v1.34.3", "v1.35.1")
		if err := m.stuck("too old for the cluster's 1.35.1"); fault.Failed(err) || m.called("add learner") > 0 {
			w.t.Errorf("got %v after %q", err, m.calls)
		}
		m.node.Cluster.Version = "1.35.1"
		if m.converge().requireMembers("founder", "third", "me"); m.called("kubeadm join phase control-plane-prepare") != 2 {
			w.t.Errorf("it ran %q", m.calls)
		}
	})
}

const endpointField = "controlPlaneEndpoint: 'api.test:6443'"

func TestWorkerJoinsAClusterThatHasYetToGetItsEndpoint(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withCluster().reconfigure(endpointField, "clusterName: a")
		w.launch(false).converge().requireMember()
	})
}

func TestControlPlaneWaitsForTheClusterToGetItsEndpoint(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		w.reconfigure(endpointField, "clusterName: a")
		if err := m.stuck("endpoint yet", "agent rollout status"); fault.Failed(err) {
			w.t.Errorf("it gave up: %v", err)
		}
		w.reconfigure("clusterName: a", endpointField)
		m.converge().requireMember()
	})
}

func TestNewMemberGetsTheClustersEtcdAndRoomForItsData(t *testing.T) {
	for pin, want := range map[string]string{"": "imageTag: 3.6.11-0", "etcd: {local: {imageTag: 3.6.2-0}}, ": "imageTag: 3.6.2-0"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			m := w.withCluster().launch(true)
			w.reconfigure("networking", pin+"networking")
			m.etcdTag, w.databaseSize = "3.6.11-0", 3e9
			config, _ := m.recordConfigs()
			if m.converge(); !strings.Contains(*config, want) || !strings.Contains(*config, `value: "6000000000"`) {
				w.t.Errorf("want %s in\n%s", want, *config)
			}
		})
	}
}

func TestRestoreRunsTheClustersEtcdWithoutPinningIt(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		m.putBackup("ran")
		m.etcdTag = "3.6.11-0"
		forEtcd, uploaded := m.recordConfigs()
		if err := m.node.Revive(m.Machine); err != nil {
			w.t.Fatal(err)
		}
		if m.converge(); !strings.Contains(*forEtcd, "imageTag: 3.6.11-0") || *uploaded == "" || strings.Contains(*uploaded, "imageTag") {
			w.t.Errorf("etcd was made from\n%s\nand the cluster has\n%s", *forEtcd, *uploaded)
		}
	})
}

func TestRestoreTakesACorrectedSpecAfterKubeadmRefusedBoth(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true)
		m.putBackup("refused-too")
		m.node.Cluster = withFlag(m.node.Cluster, "refused")
		m.spoil = func(pkitest.Files) error {
			if strings.Contains(m.Get(kubeadmConfig), "name: refused") {
				return errors.New("no such flag")
			}
			return nil
		}
		if err := m.node.Revive(m.Machine); err != nil {
			w.t.Fatal(err)
		}
		_ = m.stuck("no such flag")
		m.node.Cluster = withFlag(m.node.Cluster, "corrected")
		m.converge().requireMember()
	})
}
