package join

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// discovered is a cluster that answers with the published CA, and that this node may join.
type discovered struct {
	kubeadm.Join
	ca []byte
	// client holds the join token.
	client *kube.Client
	// clusterConfig and kubeletConfig are the cluster's own, which may be newer than the spec.
	clusterConfig, kubeletConfig string
	// registered says that the cluster has this instance's Node already.
	registered bool
}

// secrets lists what must not show in an error. The token's first half is only its name.
func (c discovered) secrets() []string {
	_, secret, _ := strings.Cut(c.Token, ".")
	return []string{secret, c.CertificateKey}
}

// discover reads the join data afresh, and makes the checks that kubeadm would make slowly or not
// at all. The caller removes temporaryConf.
func (n *Joiner) discover(ctx context.Context, m *host.Machine) (c discovered, err error) {
	if c.Join, err = n.Rendezvous.JoinData(ctx); err != nil {
		return c, err
	}
	if c.ca, err = n.fetchCA(ctx, c.Join); err != nil {
		return c, err
	}
	if err := writeTemporaryConf(m, "https://"+c.Endpoint, c.ca, clientcmdapi.AuthInfo{Token: c.Token}); err != nil {
		return c, err
	}
	c.client = n.Network.Kube(m.View(), temporaryConf, "")
	if c.clusterConfig, err = configMapValue(ctx, c.client, "kubeadm-config", "ClusterConfiguration"); err != nil {
		return c, err
	}
	if c.kubeletConfig, err = configMapValue(ctx, c.client, "kubelet-config", "kubelet"); err != nil {
		return c, err
	}
	if err := n.checkFit(ctx, m, c.clusterConfig); err != nil {
		return c, err
	}
	c.registered, err = n.checkName(ctx, c.client)
	return c, err
}

// fetchCA returns the cluster's CA, if the endpoint offers the one that the join data pins.
func (n *Joiner) fetchCA(ctx context.Context, join kubeadm.Join) ([]byte, error) {
	info, err := n.Network.ClusterInfo(ctx, join.Endpoint)
	if err != nil {
		return nil, n.explainSilentEndpoint(ctx, join.Endpoint, err)
	}
	// A client would trust every certificate in the bundle, so only the pinned one is kept.
	ca := pki.OfferedCA(info, join.CAHash)
	if ca == nil {
		return nil, fault.Wait("%s is served by another cluster: its CA is not %s", join.Endpoint, join.CAHash).
			Hint("check kubernetes.endpoint and the load balancer's targets")
	}
	if id, _, _ := strings.Cut(join.Token, "."); info[bootstrapapi.JWSSignatureKeyPrefix+id] == "" {
		return nil, fault.Wait("the cluster does not know the published join token").
			Hint("the steward makes a new one; see agent status on a control plane")
	}
	return certutil.EncodeCertificates(ca)
}

func (n *Joiner) checkFit(ctx context.Context, m *host.Machine, clusterConfig string) error {
	config, err := kubeadm.ParseCluster([]byte(clusterConfig))
	if err != nil {
		return err
	}
	if err := kubeadm.CheckSkew(n.Cluster.Version, config.KubernetesVersion, n.ControlPlane); err != nil {
		return n.skewed(m, config.KubernetesVersion, err)
	}
	// These settings can't change once a node has joined, so a node that joined with the wrong ones
	// would refuse the corrected spec.
	if err := n.Cluster.CheckSame(config); err != nil && !n.Adopt {
		return fault.Fail("%w", err).Hint("a running cluster can't change that: put the old value back in the spec")
	}
	if !n.ControlPlane {
		return nil
	}
	if config.ControlPlaneEndpoint == "" {
		const hint = "this node joins once the rollout has given it to the first control plane; see: agent rollout status CLUSTER"
		return n.unjoinable(ctx, errors.New("the cluster does not have the spec's endpoint yet, so no second control plane can join"), hint, hint)
	}
	if err := kubeadm.CheckLayout(config); err != nil {
		return fault.Fail("the cluster's ClusterConfiguration: %w", err)
	}
	return nil
}

// skewed explains a version that may not join the cluster. If the spec names none, it notes the
// cluster's for the node to install: control planes with an older agent publish no account of it.
func (n *Joiner) skewed(m *host.Machine, cluster string, skew error) error {
	learns := n.Unversioned && revision.Supported(cluster)
	if learns {
		if err := state.NoteClusterVersion(m, revision.Plain(cluster)); err != nil {
			return err
		}
	}
	if learns || n.FollowsCluster {
		return fault.Wait("%w", skew).Hint("this passes as the node installs the cluster's version; during an upgrade, see: agent rollout status CLUSTER")
	}
	return fault.Fail("%w", skew).Hint("launch an image with the cluster's version, or upgrade the control planes first")
}

// checkName refuses a name that another instance's Node holds. kubeadm would take over that Node if
// it were NotReady, and with it a provider ID that can never be changed.
func (n *Joiner) checkName(ctx context.Context, client *kube.Client) (registered bool, err error) {
	node, err := client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("look for the Node %s: %w", n.Name, err)
	case node.Spec.ProviderID == n.ProviderID:
		return true, nil
	}
	return false, n.explainHeldName(ctx, node)
}

func configMapValue(ctx context.Context, client *kube.Client, name, key string) (string, error) {
	configMap, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("read the ConfigMap %s: %w", name, err)
	}
	if configMap.Data[key] == "" {
		return "", fmt.Errorf("the ConfigMap %s has no %s", name, key)
	}
	return configMap.Data[key], nil
}

func writeTemporaryConf(m *host.Machine, server string, ca []byte, user clientcmdapi.AuthInfo) error {
	file, err := kubelet.Kubeconfig(temporaryConf, server, ca, user)
	if err != nil {
		return err
	}
	return m.Write(file)
}
