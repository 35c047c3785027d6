// Package jointoken renews what a new node needs in order to join, however old the cluster is: a
// short-lived token, its signature on cluster-info, their copy in SSM, and the shared certificates.
package jointoken

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrap "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/jws"
	tokens "k8s.io/cluster-bootstrap/token/util"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Group is kubeadm's group for nodes that hold a join token.
const Group = "system:bootstrappers:kubeadm:default-node-token"

const (
	// A token is replaced at half its life, so one that was just read has half an hour left.
	// The controller manager deletes it when it expires.
	tokenLife = time.Hour
	// staleReads is how long SSM is allowed to serve an older value than the one just written.
	staleReads = 30 * time.Second

	ownerLabel = "app.kubernetes.io/managed-by"
)

// ours selects the Secrets that the Publisher makes. Other people's tokens are left alone.
func ours() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: ownerLabel + "=" + kube.Manager}
}

// Publisher publishes one cluster's join data. Only Watch may be called concurrently.
type Publisher struct {
	Kube    *kube.Client
	Cluster *rendezvous.Records
	// Files holds the PKI.
	Files pki.Files
	// Endpoint is where new nodes are sent, as HOST:PORT. If it is empty, that is the server in admin.conf.
	Endpoint string
	// KMSKey is the cluster's key, if this node knows of one.
	KMSKey string

	// What was last written to SSM, and when, stands in for reads that may be stale.
	published        rendezvous.JoinData
	publishedAt      time.Time
	certificateKey   rendezvous.CertificateKey
	certificateKeyAt time.Time
}

// Watch calls changed when a token or cluster-info changes.
func (p *Publisher) Watch(ctx context.Context, changed func()) {
	kube.WatchAll(
		kube.Watch(p.Kube.CoreV1().Secrets(metav1.NamespaceSystem), ours()),
		kube.Watch(p.Kube.CoreV1().ConfigMaps(metav1.NamespacePublic), kube.Named(bootstrap.ConfigMapClusterInfo)),
	)(ctx, changed)
}

// CheckToken finds what must be done, in order, for a worker to be able to join. The token is
// published only once it works, and earlier tokens are cut short only after that.
func (p *Publisher) CheckToken(ctx context.Context, v host.View) (engine.Finding, error) {
	var finding engine.Finding
	caHash, err := pki.CAHash(p.Files)
	if err != nil {
		return finding, err
	}
	endpoint := p.Endpoint
	if endpoint == "" {
		admin, err := kube.ReadAccess(v, kubeadm.AdminConf)
		if err != nil {
			return finding, err
		}
		endpoint = strings.TrimPrefix(admin.Server, "https://")
	}
	all, err := p.tokens(ctx)
	if err != nil {
		return finding, err
	}
	kmsKey := p.kmsKey(all)
	if kmsKey == "" {
		finding.Warning = noKeyWarning
	}
	var current token
	if at := slices.IndexFunc(all, func(t token) bool { return t.kmsKey == kmsKey }); at >= 0 {
		current = all[at]
	}
	if time.Until(current.expires) < tokenLife/2 {
		if current, err = newToken(kmsKey); err != nil {
			return finding, err
		}
		finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			_, err := p.Kube.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, current.object(), metav1.CreateOptions{})
			return err
		}), "make a join token"))
	}
	finding.Note = "token valid until " + current.expires.Format("15:04 MST")
	if err := p.checkSignature(ctx, &finding, current); err != nil {
		return finding, err
	}
	want := rendezvous.JoinData{Endpoint: endpoint, CAHash: caHash, Token: current.id + "." + current.secret, Expires: current.expires, KMSKey: kmsKey}
	published := false
	if len(finding.Changes) == 0 {
		if published, err = p.isPublished(ctx, want); err != nil {
			return finding, err
		}
	}
	if !published {
		finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			if err := p.Cluster.PublishJoinData(ctx, want); err != nil {
				return err
			}
			p.published, p.publishedAt = want, time.Now()
			return nil
		}), "publish the join data"))
	}
	finding.Then(p.checkExposed(all, kmsKey))
	return finding, nil
}

func (p *Publisher) isPublished(ctx context.Context, want rendezvous.JoinData) (bool, error) {
	have := p.published
	if time.Since(p.publishedAt) > staleReads {
		var err error
		if have, err = p.Cluster.JoinData(ctx); err != nil && !errors.Is(err, rendezvous.ErrNoJoinData) {
			return false, err
		}
	}
	return have.Token == want.Token && have.Endpoint == want.Endpoint && have.CAHash == want.CAHash &&
		have.Expires.Equal(want.Expires) && have.KMSKey == want.KMSKey, nil
}

// checkSignature signs cluster-info with the token. The controller manager would do that too, but it
// takes seconds to start.
func (p *Publisher) checkSignature(ctx context.Context, finding *engine.Finding, t token) error {
	public := p.Kube.CoreV1().ConfigMaps(metav1.NamespacePublic)
	info, err := public.Get(ctx, bootstrap.ConfigMapClusterInfo, metav1.GetOptions{})
	if err != nil {
		return fault.Wait("read cluster-info: %w", err).
			Hint("if it was deleted, run on a control plane: kubeadm init phase bootstrap-token")
	}
	signature, err := jws.ComputeDetachedSignature(info.Data[bootstrap.KubeConfigKey], t.id, t.secret)
	if err != nil {
		return fmt.Errorf("sign cluster-info: %w", err)
	}
	key := bootstrap.JWSSignatureKeyPrefix + t.id
	if info.Data[key] == signature {
		return nil
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": {key: signature}})
	finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		_, err := public.Patch(ctx, info.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}), "sign cluster-info"))
	return err
}

type token struct {
	id, secret string
	expires    time.Time
	// kmsKey is the key under which the token is published.
	kmsKey string
}

func newToken(kmsKey string) (token, error) {
	text, err := tokens.GenerateBootstrapToken()
	id, secret, _ := strings.Cut(text, ".")
	return token{id, secret, time.Now().Add(tokenLife).UTC().Truncate(time.Second), kmsKey}, err
}

// tokens returns the Publisher's tokens that nobody has changed, the last to expire first.
func (p *Publisher) tokens(ctx context.Context) ([]token, error) {
	list, err := p.Kube.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, ours())
	if err != nil {
		return nil, fmt.Errorf("list the join tokens: %w", err)
	}
	var all []token
	for _, s := range list.Items {
		t := token{
			id: string(s.Data[bootstrap.BootstrapTokenIDKey]), secret: string(s.Data[bootstrap.BootstrapTokenSecretKey]),
			kmsKey: s.Annotations[kmsKeyAnnotation],
		}
		t.expires, _ = time.Parse(time.RFC3339, string(s.Data[bootstrap.BootstrapTokenExpirationKey])) // unreadable counts as expired
		if t.describes(&s) {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b token) int { return b.expires.Compare(a.expires) })
	return all, nil
}

// describes reports whether s is still the Secret that was made for t.
func (t token) describes(s *corev1.Secret) bool {
	want := t.object()
	for key, value := range want.Data {
		if string(s.Data[key]) != string(value) {
			return false
		}
	}
	return s.Name == want.Name && s.Type == want.Type && s.DeletionTimestamp == nil && tokens.IsValidBootstrapToken(t.id+"."+t.secret)
}

func (t token) object() *corev1.Secret {
	meta := objectMeta(tokens.BootstrapTokenSecretName(t.id))
	if t.kmsKey != "" {
		meta.Annotations = map[string]string{kmsKeyAnnotation: t.kmsKey}
	}
	return &corev1.Secret{
		ObjectMeta: meta,
		Type:       bootstrap.SecretTypeBootstrapToken,
		Data: map[string][]byte{
			bootstrap.BootstrapTokenDescriptionKey:      []byte("Lets new instances join. nodeboot rotates it."),
			bootstrap.BootstrapTokenIDKey:               []byte(t.id),
			bootstrap.BootstrapTokenSecretKey:           []byte(t.secret),
			bootstrap.BootstrapTokenExpirationKey:       []byte(t.expires.Format(time.RFC3339)),
			bootstrap.BootstrapTokenUsageAuthentication: []byte("true"),
			bootstrap.BootstrapTokenUsageSigningKey:     []byte("true"),
			bootstrap.BootstrapTokenExtraGroupsKey:      []byte(Group),
		},
	}
}

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name, Labels: map[string]string{ownerLabel: kube.Manager}}
}
