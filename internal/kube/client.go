// Package kube talks to the Kubernetes API: clients, server-side apply, watches and Leases.
package kube

import (
	"context"
	"net/http"

	"k8s.io/client-go/dynamic"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	certificatesv1 "k8s.io/client-go/kubernetes/typed/certificates/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacv1 "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeboot/nodeboot/internal/host"
)

// The kubeconfigs that kubeadm and the kubelet write.
const (
	AdminConf      = "/etc/kubernetes/admin.conf"
	SuperAdminConf = "/etc/kubernetes/super-admin.conf"
	KubeletConf    = "/etc/kubernetes/kubelet.conf"
)

// Manager is the agent's name as a field manager and user agent.
const Manager = "nodeboot"

// Client is one identity's access to one cluster. It holds only the groups that the agent uses,
// since the whole clientset would add a third to the program's size.
type Client struct {
	Core         corev1.CoreV1Interface
	Apps         appsv1.AppsV1Interface
	RBAC         rbacv1.RbacV1Interface
	Certificates certificatesv1.CertificatesV1Interface
	Coordination coordinationv1.CoordinationV1Interface
	Dynamic      dynamic.Interface
	// Raw gets a path that is no resource, such as /readyz or /version.
	Raw func(ctx context.Context, path string) ([]byte, error)

	kinds kinds
}

// New returns a client for the kubeconfig at path. A server such as "https://10.0.0.5:6443"
// replaces the file's own, which on a control plane names the load balancer.
//
// Nothing is read until the first request, and the files are looked at again for each one. So make
// a client once and keep it: it waits for a file that isn't there yet, and follows renewals.
func New(v host.View, path, server string) *Client {
	return newClient(&transport{source: path, server: server, read: func() (Access, error) { return ReadAccess(v, path) }})
}

// Client returns a client that needs no file, for credentials that should not be written down.
func (a Access) Client() *Client {
	return newClient(&transport{source: "the credentials for " + a.Server, read: func() (Access, error) { return a, nil }})
}

func newClient(rt http.RoundTripper) *Client {
	// The transport fills in the host. The API server's fairness queues do the rate limiting.
	config := &rest.Config{Host: "https://" + placeholderHost, UserAgent: Manager, QPS: -1, WarningHandler: rest.NoWarnings{}}
	web := &http.Client{Transport: rt}
	c := &Client{
		Core:         group(corev1.NewForConfigAndClient, config, web),
		Apps:         group(appsv1.NewForConfigAndClient, config, web),
		RBAC:         group(rbacv1.NewForConfigAndClient, config, web),
		Certificates: group(certificatesv1.NewForConfigAndClient, config, web),
		Coordination: group(coordinationv1.NewForConfigAndClient, config, web),
		Dynamic:      group(dynamic.NewForConfigAndClient, config, web),
	}
	c.Raw = func(ctx context.Context, path string) ([]byte, error) {
		return c.Core.RESTClient().Get().AbsPath(path).DoRaw(ctx)
	}
	return c
}

// group builds one group's client. That can fail only for a bad config, and ours is a constant.
func group[T any](build func(*rest.Config, *http.Client) (T, error), config *rest.Config, web *http.Client) T {
	client, err := build(config, web)
	if err != nil {
		panic(err)
	}
	return client
}
