package join

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	token          = "abcdef.0123456789secret"
	certificateKey = "feedfacefeedface"
	kubeletConfig  = "clusterDNS: [10.96.0.10]\nstaticPodPath: /etc/kubernetes/manifests\n"
)

// world is all that lies outside one machine: SSM, etcd and the API server. Its machine, which
// reaches it as its Rendezvous, Network and Etcd, is in machine_test.go.
type world struct {
	t    *testing.T
	kube *kubetest.Cluster
	// pki is that of the cluster that exists, if one does, and published its CA hash.
	pki          pkitest.Files
	published    string
	endpoint     string
	members      etcd.Members
	lastID       uint64
	databaseSize int64
	// census is what EC2 says of any instances that it is asked about.
	census ec2.Census
	// staleReads makes the election say "found" whatever has been published.
	staleReads bool
	// endpointDown, ssmDown and approving stand for the load balancer, SSM and the steward.
	endpointDown, ssmDown, approving bool
	noQuorum                         bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func address(last byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, last}) }

// newWorld has no cluster yet.
func newWorld(t *testing.T) *world {
	configMap := func(name, key, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "kube-system"}, Data: map[string]string{key: value}}
	}
	w := &world{t: t, endpoint: "api.test:6443", approving: true, kube: kubetest.New(t,
		configMap("kubelet-config", "kubelet", kubeletConfig),
		configMap("kubeadm-config", "ClusterConfiguration",
			"{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.34.3, controlPlaneEndpoint: 'api.test:6443', "+
				"networking: {podSubnet: 192.168.0.0/16}}"),
	)}
	w.kube.Serve(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, true)
	for _, kind := range []string{"Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"} {
		w.kube.Serve(schema.GroupVersionKind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: kind}, !strings.HasPrefix(kind, "Cluster"))
	}
	return w
}

// withCluster gives the world a cluster that another instance has founded.
func (w *world) withCluster() *world {
	w.pki = pkitest.New(w.t)
	w.published = must(pki.CAHash(w.pki))
	w.addMember(address(1), "founder", false)
	return w
}

func (w *world) addMember(at netip.Addr, name string, learner bool) {
	w.lastID++
	w.members = append(w.members, etcd.Member{ID: w.lastID, Name: name, PeerURL: etcd.PeerURL(at), Learner: learner})
}

func (w *world) addNode(name, providerID string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	_, _ = w.kube.CoreV1().Nodes().Create(w.t.Context(), node, metav1.CreateOptions{})
}

func (w *world) hasNode(name string) bool {
	_, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), name, metav1.GetOptions{})
	return err == nil
}

func (m *machine) ssm(name string, effect func()) error {
	if m.ssmDown {
		return errors.New("SSM is down")
	}
	return m.call(name, effect)
}

func (m *machine) Decide(context.Context) (found bool, err error) {
	err = m.ssm("decide", func() { found = m.published == "" || m.staleReads })
	return found, err
}

func (m *machine) Commit(_ context.Context, caHash string) (string, error) {
	err := m.ssm("commit", func() {
		if err := pki.VerifyShared(m); err != nil {
			m.t.Errorf("a damaged PKI was published: %v", err)
		}
		if m.published == "" {
			m.published = caHash
		}
	})
	return m.published, err
}

func (m *machine) Publish(ctx context.Context, caHash string) (string, error) {
	return m.Commit(ctx, caHash)
}

func (m *machine) CAHash(context.Context) (string, error) { return m.published, nil }
func (m *machine) Register(context.Context) error         { return m.ssm("register", func() {}) }

func (m *machine) Peers(context.Context) ([]netip.Addr, error) {
	return []netip.Addr{address(1)}, nil
}

func (m *machine) JoinData(context.Context) (kubeadm.Join, error) {
	join := kubeadm.Join{Endpoint: m.endpoint, CAHash: m.published, Token: token}
	if m.node.ControlPlane {
		join.CertificateKey = certificateKey
	}
	if m.ssmDown || m.published == "" {
		return join, errors.New("no join data")
	}
	return join, nil
}

func (m *machine) ClusterInfo(context.Context, string) (map[string]string, error) {
	if m.endpointDown {
		return nil, errors.New("timed out")
	}
	config := clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{"": {CertificateAuthorityData: m.pki[pki.CACert]}}}
	return map[string]string{"kubeconfig": string(must(clientcmd.Write(config))), "jws-kubeconfig-abcdef": "signed"}, nil
}

func (m *machine) Kube(v host.View, kubeconfig, server string) *kube.Client {
	all := m.kube.Client
	return &kube.Client{Interface: all.Interface, Dynamic: all.Dynamic, Raw: func(ctx context.Context, path string) ([]byte, error) {
		if server == "" {
			server = must(kube.ReadAccess(v, kubeconfig)).Server
		}
		member, joining := m.members.At(m.node.Address)
		switch local := server == LocalServer(m.node.Address); {
		case local && (!m.etcdRuns || joining && member.Learner), !local && (m.endpointDown || server != "https://"+m.endpoint):
			return nil, errors.New("connection refused")
		case path == "/version":
			return nil, nil
		}
		return all.Raw(ctx, path)
	}}
}

// sign stands for the steward, which approves no name that has a Node, and for the signer.
func (m *machine) sign(action clienttesting.Action) (bool, runtime.Object, error) {
	stored := must(m.kube.Typed.Tracker().Get(action.GetResource(), "", action.(clienttesting.GetAction).GetName()))
	request := stored.(*certificatesv1.CertificateSigningRequest)
	if !m.approving || m.registeredOnce {
		return true, request, nil
	}
	request.Status.Certificate = certify(m.pki, must(m.ReadFile(requestKey)), m.node.Name)
	return true, request, m.call("sign", func() {})
}

func (m *machine) Etcd(v host.View, at ...netip.Addr) (Etcd, error) {
	if _, err := pki.LoadAuthority(v, pki.EtcdCA); err != nil {
		return nil, err
	}
	m.asksOnlyItself = slices.Equal(at, []netip.Addr{m.node.Address})
	return m, nil
}

func (m *machine) Members(context.Context) (etcd.Members, error) {
	if own, ok := m.members.At(m.node.Address); m.noQuorum || m.asksOnlyItself && !m.etcdRuns || ok && !own.Learner && len(m.members.Voters()) == 2 && !m.etcdRuns {
		return nil, etcd.ErrNoQuorum
	}
	return slices.Clone(m.members), nil
}

func (m *machine) DatabaseSize(context.Context) (int64, error) { return m.databaseSize, nil }

func (m *machine) AddLearner(_ context.Context, at netip.Addr) (etcd.Members, error) {
	_, taken := m.members.At(at)
	if _, busy := m.members.Learner(); busy || taken {
		m.t.Errorf("a learner was added to %v", m.members)
	}
	err := m.call("add learner", func() { m.addMember(at, "", true) })
	return slices.Clone(m.members), err
}

func (m *machine) Promote(_ context.Context, id uint64) error {
	i := slices.IndexFunc(m.members, func(member etcd.Member) bool { return member.ID == id })
	if !m.etcdRuns {
		return fault.Wait("the learner has not caught up")
	}
	return m.call("promote", func() { m.members[i].Learner = false })
}

func (m *machine) Remove(_ context.Context, id uint64) error {
	i := slices.IndexFunc(m.members, func(member etcd.Member) bool { return member.ID == id })
	if err := m.members.CanLose(m.members[i], func(etcd.Member) bool { return true }); err != nil {
		return err
	}
	return m.call("remove member", func() { m.members = slices.Delete(m.members, i, i+1) })
}

// sharedOf returns the files that control planes share.
func sharedOf(files pkitest.Files) pkitest.Files {
	shared := maps.Clone(files)
	maps.DeleteFunc(shared, func(name string, _ []byte) bool {
		return !slices.Contains(pki.SharedFiles(), strings.TrimPrefix(name, pki.Dir+"/"))
	})
	return shared
}

// backoff stands for the engine's pause between attempts. Tests run in a bubble, so it is free.
const backoff = 10 * time.Second
