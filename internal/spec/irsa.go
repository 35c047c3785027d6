package spec

import (
	"regexp"
	"strings"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// IRSA lets pods assume IAM roles with their service accounts' tokens. The zero value turns that off.
// Issuer has no slash at its end.
type IRSA struct {
	Bucket string `yaml:"bucket" json:"bucket" doc:"The S3 bucket in which the steward publishes the cluster's public keys, as openid/v1/jwks. Use it for nothing else."`
	Issuer string `yaml:"issuer" json:"issuer" doc:"The https URL at which anybody can read that bucket, exactly as the IAM OIDC provider has it."`
	Region string `yaml:"region" json:"-" doc:"The bucket's region. By default, the instance's own."`
	Owner  string `yaml:"owner" json:"-" doc:"The ID of the AWS account that owns the bucket. By default, the instance's own."`
}

// issuerURL takes what IAM does: https with no port, query or fragment, in at most maxIssuer characters.
var issuerURL = regexp.MustCompile(`^https://[a-z0-9]([a-z0-9.-]*[a-z0-9])?(/[\w.~-]+)*/?$`)

const maxIssuer = 255

// Issuer returns the issuer of the tokens that pods show to AWS, or "" if pods get no roles. An adopted
// cluster has none, since the agent can't make its API servers accept one.
func (c *Cluster) Issuer() string {
	if c.Adopt {
		return ""
	}
	return c.IRSA.Issuer
}

func (i IRSA) wellFormed() bool {
	return bucketName.MatchString(i.Bucket) && issuerURL.MatchString(i.Issuer) && len(i.Issuer) <= maxIssuer
}

func (r *reader) checkIRSA(v *yamldoc.Value, i *IRSA) {
	if *i == (IRSA{}) {
		return
	}
	r.checkBucket(v)
	// The text isn't repeated, as there may be a password in it.
	switch at := v.Get("issuer"); {
	case i.Bucket == "" || i.Issuer == "":
		r.Report(v, "needs both bucket and issuer; with the Terraform module, leave it out and set irsa = true there")
	case !issuerURL.MatchString(i.Issuer):
		r.Report(at, "want a URL such as https://oidc.example.com, with a host in lower case, and no user, port, query or fragment")
	case len(i.Issuer) > maxIssuer:
		r.Report(at, "is longer than IAM's limit of %d characters", maxIssuer)
	case strings.Contains(i.Issuer, "/.well-known") || strings.HasSuffix(i.Issuer, "/openid/v1/jwks"):
		r.Report(at, "names a document; give the URL that comes before /.well-known or /openid")
	}
	i.Issuer = strings.TrimSuffix(i.Issuer, "/")
}
