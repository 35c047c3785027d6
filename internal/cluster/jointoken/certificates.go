package jointoken

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/crypto"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// The names under which kubeadm looks for the shared certificates.
const (
	certsSecret = "kubeadm-certs"
	certsRole   = "kubeadm:kubeadm-certs"
)

// CheckCertificates finds what must be done for a control plane to be able to join. The upload is
// in kubeadm's format, but no token owns it, so it doesn't vanish after two hours.
func (p *Publisher) CheckCertificates(ctx context.Context, _ host.View) (engine.Finding, error) {
	if p.Endpoint == "" {
		// No second control plane can join, so the keys stay on this one's disk.
		return engine.Finding{Note: "not needed without kubernetes.endpoint"}, nil
	}
	var finding engine.Finding
	shared, err := p.sharedFiles()
	if err != nil {
		return finding, err
	}
	if err := p.checkAccess(ctx, &finding); err != nil {
		return finding, err
	}
	key, err := p.checkCertificateKey(ctx, &finding)
	if err != nil {
		return finding, err
	}
	secret, err := p.Kube.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, certsSecret, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return finding, err
	}
	if err != nil || len(secret.OwnerReferences) > 0 || !opens(secret, key, shared) {
		finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			return p.upload(ctx, cmp.Or(key, p.certificateKey.Hex), shared)
		}), "upload the shared certificates"))
	}
	return finding, nil
}

// checkCertificateKey returns the key in hex, or "" if it has added a change that makes a new one.
func (p *Publisher) checkCertificateKey(ctx context.Context, finding *engine.Finding) (string, error) {
	all, err := p.tokens(ctx)
	if err != nil {
		return "", err
	}
	key, kmsKey := p.certificateKey, p.kmsKey(all)
	if time.Since(p.certificateKeyAt) > staleReads {
		key, err = p.Cluster.CertificateKey(ctx)
	}
	store, summary := p.Cluster.ReplaceCertificateKey, "replace the certificate key"
	switch {
	case errors.Is(err, rendezvous.ErrNoCertificateKey):
		store, summary = p.Cluster.CreateCertificateKey, "make the certificate key"
	case errors.Is(err, rendezvous.ErrDamaged):
	case lostItsKMSKey(err) && kmsKey != "" && p.certificateKey.KMSKey != kmsKey:
	case err != nil:
		return "", err
	case kmsKey != "" && key.KMSKey != kmsKey:
		// Storing the same one again would not do: the parameter's history keeps it under the earlier KMS key.
	default:
		return key.Hex, nil
	}
	finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		key, err := store(ctx, kmsKey)
		if err == nil {
			p.certificateKey, p.certificateKeyAt = key, time.Now()
		}
		return err
	}), "%s", summary))
	return "", nil
}

// sharedFiles returns the files by their keys in the Secret. As in kubeadm, one that is missing,
// such as the key of an external CA, is empty.
func (p *Publisher) sharedFiles() (map[string][]byte, error) {
	shared := map[string][]byte{}
	for _, name := range pki.SharedFiles() {
		data, err := p.Files.ReadFile(path.Join(pki.Dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		shared[strings.ReplaceAll(name, "/", "-")] = data
	}
	return shared, nil
}

// opens reports whether the key decrypts the Secret, and the result matches this machine's files.
func opens(secret *corev1.Secret, hexKey string, shared map[string][]byte) bool {
	key, err := hex.DecodeString(hexKey)
	if err != nil {
		return false
	}
	for name, want := range shared {
		if len(want) == 0 {
			continue
		}
		if have, err := crypto.DecryptBytes(secret.Data[name], key); err != nil || !bytes.Equal(have, want) {
			return false
		}
	}
	return true
}

func (p *Publisher) upload(ctx context.Context, hexKey string, shared map[string][]byte) error {
	key, err := hex.DecodeString(hexKey)
	if err != nil {
		return errors.New("the certificate key is not in hex")
	}
	secret := &corev1.Secret{ObjectMeta: objectMeta(certsSecret), Data: map[string][]byte{}}
	for name, data := range shared {
		if len(data) > 0 {
			if data, err = crypto.EncryptBytes(data, key); err != nil {
				return err
			}
		}
		secret.Data[name] = data
	}
	secrets := p.Kube.CoreV1().Secrets(metav1.NamespaceSystem)
	if _, err = secrets.Create(ctx, secret, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}

// checkAccess lets holders of the token read the encrypted Secret.
func (p *Publisher) checkAccess(ctx context.Context, finding *engine.Finding) error {
	roles, bindings := p.Kube.RbacV1().Roles(metav1.NamespaceSystem), p.Kube.RbacV1().RoleBindings(metav1.NamespaceSystem)
	if _, err := roles.Get(ctx, certsRole, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			_, err := roles.Create(ctx, &rbacv1.Role{
				ObjectMeta: objectMeta(certsRole),
				Rules:      []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{certsSecret}}},
			}, metav1.CreateOptions{})
			return err
		}), "create Role %s", certsRole))
	} else if err != nil {
		return err
	}
	_, err := bindings.Get(ctx, certsRole, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		_, err := bindings.Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: objectMeta(certsRole),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: certsRole},
			Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: Group}},
		}, metav1.CreateOptions{})
		return err
	}), "create RoleBinding %s", certsRole))
	return nil
}
