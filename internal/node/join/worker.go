package join

import (
	"context"
	"crypto/sha256"
	"crypto/x509/pkix"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// requestKey is the key of the certificate being asked for.
const requestKey = kubeadm.KubeletDir + "/pki/nodeboot-request.key"

// joinWorker gets the kubelet's first certificate, and then has kubeadm join.
//
// The kubelet could ask for the certificate itself, but an older one doesn't sync it. Power loss could
// then leave a Node registered and its key lost, and a registered name gets no second certificate.
func (n *Joiner) joinWorker(ctx context.Context, m *host.Machine) (state.Join, error) {
	defer func() { _ = m.Remove(temporaryConf) }()
	cluster, err := n.discover(ctx, m)
	if err != nil {
		return state.Join{}, err
	}
	if err := n.newState(state.Preparing).Write(m); err != nil {
		return state.Join{}, err
	}
	if err := dropDamagedServingCert(m); err != nil {
		return state.Join{}, err
	}
	if trusted, _ := pki.CAHash(m); trusted != cluster.CAHash || kubelet.CheckCredentials(m) != nil {
		if err := n.requestCertificate(ctx, m, cluster); err != nil {
			return state.Join{}, err
		}
	}
	// kubeadm refuses a Node that is Ready, even this node's own from an attempt that was cut off.
	if !cluster.registered {
		if err := n.kubeadmJoin(ctx, m, cluster); err != nil {
			return state.Join{}, err
		}
	}
	if kubelet.CheckConfig(m) != nil {
		if err := m.Write(kubelet.KubeadmFiles(cluster.kubeletConfig, n.Name, n.CRISocket)...); err != nil {
			return state.Join{}, err
		}
	}
	// Without the directory, the kubelet logs an error every second.
	if err := m.MkdirAll(kubeadm.ManifestDir, 0o755); err != nil {
		return state.Join{}, err
	}
	// kubeadm leaves the join token in this file.
	if err := m.Remove(kubeadm.BootstrapKubeletConf); err != nil {
		return state.Join{}, err
	}
	if err := flush(m); err != nil {
		return state.Join{}, err
	}
	joinState := n.newState(state.Joined)
	joinState.CAHash = cluster.CAHash
	return joinState, m.Units.Start(ctx, kubelet.Unit)
}

func (n *Joiner) kubeadmJoin(ctx context.Context, m *host.Machine, cluster discovered) error {
	config, err := kubeadm.JoinConfig(cluster.Join, n.Host)
	if err != nil {
		return err
	}
	engine.Progress(ctx, "kubeadm join")
	err = n.kubeadm(m, config, func(p kubeadm.Phases) error { return p.JoinWorker(ctx) }, cluster.secrets()...)
	if err != nil && !fault.Failed(err) && kubelet.CheckConfig(m) == nil {
		if exit := n.kubelet.Check(ctx, m); exit != nil {
			return exit
		}
	}
	return err
}

// requestCertificate asks for a client certificate with the join token and a proof of this instance,
// and installs it.
func (n *Joiner) requestCertificate(ctx context.Context, m *host.Machine, cluster discovered) error {
	key, request, err := n.request(ctx, m)
	if err != nil {
		return err
	}
	requests := cluster.client.CertificatesV1().CertificateSigningRequests()
	if _, err := requests.Create(ctx, request, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("ask for the kubelet's certificate: %w", err)
	}
	var cert []byte
	stale := false
	err = awaitChange(ctx, kube.Watch(requests, kube.Named(request.Name)), func() error {
		live, err := requests.Get(ctx, request.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		cert, err = n.issued(live, cluster.registered)
		if stale = err != nil && !kube.Approved(live) && sts.Stale(live.Annotations[kube.JoinProof]); stale {
			return nil
		}
		return err
	})
	// A request can't be changed. Without its key, the next attempt makes a new one.
	if stale || fault.Failed(err) {
		_ = m.Remove(requestKey)
	}
	if stale {
		return fault.Wait("the request %s for the kubelet's certificate was not approved in time, so it is made again", request.Name)
	}
	if err != nil {
		return err
	}
	if err := m.Write(host.File{Path: pki.CACert, Data: cluster.ca}); err != nil {
		return err
	}
	if err := kubelet.Install(m, "https://"+cluster.Endpoint, pki.Pair{Cert: cert, Key: key}); err != nil {
		return err
	}
	return m.Remove(requestKey)
}

// request returns a private key and a certificate request for it. The key is kept on disk and the
// request is named after it, so an interrupted attempt finds its own request again.
func (n *Joiner) request(ctx context.Context, m *host.Machine) ([]byte, *certificatesv1.CertificateSigningRequest, error) {
	keyPEM, err := m.ReadFile(requestKey)
	if _, damaged := keyutil.ParsePrivateKeyPEM(keyPEM); err != nil || damaged != nil {
		if keyPEM, err = keyutil.MakeEllipticPrivateKeyPEM(); err != nil {
			return nil, nil, err
		}
		if err := m.Write(host.File{Path: requestKey, Data: keyPEM, Mode: 0o600}); err != nil {
			return nil, nil, err
		}
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, nil, err
	}
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: kubelet.UserPrefix + n.Name, Organization: []string{kubelet.Group}}, nil, nil)
	if err != nil {
		return nil, nil, err
	}
	proof, err := n.Prove(ctx, request)
	digest := sha256.Sum256(keyPEM)
	return keyPEM, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{
			Name:        fmt.Sprintf("node-csr-%s-%x", n.Instance, digest[:4]),
			Annotations: map[string]string{kube.JoinProof: proof},
		},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    request,
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, err
}

// issued returns a request's certificate, or the reason why it has none.
func (n *Joiner) issued(request *certificatesv1.CertificateSigningRequest, registered bool) ([]byte, error) {
	hint := "agent fleet, or agent status on the steward, says why under node-identity"
	if registered {
		hint = "a registered name gets no new certificate automatically; run on a control plane: kubectl delete node " + n.Name
	}
	waiting := fault.Wait("the request %s for the kubelet's certificate is not approved", request.Name).Hint("%s", hint)
	for _, condition := range request.Status.Conditions {
		if condition.Type != certificatesv1.CertificateApproved {
			return nil, fault.Fail("the request for the kubelet's certificate is %s: %s", condition.Type, condition.Message).Hint("%s", hint)
		}
		waiting = fault.Wait("the controller manager has not signed the request %s", request.Name)
	}
	if len(request.Status.Certificate) == 0 {
		return nil, waiting
	}
	return request.Status.Certificate, nil
}
