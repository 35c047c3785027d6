package csrapprover

import (
	"crypto"
	"crypto/x509/pkix"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	fakecorev1 "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	certutil "k8s.io/client-go/util/cert"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/cluster/instances/instancestest"
	"github.com/nodeboot/nodeboot/internal/cluster/jointoken"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// scene starts as an honest worker, i-1, that asks for its first certificate.
type scene struct {
	t     *testing.T
	files pkitest.Files
	cloud *instancestest.EC2
	node  *corev1.Node
	// account has STS, and signer is the ARN that signs the proof, or empty for none.
	account *awstest.AWS
	signer  string
	// spec is all but the cluster's name. An older cluster was founded by an agent without proofs.
	spec  string
	older bool

	csr     certificatesv1.CertificateSigningRequest
	key     crypto.PrivateKey
	subject pkix.Name
	names   []string
	ips     []net.IP
}

func newScene(t *testing.T) *scene {
	s := &scene{
		t: t, files: pkitest.New(t), account: awstest.New(), signer: awstest.IdentityRole("i-1"),
		cloud:   &instancestest.EC2{Instances: []ec2.Instance{instancestest.Instance(1, "worker"), instancestest.Instance(2, "control-plane")}},
		subject: pkix.Name{CommonName: "system:node:node-1", Organization: []string{nodesGroup}},
	}
	s.csr.ObjectMeta = metav1.ObjectMeta{Name: "csr", UID: "1", CreationTimestamp: metav1.Now(), Annotations: map[string]string{}}
	s.csr.Spec = certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName, Username: "system:bootstrap:abcdef",
		Groups: []string{jointoken.Group}, Usages: []certificatesv1.KeyUsage{"digital signature", "client auth"},
	}
	_, s.key = s.expired(s.files, "anyone")
	return s
}

func (s *scene) expired(files pkitest.Files, user string) (string, crypto.PrivateKey) {
	ca, err := pki.LoadAuthority(files, pki.ClusterCA)
	s.must(err)
	pair, err := ca.Client(user, []string{nodesGroup}, -time.Minute)
	s.must(err)
	parsed, err := pair.TLS()
	s.must(err)
	return string(pair.Cert), parsed.PrivateKey
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) registered() *scene {
	s.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}, Spec: corev1.NodeSpec{ProviderID: "aws:///eu-west-1a/i-1"}}
	return s
}

func (s *scene) serving() *scene {
	s.csr.Spec.SignerName, s.csr.Spec.Usages[1] = certificatesv1.KubeletServingSignerName, "server auth"
	s.csr.Spec.Username, s.csr.Spec.Groups = s.subject.CommonName, []string{nodesGroup}
	s.signer, s.names, s.ips = "", []string{"node-1"}, []net.IP{net.ParseIP("10.0.0.1")}
	return s.registered()
}

func (s *scene) returning(issuer pkitest.Files, user string) *scene {
	var previous string
	previous, s.key = s.expired(issuer, user)
	s.csr.Annotations = map[string]string{kube.PreviousCertificate: previous}
	return s.registered()
}

func (s *scene) approver() *Approver {
	var err error
	s.csr.Spec.Request, err = certutil.MakeCSR(s.key, &s.subject, s.names, s.ips)
	s.must(err)
	if s.signer != "" {
		s.csr.Annotations[kube.JoinProof], err = s.account.STS(s.signer).Prove(s.t.Context(), s.csr.Spec.Request)
		s.must(err)
	}
	cluster, err := spec.Parse("spec", []byte("name: shop\n"+s.spec))
	s.must(err)
	objects := []runtime.Object{&s.csr}
	if !s.older {
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: kube.RequireJoinProof}})
	}
	if s.node != nil {
		objects = append(objects, s.node)
	}
	return New(kubetest.New(s.t, objects...).Client, instances.New(s.cloud, cluster), s.account.STS("").Verify, s.files, cluster)
}

// verdict runs the approver once, and returns the request's condition, or else the warning.
func (s *scene) verdict(a *Approver) string {
	finding, err := a.Check(s.t.Context(), nil)
	s.must(err)
	s.must(enginetest.Apply(s.t, nil, finding, nil))
	csr, err := a.kube.CertificatesV1().CertificateSigningRequests().Get(s.t.Context(), "csr", metav1.GetOptions{})
	s.must(err)
	if len(csr.Status.Conditions) > 0 {
		return string(csr.Status.Conditions[0].Type)
	}
	return "pending: " + finding.Warning
}

func TestARefusalThatStandsCostsNoReadOfItsNode(t *testing.T) {
	s := newScene(t).registered()
	a := s.approver()
	reads := 0
	a.kube.CoreV1().(*fakecorev1.FakeCoreV1).PrependReactor("get", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		reads++
		return false, nil, nil
	})
	for range 3 {
		if got := s.verdict(a); !strings.Contains(got, "registered already") {
			t.Fatal(got)
		}
	}
	if reads != 1 {
		t.Errorf("the Node was read %d times", reads)
	}
	s.must(a.kube.CoreV1().Nodes().Delete(t.Context(), "node-1", metav1.DeleteOptions{}))
	if got := s.verdict(a); got != "Approved" || reads != 2 {
		t.Errorf("without the Node: %s, after %d reads", got, reads)
	}
}

func TestOnlyWhatEC2BearsOutIsApproved(t *testing.T) {
	const self = "system:node:node-1"
	for _, test := range []struct {
		name, want string
		stage      func(*scene)
	}{
		{"a new worker", "Approved", func(*scene) {}},
		{"a control plane's name", "not a worker", func(s *scene) {
			s.subject.CommonName, s.signer = "system:node:node-2", awstest.IdentityRole("i-2")
		}},
		{"an unknown name", "lists no instance", func(s *scene) { s.subject.CommonName = "system:node:node-9" }},
		{"a registered name", "registered already", func(s *scene) { s.registered() }},
		{"a stopped instance", "is stopped", func(s *scene) { s.cloud.Instances[0].State = "stopped" }},
		{"an instance with no profile", "not a worker", func(s *scene) { delete(s.cloud.Instances[0].Tags, ec2.ProfileTag) }},
		{"a name shared with a stopped control plane", "not a worker", func(s *scene) {
			s.cloud.Instances[1].PrivateDNS, s.cloud.Instances[1].State = "node-1", "stopped"
		}},
		{"a request without a proof that lay in wait", "Denied", func(s *scene) {
			s.older, s.signer, s.csr.CreationTimestamp.Time = true, "", time.Now().Add(-time.Hour)
		}},
		{"an extra group", "not a node's", func(s *scene) { s.subject.Organization = []string{nodesGroup, "system:masters"} }},
		{"a client certificate with addresses", "has names", func(s *scene) { s.names = []string{"kubernetes"} }},
		{"an extra usage", "usage", func(s *scene) { s.csr.Spec.Usages = append(s.csr.Spec.Usages, "server auth") }},

		{"its own address", "Approved", func(s *scene) { s.serving() }},
		{"another's address", "10.0.0.2 is not an address of i-1", func(s *scene) { s.serving().ips[0] = net.ParseIP("10.0.0.2") }},
		{"another's host name", "is not a name of i-1", func(s *scene) { s.serving().names[0] = "kubernetes.default" }},
		{"a serving request by another node", "not the node", func(s *scene) { s.serving().csr.Spec.Username = "system:node:node-2" }},
		{"a Node that claims another instance", "belongs to", func(s *scene) { s.serving().node.Spec.ProviderID = "aws:///eu-west-1a/i-2" }},

		{"a return with the old key", "Approved", func(s *scene) { s.returning(s.files, self) }},
		{"a return without it", "not signed by a key", func(s *scene) { key := s.key; s.returning(s.files, self).key = key }},
		{"a return with another node's key", "not signed by a key", func(s *scene) { s.returning(s.files, "system:node:node-3") }},
		{"a return from another CA", "not signed by a key", func(s *scene) { s.returning(pkitest.New(s.t), self) }},
		{"a return by the name's last holder", "older than the Node", func(s *scene) { s.returning(s.files, self).node.CreationTimestamp = metav1.Now() }},
		{"a return of a Node that never left", "is Ready", func(s *scene) {
			s.returning(s.files, self).node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newScene(t)
			test.stage(s)
			if got := s.verdict(s.approver()); !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestRequestWaitsForEC2AndIsAskedAboutLessAndLess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.older, s.signer = true, "" // a proof would expire
		a, instances := s.approver(), s.cloud.Instances
		s.cloud.Instances, s.cloud.Err = nil, errors.New("throttled")
		if finding, err := a.Check(t.Context(), nil); err == nil || len(finding.Changes) > 0 {
			t.Fatalf("with EC2 down: %v, %v", finding.Changes, err)
		}
		s.cloud.Err = nil
		for range 1200 {
			time.Sleep(3 * time.Second)
			s.verdict(a)
		}
		if s.cloud.Calls > 70 {
			t.Errorf("%d calls in an hour", s.cloud.Calls)
		}
		s.cloud.Instances = instances
		time.Sleep(3 * time.Minute)
		if got := s.verdict(a); got != "Approved" {
			t.Errorf("once EC2 lists it: %s", got)
		}
	})
}
