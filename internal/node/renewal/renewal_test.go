package renewal

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const day = 24 * time.Hour

var other = kube.Turn{Node: "other", Purpose: kube.ForRenewal}

type scene struct {
	*ControlPlane
	t       *testing.T
	host    *hosttest.Host
	ca      *pki.Authority
	stopped []string
	stopErr error
}

// newScene returns a control plane whose admin.conf was issued for a year, and has some time left.
func newScene(t *testing.T, left time.Duration) *scene {
	s := &scene{t: t, host: hosttest.New(t)}
	for name, data := range pkitest.New(t) {
		// Not Put: syncing two dozen files for each case takes seconds.
		s.must(errors.Join(os.MkdirAll(path.Dir(s.host.Path(name)), 0o755), os.WriteFile(s.host.Path(name), data, 0o600)))
	}
	var err error
	s.ca, err = pki.LoadAuthority(s.host, pki.ClusterCA)
	s.must(err)
	pair, err := s.ca.Client("kubernetes-admin", []string{"kubeadm:cluster-admins"}, left)
	s.must(err)
	pair.Cert = s.issuedFor(365*day, pair)
	file, err := kubelet.Kubeconfig(kubeadm.AdminConf, "https://10.0.0.1:6443", s.ca.PEM, api.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key})
	s.must(errors.Join(err, s.host.Write(file)))
	s.ControlPlane = &ControlPlane{
		Name: "cp", Validity: 365 * day, Margin: 120 * day,
		Kube: kubetest.New(t).Client, Runtime: s, EtcdHealthy: func(context.Context) error { return nil },
	}
	return s
}

// issuedFor returns the pair's certificate with the same expiry, and an earlier start.
func (s *scene) issuedFor(lifetime time.Duration, pair pki.Pair) []byte {
	ca, err := tls.LoadX509KeyPair(s.host.Path(pki.CACert), s.host.Path(pki.Dir+"/ca.key"))
	s.must(err)
	parsed, err := pair.TLS()
	s.must(err)
	parsed.Leaf.NotBefore = parsed.Leaf.NotAfter.Add(-lifetime)
	der, err := x509.CreateCertificate(rand.Reader, parsed.Leaf, ca.Leaf, parsed.Leaf.PublicKey, ca.PrivateKey)
	s.must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) Containers(context.Context) ([]containerd.Container, error) {
	all := []containerd.Container{{ID: "a user's scheduler", Name: "kube-scheduler", Pod: "kube-scheduler-0", Namespace: "kube-system", Running: true}}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		c := containerd.Container{ID: name, Name: name, Pod: name + "-cp", Namespace: "kube-system", Running: true}
		if slices.Contains(s.stopped, name) {
			c.Created = time.Now().Add(time.Minute)
		}
		all = append(all, c)
	}
	return all, nil
}

func (s *scene) Stop(_ context.Context, id string, _ time.Duration) error {
	if s.stopErr != nil && len(s.stopped) > 0 {
		return s.stopErr
	}
	s.stopped = append(s.stopped, id)
	return nil
}

func (s *scene) due() string {
	finding, err := s.Check(s.t.Context(), s.host.View())
	s.must(err)
	var due []string
	for _, change := range finding.Changes {
		due = append(due, strings.Fields(change.Summary)[0])
	}
	return strings.Join(due, " ")
}

func TestRenewalKeepsNamesKeysAndModesAndRestartsEachPodOnce(t *testing.T) {
	s := newScene(t, 100*day)
	if got := s.due(); got != "renew restart" {
		t.Fatalf("due: %q", got)
	}
	s.stopErr = errors.New("cut off")
	if err := s.apply(t.Context(), s.host.Machine); !errors.Is(err, s.stopErr) || s.due() != "restart" {
		t.Fatalf("cut off while restarting: %v, and due: %q", err, s.due())
	}
	if holder, _ := s.Kube.TakeTurn(t.Context(), other, time.Hour); holder != s.turn() {
		t.Errorf("%s got a turn in mid-restart", holder)
	}
	s.stopErr = nil
	s.must(s.apply(t.Context(), s.host.Machine))
	if s.due() != "" || !slices.Equal(s.stopped, []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}) {
		t.Errorf("due: %q; stopped: %v", s.due(), s.stopped)
	}
	if holder, _ := s.Kube.TakeTurn(t.Context(), other, time.Hour); holder != other {
		t.Errorf("%s kept its turn", holder)
	}

	s.must(pki.Verify(s.host))
	access, err := kube.ReadAccess(s.host, kubeadm.AdminConf)
	s.must(err)
	admin, err := pki.Pair{Cert: access.Certificate, Key: access.Key}.TLS()
	s.must(err)
	server, err := pki.ReadCert(s.host, pki.Dir+"/apiserver.crt")
	s.must(err)
	info, err := s.host.Stat(kubeadm.AdminConf)
	s.must(err)
	if got, want := fmt.Sprint(admin.Leaf.Subject, server.IPAddresses, info.Mode()), "CN=kubernetes-admin,O=kubeadm:cluster-admins [127.0.0.1] -rw-------"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRenewalWaitsForASafeMomentWhileItCan(t *testing.T) {
	degraded := func(s *scene) { s.EtcdHealthy = func(context.Context) error { return errors.New("a member is down") } }
	raised := func(s *scene) { s.Validity, s.Margin = 30*365*day, 10*365*day }
	unreachable := func(s *scene) {
		cluster := kubetest.New(s.t)
		cluster.Typed.PrependReactor("*", "leases", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("down") })
		s.Kube = cluster.Client
	}
	rollout := func(node string) func(*scene) {
		return func(s *scene) {
			_, err := s.Kube.TakeTurn(s.t.Context(), kube.Turn{Node: node, Purpose: kube.ForRollout}, 0)
			s.must(err)
		}
	}
	taken := func(s *scene) {
		_, err := s.Kube.TakeTurn(s.t.Context(), other, time.Hour)
		s.must(err)
	}
	for _, test := range []struct {
		name   string
		left   time.Duration
		stage  func(*scene)
		renews bool
	}{
		{"not due", 200 * day, func(*scene) {}, false},
		{"another's turn", 100 * day, taken, false},
		{"a member is down", 100 * day, degraded, false},
		{"a member is down, and time is short", 10 * day, degraded, true},
		{"a member is down, and the validity was raised", 300 * day, func(s *scene) { degraded(s); raised(s) }, false},
		{"the Lease can't be read, and the validity was raised", 300 * day, func(s *scene) { unreachable(s); raised(s) }, false},
		{"the validity was raised", 300 * day, raised, true},
		{"the Lease can't be read, and time is short", 10 * day, unreachable, true},
		{"another's turn, and time is short", 10 * day, taken, false},
		{"its own turn in a rollout", 100 * day, rollout("cp"), false},
		{"a rollout's turn, and time is short", 20 * day, rollout("other"), false},
		{"a rollout's turn that is stuck", 10 * day, rollout("other"), true},
		{"stopped past its expiry", -time.Minute, func(s *scene) { degraded(s); taken(s) }, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newScene(t, test.left)
			test.stage(s)
			before := s.host.Get(kubeadm.AdminConf)
			err := s.apply(t.Context(), s.host.Machine)
			if renewed := s.host.Get(kubeadm.AdminConf) != before; renewed != test.renews || len(s.stopped) > 0 != test.renews || fault.Failed(err) {
				t.Errorf("renewed: %t; stopped: %v; error: %v", renewed, s.stopped, err)
			}
			if slices.Contains(s.stopped, "etcd") {
				t.Error("it restarted etcd")
			}
		})
	}
}

func TestFirstExpiryIsAGauge(t *testing.T) {
	s := newScene(t, 3*day)
	finding, err := s.Check(t.Context(), s.host.View())
	s.must(err)
	if left := time.Until(time.Unix(int64(finding.Gauges["certificate_expiry_timestamp_seconds"]), 0)); left.Round(time.Hour) != 3*day {
		t.Errorf("%v leaves %s", finding.Gauges, left)
	}
}

func TestExternalCAChangesNothingAndSaysSo(t *testing.T) {
	s := newScene(t, day)
	s.must(s.host.Remove(pki.Dir + "/ca.key"))
	before := s.host.Get(pki.Dir + "/etcd/peer.crt")
	if err := s.apply(t.Context(), s.host.Machine); !fault.Failed(err) || s.host.Get(pki.Dir+"/etcd/peer.crt") != before || len(s.stopped) > 0 {
		t.Errorf("got %v, and stopped %v", err, s.stopped)
	}
}

func TestExternalEtcdKeepsNoOtherCertificateFromItsRenewal(t *testing.T) {
	s := newScene(t, day)
	s.must(s.host.Remove(pki.Dir + "/etcd/ca.key"))
	admin, client := s.host.Get(kubeadm.AdminConf), s.host.Get(pki.Dir+"/apiserver-etcd-client.crt")
	s.Margin = 2 * day
	s.must(s.apply(t.Context(), s.host.Machine))
	if s.host.Get(kubeadm.AdminConf) == admin || s.host.Get(pki.Dir+"/apiserver-etcd-client.crt") != client || s.due() != "" {
		t.Errorf("due: %q; stopped: %v", s.due(), s.stopped)
	}
}

func TestAdoptedControlPlaneSignsForAKubeletWhoseCertificateHasExpired(t *testing.T) {
	const server = "https://api.test:6443"
	s := newScene(t, 300*day)
	pair, err := s.ca.Client(kubelet.UserPrefix+"named-by-hand", []string{kubelet.Group}, -time.Minute)
	s.must(errors.Join(err, kubelet.Install(s.host.Machine, server, pair)))
	s.must(enginetest.Fix(t, s.host.Machine, s.CheckAdopted))
	got, err := kubelet.ReadCredentials(s.host)
	if err != nil || got.NodeName != "named-by-hand" || got.Server != server || time.Until(got.NotAfter) < day || len(s.stopped) > 0 {
		t.Errorf("got %+v, %v, and stopped %v", got, err, s.stopped)
	}
}

func TestWorkerPastItsExpiryAsksOnceWithItsOldKey(t *testing.T) {
	s := newScene(t, day)
	old, err := s.ca.Client("system:node:a", []string{"system:nodes"}, -time.Minute)
	s.must(errors.Join(err, kubelet.Install(s.host.Machine, "https://10.0.0.1:6443", old)))
	w := &Worker{
		JoinData: func(context.Context) (rendezvous.JoinData, error) {
			return rendezvous.JoinData{Endpoint: "10.0.0.1:6443"}, nil
		},
		Prove:   awstest.New().STS("").Prove,
		Connect: func(kube.Access) *kube.Client { return s.Kube },
	}
	for range 2 {
		if err := w.apply(t.Context(), s.host.Machine); err == nil || fault.Failed(err) {
			t.Fatalf("before approval: %v", err)
		}
	}
	requests := s.Kube.CertificatesV1().CertificateSigningRequests()
	list, err := requests.List(t.Context(), metav1.ListOptions{})
	if err != nil || len(list.Items) != 1 || list.Items[0].Annotations[kube.PreviousCertificate] != string(old.Cert) {
		t.Fatalf("requests: %v, %v", list, err)
	}
	if sts.Stale(list.Items[0].Annotations[kube.JoinProof]) {
		t.Errorf("the request has no proof: %v", list.Items[0].Annotations)
	}

	parsed, err := old.TLS()
	s.must(err)
	issued, err := s.ca.Reissue(parsed.Leaf, day)
	s.must(err)
	list.Items[0].Status = certificatesv1.CertificateSigningRequestStatus{Certificate: issued}
	_, err = requests.UpdateStatus(t.Context(), &list.Items[0], metav1.UpdateOptions{})
	s.must(errors.Join(err, w.apply(t.Context(), s.host.Machine)))
	if finding, err := w.Check(s.t.Context(), s.host.View()); err != nil || len(finding.Changes) > 0 || !slices.Contains(s.host.Calls(), "restart kubelet.service") {
		t.Errorf("afterwards: %v, %v", finding.Changes, err)
	}
}

func TestWorkerPastItsExpiryAsksAgainBeforeItsProofExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, day)
		old, err := s.ca.Client("system:node:a", []string{"system:nodes"}, -time.Minute)
		s.must(err)
		expired, err := old.TLS()
		s.must(err)
		w := &Worker{Prove: awstest.New().STS("").Prove}
		for range 14 {
			if _, err := w.obtain(t.Context(), s.Kube, expired); err == nil || fault.Failed(err) {
				t.Fatalf("before approval: %v", err)
			}
			time.Sleep(time.Minute)
		}
		if list, err := s.Kube.CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 2 {
			t.Errorf("requests: %v, %v", list, err)
		}
	})
}
