package jointoken

import (
	"cmp"
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/engine"
)

const (
	// kmsKeyAnnotation says, on a token's Secret, which KMS key the token is published under.
	kmsKeyAnnotation = "nodeboot/kms-key"
	// lastJoins is how long a token under an earlier key still serves the nodes that have read it.
	lastJoins = 5 * time.Minute

	noKeyWarning = "the cluster has no KMS key, so anyone who may read SSM can read its join secrets; " +
		"apply the Terraform module, or see docs/security.md"
)

// kmsKey returns the key for the join secrets, or "" if the cluster has none. A control plane that
// started after the infrastructure parameter was lost goes on with the key of the tokens.
func (p *Publisher) kmsKey(all []token) string {
	key := p.KMSKey
	for _, t := range all {
		key = cmp.Or(key, t.kmsKey)
	}
	return key
}

// checkExposed cuts short the tokens that were published under another key, as the parameter's
// history still holds them.
func (p *Publisher) checkExposed(all []token, kmsKey string) engine.Finding {
	var finding engine.Finding
	for _, t := range all {
		if t.kmsKey == kmsKey || time.Until(t.expires) <= lastJoins {
			continue
		}
		finding.Then(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			t.expires = time.Now().Add(lastJoins).UTC().Truncate(time.Second)
			_, err := p.Kube.CoreV1().Secrets(metav1.NamespaceSystem).Update(ctx, t.object(), metav1.UpdateOptions{})
			return err
		}), "let a token that is not under the cluster's KMS key expire in five minutes"))
	}
	return finding
}

// lostItsKMSKey reports whether a read may have failed because an earlier KMS key is disabled, deleted,
// or closed to this role.
func lostItsKMSKey(err error) bool {
	code := aws.Code(err)
	return aws.Denied(err) || code == "InvalidKeyId" || code == "DisabledException" || strings.HasPrefix(code, "KMS")
}
