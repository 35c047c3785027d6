package join

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/seed"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// prepareControlPlane has kubeadm write the files for founding the cluster or for joining it, as the
// election decides.
func (n *Joiner) prepareControlPlane(ctx context.Context, m *host.Machine) (state.Join, error) {
	found, err := n.Rendezvous.Decide(ctx)
	switch {
	case err != nil:
		return state.Join{}, err
	case !found:
		return n.prepareJoiner(ctx, m)
	case n.Adopt:
		return state.Join{}, fault.Wait("an adopted control plane has yet to publish the cluster")
	}
	if err := n.clearUnstarted(m); err != nil {
		return state.Join{}, err
	}
	joinState := n.newState(state.Founding)
	if joinState.Input, err = n.prepareFounder(ctx, m, n.Cluster); err != nil {
		return state.Join{}, err
	}
	if joinState.CAHash, err = pki.CAHash(m); err != nil {
		return state.Join{}, err
	}
	return joinState, m.Write(host.File{Path: firstStartNote})
}

// prepareFounder has kubeadm write a first control plane's files. It returns a hash of the
// configuration that it used.
func (n *Joiner) prepareFounder(ctx context.Context, m *host.Machine, settings kubeadm.Settings) (string, error) {
	config, err := n.initConfig(settings)
	if err != nil {
		return "", err
	}
	// The tag stays out of the configuration that is uploaded, where it would pin etcd for good.
	tag, err := n.EtcdTag(ctx, m)
	if err != nil {
		return "", err
	}
	tagged, err := n.initConfig(settings.WithEtcdTag(tag))
	if err != nil {
		return "", err
	}
	engine.Progress(ctx, "kubeadm init: writing the PKI and the static pods")
	if err := n.kubeadm(m, tagged, func(p kubeadm.Phases) error { return p.Prepare(ctx) }); err != nil {
		return "", err
	}
	cluster, err := settings.Configuration()
	if err == nil {
		err = finishPods(m, cluster, true, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler, kubeadm.Etcd)
	}
	if err != nil {
		return "", err
	}
	return engine.Hash(string(config)), syncAndVerify(m, kubeadm.Etcd.Manifest())
}

func (n *Joiner) initConfig(settings kubeadm.Settings) ([]byte, error) {
	config, err := kubeadm.InitConfig(settings, n.Host)
	if err != nil {
		return nil, fault.Fail("%w", err).Hint("correct the spec, and publish it again")
	}
	return config, nil
}

// startCluster starts the new cluster before it is published in SSM. A founder that can't get this far
// has published nothing, so a corrected spec or another control plane can take its place.
func (n *Joiner) startCluster(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	config, err := n.initConfig(n.Cluster)
	if err != nil {
		return joinState, err
	}
	if engine.Hash(string(config)) != joinState.Input || !m.Exists(firstStartNote) || verify(m, kubeadm.Etcd.Manifest()) != nil {
		return joinState.At(state.Abandoned), nil
	}
	if err := n.startControlPlane(ctx, m); err != nil {
		if found, undecided := n.Rendezvous.Decide(ctx); undecided == nil && !found {
			return joinState.At(state.Abandoned), nil
		}
		return joinState, err
	}
	return joinState.At(state.Committing), n.Staying(ctx)
}

// commit publishes the cluster. It is repeated until SSM answers, whatever a read says meanwhile:
// if a reply was lost, the cluster is published, and this disk is its only copy.
func (n *Joiner) commit(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	if err := pki.VerifyShared(m); err != nil {
		return joinState, fault.Fail("the PKI is damaged, and may have been published: %w", err).
			Hint("if no node has joined: agent publish --new-cluster, and replace this instance")
	}
	engine.Progress(ctx, "publishing the cluster")
	published, err := n.Rendezvous.Publish(ctx, joinState.CAHash)
	if err != nil {
		return joinState, err
	}
	if published != joinState.CAHash {
		engine.Progress(ctx, "another control plane published first: setting this attempt aside")
		return joinState.At(state.Abandoned), nil
	}
	return joinState.At(state.Seeding), nil
}

// startKubelet starts a control plane's kubelet. A control plane holds the CA, so it signs its own
// kubelet's certificate, and needs nobody to approve it.
func (n *Joiner) startKubelet(ctx context.Context, m *host.Machine) error {
	if err := dropDamagedServingCert(m); err != nil {
		return err
	}
	if kubelet.CheckCredentials(m) == nil {
		return m.Units.Start(ctx, kubelet.Unit)
	}
	ca, err := pki.LoadAuthority(m, pki.ClusterCA)
	if err != nil {
		return err
	}
	pair, err := ca.Client(kubelet.UserPrefix+n.Name, []string{kubelet.Group}, 365*24*time.Hour)
	if err != nil {
		return err
	}
	if err := kubelet.Install(m, LocalServer(n.Address), pair); err != nil {
		return err
	}
	return m.Units.Restart(ctx, kubelet.Unit)
}

// startControlPlane returns once this node's own API server is ready.
func (n *Joiner) startControlPlane(ctx context.Context, m *host.Machine) error {
	if err := n.startKubelet(ctx, m); err != nil {
		return err
	}
	if err := n.awaitAPIServer(ctx, m); err != nil {
		return err
	}
	// The kubelet has been backing off from an API server that wasn't there, and would take up to half a
	// minute to notice it. The restart leaves its pods running.
	return m.Units.Restart(ctx, kubelet.Unit)
}

func (n *Joiner) awaitAPIServer(ctx context.Context, m *host.Machine) error {
	server := LocalServer(n.Address)
	client := n.Network.Kube(m.View(), kubeadm.AdminConf, server)
	err := await(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		_, err := client.Raw(ctx, "/readyz")
		return err
	})
	if err == nil {
		return nil
	}
	if exit := n.kubelet.Check(ctx, m); exit != nil {
		return exit
	}
	if why := n.WhyNoAPI(ctx, m); why != nil {
		return why
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	return fault.Wait("the API server at %s is not ready: %.200s", server, reason).
		Hint("if this lasts, see its log and etcd's: crictl ps -a, then crictl logs ID")
}

// seed creates kubeadm's objects in a new or restored cluster. It is safe to repeat.
func (n *Joiner) seed(ctx context.Context, m *host.Machine, settings kubeadm.Settings) error {
	if err := n.startKubelet(ctx, m); err != nil {
		return err
	}
	if err := n.awaitAPIServer(ctx, m); err != nil {
		return err
	}
	config, err := n.initConfig(settings)
	if err != nil {
		return err
	}
	phases, err := kubeadm.SeedPhases(settings)
	if err != nil {
		return err
	}
	// admin.conf can't be used yet: it has no rights until its binding exists, and it points at the load
	// balancer. So a short-lived certificate is used instead.
	ca, err := pki.LoadAuthority(m, pki.ClusterCA)
	if err != nil {
		return err
	}
	pair, err := ca.Client("nodeboot-founder", []string{"system:masters"}, time.Hour)
	if err != nil {
		return err
	}
	if err := writeTemporaryConf(m, LocalServer(n.Address), ca.PEM, clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}); err != nil {
		return err
	}
	defer func() { _ = m.Remove(temporaryConf) }()

	engine.Progress(ctx, "kubeadm init: uploading the configuration, kube-proxy and CoreDNS")
	client := n.Network.Kube(m.View(), temporaryConf, "")
	return n.kubeadm(m, config, func(p kubeadm.Phases) error {
		var all errgroup.Group
		all.Go(func() error {
			if err := requireJoinProof(ctx, client); err != nil {
				return err
			}
			return applySeedObjects(ctx, m, client)
		})
		all.Go(func() error { return n.evictNamesake(ctx, m, client) })
		for _, phase := range phases {
			all.Go(func() error { return p.Init(ctx, phase, "--kubeconfig", temporaryConf) })
		}
		return all.Wait()
	})
}

// requireJoinProof makes a new cluster require that workers prove their instance. A restored cluster,
// which has cluster-info already, keeps what it had: its workers' agents may be too old for proofs.
func requireJoinProof(ctx context.Context, client *kube.Client) error {
	_, err := client.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(ctx, bootstrapapi.ConfigMapClusterInfo, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	marker := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: kube.RequireJoinProof}, Data: map[string]string{"format": "1"}}
	if _, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, marker, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the ConfigMap %s: %w", kube.RequireJoinProof, err)
	}
	return nil
}

// applySeedObjects makes what nodes need to join, at the server that admin.conf names.
func applySeedObjects(ctx context.Context, v host.View, client *kube.Client) error {
	admin, err := kube.ReadAccess(v, kubeadm.AdminConf)
	if err != nil {
		return err
	}
	if err := seed.Apply(ctx, client, admin.Server, admin.CA); err != nil {
		return err
	}
	return seed.ForgetInput(ctx, client)
}

func writeTemporaryConf(m *host.Machine, server string, ca []byte, user clientcmdapi.AuthInfo) error {
	file, err := kubelet.Kubeconfig(temporaryConf, server, ca, user)
	if err != nil {
		return err
	}
	return m.Write(file)
}
