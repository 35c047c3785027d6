// Package issuer publishes the keys with which the cluster signs its service accounts' tokens, where STS
// can read them, and checks that it can.
package issuer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/nodeboot/nodeboot/internal/aws/s3"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// The two documents, by their paths in the bucket and below the issuer's URL.
const (
	KeysPath      = "openid/v1/jwks"
	DiscoveryPath = ".well-known/openid-configuration"
)

// publisherKey is the metadata in which a document names the cluster that wrote it.
const publisherKey = "nodeboot-cluster"

// Issuer is a cluster as an OpenID provider.
type Issuer struct {
	Cluster, URL string
	Bucket       *s3.Client
	Kube         *kube.Client
	// Internet reads the URL with no credentials.
	Internet http.RoundTripper
}

// keySet is as much of a JWKS as tells one key from another.
type keySet struct {
	Keys []key `json:"keys"`
}

type key struct {
	ID        string `json:"kid"`
	Algorithm string `json:"alg"`
	// These are the public numbers of an RSA key, and of an elliptic one.
	N, E, X, Y string
}

// ownKeys returns the API server's public keys, both parsed and as the bytes that it served.
func (i Issuer) ownKeys(ctx context.Context) (keySet, []byte, error) {
	var set keySet
	served, err := i.Kube.Raw(ctx, "/"+KeysPath)
	if err == nil {
		err = json.Unmarshal(served, &set)
	}
	if err == nil && len(set.Keys) == 0 {
		err = errors.New("it has none")
	}
	if err != nil {
		return set, nil, fmt.Errorf("ask the API server for its keys: %w", err)
	}
	return set, served, nil
}

// CheckKeys keeps exactly the cluster's keys in the bucket. Any other key there could assume every role.
func (i Issuer) CheckKeys(ctx context.Context, _ host.View) (engine.Finding, error) {
	_, keys, err := i.ownKeys(ctx)
	if err != nil {
		return engine.Finding{}, err
	}
	published, err := i.Bucket.ReadDocument(ctx, KeysPath)
	switch other := published.Metadata[publisherKey]; {
	case err != nil:
		return engine.Finding{}, err
	case bytes.Equal(published.Body, keys):
		return engine.Finding{Note: i.Bucket.URL(KeysPath)}, nil
	case other != "" && other != i.Cluster:
		return engine.Finding{}, fault.Fail("%s holds the keys of the cluster %q, whose pods would lose their roles", i.Bucket.URL(KeysPath), other).
			Hint("give each cluster a bucket of its own; if that cluster is gone, delete the object")
	}
	return i.publish(KeysPath, keys), nil
}

func (i Issuer) publish(name string, body []byte) engine.Finding {
	return engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		return i.Bucket.WriteDocument(ctx, name, s3.Document{Body: body, Metadata: map[string]string{publisherKey: i.Cluster}})
	}), "publish %s", i.Bucket.URL(name))
}
