package join

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/seed"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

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
		all.Go(func() error { return freeLeases(ctx, m, client) })
		for _, phase := range phases {
			all.Go(func() error { return p.Init(ctx, phase, "--kubeconfig", temporaryConf) })
		}
		return all.Wait()
	})
}

// freeLeases takes the time of etcd's manifest for that of the restore: nothing could write to this etcd before.
func freeLeases(ctx context.Context, v host.View, client *kube.Client) error {
	manifest, err := v.Stat(kubeadm.Etcd.Manifest())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	seed.FreeLeases(ctx, client, manifest.ModTime())
	return nil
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
