package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// JoinData is all that a worker needs to join. It is one value, so that no reader sees half of it.
type JoinData struct {
	Endpoint string    `json:"endpoint"` // HOST:PORT
	CAHash   string    `json:"caHash"`
	Token    string    `json:"token"`
	Expires  time.Time `json:"expires"`
	// KMSKey is the key that the parameter is stored under, which SSM doesn't tell a reader.
	KMSKey string `json:"kmsKey,omitempty"`
}

var (
	tokenPattern    = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	endpointPattern = regexp.MustCompile(`^[a-zA-Z0-9.:\[\]-]+:[0-9]{1,5}$`)
	hexKeyPattern   = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (j JoinData) valid() bool {
	return endpointPattern.MatchString(j.Endpoint) && caHashPattern.MatchString(j.CAHash) &&
		tokenPattern.MatchString(j.Token) && !j.Expires.IsZero()
}

// String leaves the token out.
func (j JoinData) String() string {
	return fmt.Sprintf("join data for %s, valid until %s", j.Endpoint, j.Expires.UTC().Format(time.RFC3339))
}

// LogValue leaves the token out.
func (j JoinData) LogValue() slog.Value { return slog.StringValue(j.String()) }

// ErrNoJoinData is wrapped by JoinData's error when there is none that could be used.
var ErrNoJoinData = errors.New("no join data")

func (c *Records) joinName() string { return c.store.prefix + "/join/" + c.id }

// JoinData returns join data that has not expired, and whose CA is the one in the cluster's record. Call
// it again at each attempt to join.
func (c *Records) JoinData(ctx context.Context) (JoinData, error) {
	const hint = "a control plane publishes it; see `agent fleet`, or `agent status` on one"
	joinName, recordName := c.joinName(), c.state("cluster")
	found, err := c.store.params.Get(ctx, joinName, recordName)
	if err != nil {
		return JoinData{}, err
	}
	if _, ok := found[recordName]; !ok {
		return JoinData{}, fault.Wait("%w: no control plane has founded the cluster yet", ErrNoJoinData).Hint(hint)
	}
	if _, ok := found[joinName]; !ok {
		return JoinData{}, fault.Wait("%w in %s yet", ErrNoJoinData, joinName).Hint(hint)
	}
	record, err := decode[ClusterRecord](recordName, found[recordName])
	if err != nil {
		return JoinData{}, err
	}
	data, err := decode[JoinData](joinName, found[joinName])
	switch {
	case errors.Is(err, ErrDamaged):
		return JoinData{}, fault.Wait("%w: %s is damaged", ErrNoJoinData, joinName).Hint(hint)
	case err != nil:
		return JoinData{}, err
	case data.CAHash != record.CAHash:
		return JoinData{}, fault.Wait("%w: %s names another CA than the cluster's", ErrNoJoinData, joinName).Hint(hint)
	case !time.Now().Before(data.Expires):
		return JoinData{}, fault.Wait("%w: %s expired at %s", ErrNoJoinData, joinName, data.Expires.UTC().Format(time.RFC3339)).Hint(hint)
	}
	return data, nil
}

// PublishJoinData replaces the join data. Only a control plane of the committed cluster may call it.
func (c *Records) PublishJoinData(ctx context.Context, data JoinData) error {
	value, err := encode(data)
	if err != nil {
		return err
	}
	return c.store.params.Put(ctx, ssm.Write{Name: c.joinName(), Value: value, Secret: true, KMSKey: data.KMSKey, Overwrite: true})
}

// CertificateKey encrypts kubeadm's upload of the shared certificates.
type CertificateKey struct {
	Hex string `json:"key"`
	// KMSKey is as in JoinData.
	KMSKey string `json:"kmsKey,omitempty"`
}

func (k CertificateKey) valid() bool { return hexKeyPattern.MatchString(k.Hex) }

// ErrNoCertificateKey is wrapped by CertificateKey's error while there is none.
var ErrNoCertificateKey = errors.New("no certificate key")

func (c *Records) keyName() string { return c.store.prefix + "/private/" + c.id + "/certificate-key" }

// CertificateKey returns the current key. Call it again at each attempt to join.
func (c *Records) CertificateKey(ctx context.Context) (CertificateKey, error) {
	p, ok, err := c.store.get(ctx, c.keyName())
	if err != nil {
		return CertificateKey{}, err
	} else if !ok {
		return CertificateKey{}, fault.Wait("%w in %s yet", ErrNoCertificateKey, c.keyName())
	}
	key, err := decode[CertificateKey](c.keyName(), p)
	if errors.Is(err, ErrDamaged) {
		err = fault.Wait("%s: %w", c.keyName(), ErrDamaged).Hint("the steward replaces it within a minute")
	}
	return key, err
}

// CreateCertificateKey stores a new key unless there is one, and returns the stored one. So a read
// that wrongly found none doesn't take the key from a control plane that is joining with it.
func (c *Records) CreateCertificateKey(ctx context.Context, kmsKey string) (CertificateKey, error) {
	value, err := encode(CertificateKey{randomHex(32), kmsKey})
	if err != nil {
		return CertificateKey{}, err
	}
	p, err := c.store.createOnce(ctx, ssm.Write{Name: c.keyName(), Value: value, Secret: true, KMSKey: kmsKey})
	if err != nil {
		return CertificateKey{}, err
	}
	return decode[CertificateKey](c.keyName(), p)
}

// ReplaceCertificateKey stores a new key. The caller must then upload the certificates again.
func (c *Records) ReplaceCertificateKey(ctx context.Context, kmsKey string) (CertificateKey, error) {
	key := CertificateKey{randomHex(32), kmsKey}
	value, err := encode(key)
	if err != nil {
		return key, err
	}
	return key, c.store.params.Put(ctx, ssm.Write{Name: c.keyName(), Value: value, Secret: true, KMSKey: kmsKey, Overwrite: true})
}
