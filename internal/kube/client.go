// Package kube talks to the Kubernetes API: clients, server-side apply, watches, caches and Leases. It also
// judges the health of pods and workloads, and how far their updates have come.
package kube

import (
	"context"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Manager is the agent's name as a field manager and user agent.
const Manager = "nodeboot"

// Client is one identity's access to one cluster.
type Client struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
	// Raw gets a path that is not a resource, such as /readyz or /version.
	Raw func(ctx context.Context, path string) ([]byte, error)

	kinds     kinds
	nodesOnce sync.Once
	nodes     *Cache[*corev1.Node]
}

// New returns a client for the kubeconfig at path. A server such as "https://10.0.0.5:6443"
// replaces the file's own, which on a control plane names the load balancer.
//
// The kubeconfig is read at each request, not here. A client can therefore be made before the file
// exists, and it picks up a renewed certificate by itself.
func New(v host.View, path, server string) *Client {
	return newClient(&transport{source: path, server: server, read: func() (Access, error) { return ReadAccess(v, path) }})
}

// Client returns a client for credentials that should not be written to a file.
func (a Access) Client() *Client {
	return newClient(&transport{source: "the credentials for " + a.Server, read: func() (Access, error) { return a, nil }})
}

func newClient(rt http.RoundTripper) *Client {
	// The transport fills in the host. The API server's fairness queues do the rate limiting.
	config := &rest.Config{Host: "https://" + PlaceholderHost, QPS: -1, WarningHandler: rest.NoWarnings{}}
	web := &http.Client{Transport: rt}
	// These fail only for a bad config, and this one is constant.
	typed, err := kubernetes.NewForConfigAndClient(config, web)
	utilruntime.Must(err)
	untyped, err := dynamic.NewForConfigAndClient(config, web)
	utilruntime.Must(err)

	return &Client{Interface: typed, Dynamic: untyped, Raw: func(ctx context.Context, path string) ([]byte, error) {
		return typed.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(ctx)
	}}
}
