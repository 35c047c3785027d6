package join

import (
	"errors"
	"maps"
	"path"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func TestJoinIsRefusedBeforeKubeadmRuns(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*machine)
		want    []string
	}{
		"a namesake's Node is there":       {func(m *machine) { m.addNode("me", "aws:///z/i-old") }, []string{"i-old", "i-me"}},
		"the image has a newer minor":      {func(m *machine) { m.node.Cluster.Version = "1.35.0" }, []string{"1.35.0", "1.34.3"}},
		"another cluster has the address":  {func(m *machine) { m.pki = pkitest.New(m.t) }, []string{"served by another cluster"}},
		"the spec's pod range has changed": {func(m *machine) { m.node.Cluster.PodCIDR = "10.244.0.0/16" }, []string{"10.244.0.0/16", "192.168.0.0/16"}},
		"the spec's endpoint has changed":  {func(m *machine) { m.node.Cluster.Endpoint = "new.test:6443" }, []string{"new.test", "api.test"}},
		"nobody approves":                  {func(m *machine) { m.approving = false }, []string{"node-csr-i-me", "not approved"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(false)
				c.arrange(m)
				if _ = m.stuck(c.want...); m.called("kubeadm") > 0 || m.Exists(kubelet.ClientCert) {
					w.t.Errorf("it went on to %q", m.calls)
				}
			})
		})
	}
}

func TestNodeLearnsTheClustersVersionIfTheSpecNamesNone(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(false)
		m.node.Cluster.Version, m.node.Unversioned = "1.36.8", true
		if err := m.stuck("installs the cluster's version"); fault.Failed(err) || state.ClusterVersion(m) != "1.34.3" || m.called("kubeadm") > 0 {
			w.t.Errorf("got %v, and noted %q", err, state.ClusterVersion(m))
		}
	})
}

func TestWaitingWorkerMakesANewRequestBeforeItsProofExpires(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(false)
		w.approving = false
		for began := time.Now(); time.Since(began) < 14*time.Minute; time.Sleep(2 * time.Minute) {
			if err := m.attempt(); err == nil || fault.Failed(err) {
				w.t.Fatalf("got %v", err)
			}
		}
		requests := must(w.kube.CertificatesV1().CertificateSigningRequests().List(w.t.Context(), metav1.ListOptions{})).Items
		stale := func(r certificatesv1.CertificateSigningRequest) bool { return sts.Stale(r.Annotations[kube.JoinProof]) }
		if len(requests) != 2 || stale(requests[0]) == stale(requests[1]) {
			w.t.Errorf("want a stale request and a fresh one, got %v", requests)
		}
		w.approving = true
		m.converge().requireMember()
	})
}

func TestOnlyANewClusterRequiresJoinProofs(t *testing.T) {
	for name, seededBefore := range map[string]bool{"new": false, "restored": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				if seededBefore {
					info := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "cluster-info"}}
					must(w.kube.CoreV1().ConfigMaps(metav1.NamespacePublic).Create(w.t.Context(), info, metav1.CreateOptions{}))
				}
				w.launch(true).converge()
				if _, err := w.kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(w.t.Context(), kube.RequireJoinProof, metav1.GetOptions{}); (err != nil) != seededBefore {
					w.t.Errorf("getting the ConfigMap gave %v", err)
				}
			})
		})
	}
}

func TestKubeadmsErrorsAreShortAndHoldNoSecret(t *testing.T) {
	for printed, want := range map[string]string{
		"bad token " + token + " or key " + certificateKey: "bad token abcdef.(secret) or key (secret)",
		"noise\n\t[ERROR NumCPU]: too few\nnoise":          "kubeadm's preflight checks fail: [NumCPU]: too few",
	} {
		t.Run(want, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(true)
				m.spoil = func(pkitest.Files) error { return errors.New(printed) }
				if err := m.stuck(want); fault.Failed(err) != strings.Contains(want, "preflight") || m.Exists(kubeadmConfig) {
					w.t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestWorkerFollowsOnlyItsOwnClusterToANewAddress(t *testing.T) {
	inWorld(t, func(w *world) {
		m, own := w.withCluster().launch(false).converge(), w.published
		server := func() string { return must(kubelet.ReadCredentials(m.converge())).Server }
		w.endpoint, w.ssmDown = "10.0.0.9:6443", true
		if got := server(); got != "https://api.test:6443" {
			w.t.Errorf("with SSM down, it moved to %s", got)
		}
		w.ssmDown, w.published = false, "sha256:another"
		if got := server(); got != "https://api.test:6443" {
			w.t.Errorf("it moved to another cluster at %s", got)
		}
		w.published = own
		if got := server(); got != "https://10.0.0.9:6443" {
			w.t.Errorf("it stayed at %s", got)
		}
	})
}

func TestWorkerOutlivesAPowerCutAfterItsKubeletMadeCertificates(t *testing.T) {
	inWorld(t, func(w *world) {
		m, dir := w.withCluster().launch(false).converge(), path.Dir(kubelet.ClientCert)
		before := must(m.ReadFile(kubelet.ClientCert))
		for _, name := range []string{"kubelet-client-2099-01-01-00-00-00.pem", "kubelet.crt", "kubelet.key"} {
			m.Put(path.Join(dir, name), "")
		}
		if err := m.Symlink("kubelet-client-2099-01-01-00-00-00.pem", kubelet.ClientCert); err != nil {
			w.t.Fatal(err)
		}
		m.approving = false
		if after := must(m.converge().ReadFile(kubelet.ClientCert)); string(after) != string(before) || m.Exists(path.Join(dir, "kubelet.crt")) {
			w.t.Errorf("it has %d bytes of a client certificate, after %q", len(after), m.calls)
		}
	})
}

// builtByHand returns a control plane as plain kubeadm leaves it, with a Node named old-name.
func builtByHand(w *world) *machine {
	m, files := w.launch(true), pkitest.New(w.t)
	m.put(controlPlaneFiles(files, w.endpoint))
	pair := must(must(pki.LoadAuthority(m, pki.ClusterCA)).Client(kubelet.UserPrefix+"old-name", nil, time.Hour))
	if err := errors.Join(kubelet.Install(m.Machine, "https://"+w.endpoint, pair), m.Machine.Remove(kubelet.DropIn)); err != nil {
		w.t.Fatal(err)
	}
	w.addNode("old-name", "")
	return m
}

func TestAdoptionWritesOnlyTheJoinState(t *testing.T) {
	inWorld(t, func(w *world) {
		m := builtByHand(w)
		before := m.files()
		if err := m.stuck("adopt: true"); !fault.Failed(err) || !state.Adopted(m) {
			w.t.Errorf("got %v", err)
		}
		m.node.Adopt = true
		after := m.converge().files()
		delete(after, state.JoinPath)
		if !maps.Equal(before, after) || strings.Join(m.calls, " ") != "commit register" || w.published != must(pki.CAHash(m)) || !state.Adopted(m) {
			w.t.Errorf("files changed, or the calls were %q", m.calls)
		}
		if _, err := m.node.Reset(w.t.Context(), m.Machine, false); !fault.Failed(err) {
			w.t.Errorf("reset: got %v", err)
		}
	})
}

func TestNodeOfAnotherClusterIsNotAdopted(t *testing.T) {
	inWorld(t, func(w *world) {
		m := builtByHand(w.withCluster())
		m.node.Adopt = true
		_ = m.stuck("in another cluster")
	})
}

// register is one round of the engine, and returns the Node.
func (m *machine) register(r *Registration) (*corev1.Node, error) {
	r.Client, r.ProviderID, r.ControlPlane = m.kube.Client, m.node.ProviderID, m.node.ControlPlane
	r.WhyNoAPI = m.node.WhyNoAPI
	finding, err := r.Check(m.t.Context(), m)
	if err == nil && len(finding.Changes) > 0 {
		err = finding.Apply.Run(m.t.Context(), m.Machine)
	}
	if err != nil {
		return nil, err
	}
	return r.Node(m.t.Context(), m)
}

func TestAdoptedNodeGetsItsProviderIDAndNothingElse(t *testing.T) {
	inWorld(t, func(w *world) {
		node, err := builtByHand(w).register(&Registration{})
		if err != nil || node.Name != "old-name" || node.Spec.ProviderID != "aws:///z/i-me" || len(node.Labels) > 0 {
			w.t.Errorf("got %+v, %v", node, err)
		}
	})
}

func TestControlPlaneIsLabelledAndItsProviderIDReadBack(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.launch(true).converge()
		if _, ok := must(m.register(&Registration{})).Labels[kubeadm.ControlPlaneRole]; !ok {
			w.t.Error("the role label is missing")
		}
		m.node.ProviderID += "0"
		if _, err := m.register(&Registration{}); !fault.Failed(err) {
			w.t.Errorf("a provider ID that is cut short gave %v", err)
		}
	})
}

func TestNodeThatARestoreLostIsRegisteredAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		m, registration := w.withCluster().launch(false).converge(), &Registration{}
		if err := w.kube.CoreV1().Nodes().Delete(w.t.Context(), "me", metav1.DeleteOptions{}); err != nil {
			w.t.Fatal(err)
		}
		if _, err := m.register(registration); err == nil {
			w.t.Error("the kubelet was given no time")
		}
		time.Sleep(2 * registerLimit)
		if _, err := m.register(registration); err != nil {
			w.t.Error(err)
		}
	})
}

func TestStartupTaintsAreForgottenOnlyOnceTheNodeExists(t *testing.T) {
	inWorld(t, func(w *world) {
		m, registration := w.withCluster().launch(false).converge(), &Registration{}
		m.Put(kubelet.StartupTaintsFile, "")
		if err := w.kube.CoreV1().Nodes().Delete(w.t.Context(), "me", metav1.DeleteOptions{}); err != nil {
			w.t.Fatal(err)
		}
		_, _ = m.register(registration)
		time.Sleep(2 * registerLimit)
		if _, err := m.register(registration); err != nil || !m.Exists(kubelet.StartupTaintsFile) {
			w.t.Fatalf("the kubelet was restarted without them to make its first Node: %v", err)
		}
		if _, err := m.register(registration); err != nil || m.Exists(kubelet.StartupTaintsFile) {
			w.t.Errorf("they are still in the kubelet's settings: %v", err)
		}
	})
}
