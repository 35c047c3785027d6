// Package kube talks to the Kubernetes API: clients, server-side apply, watches and Leases.
package kube

import (
	"context"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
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

// Client is one identity's access to one cluster.
//
// It is built on the generic client that client-go's generated ones wrap. Importing any one of those
// links every version of every API group, which is a quarter of the program's size.
type Client struct {
	Core         Core
	Apps         Apps
	RBAC         RBAC
	Certificates Certificates
	Coordination Coordination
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

// newClient can fail only for a bad config or scheme, and ours are constants.
func newClient(rt http.RoundTripper) *Client {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, rbacv1.AddToScheme,
		certificatesv1.AddToScheme, coordinationv1.AddToScheme, policyv1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))

	// The transport fills in the host. The API server's fairness queues do the rate limiting.
	config := rest.Config{Host: "https://" + placeholderHost, UserAgent: Manager, QPS: -1, WarningHandler: rest.NoWarnings{}}
	web := &http.Client{Transport: rt}
	codecs := serializer.NewCodecFactory(scheme).WithoutConversion()
	open := func(path string, version schema.GroupVersion) group {
		config := config
		config.APIPath, config.GroupVersion, config.NegotiatedSerializer = path, &version, codecs
		client, err := rest.RESTClientForConfigAndClient(&config, web)
		utilruntime.Must(err)
		return group{client, runtime.NewParameterCodec(scheme)}
	}
	var (
		core         = open("/api", corev1.SchemeGroupVersion)
		apps         = open("/apis", appsv1.SchemeGroupVersion)
		rbac         = open("/apis", rbacv1.SchemeGroupVersion)
		certificates = open("/apis", certificatesv1.SchemeGroupVersion)
		coordination = open("/apis", coordinationv1.SchemeGroupVersion)
	)
	untyped, err := dynamic.NewForConfigAndClient(&config, web)
	utilruntime.Must(err)

	c := &Client{Dynamic: untyped}
	c.Core.Nodes = func() Nodes { return typed[corev1.Node, corev1.NodeList](core, "nodes", "") }
	c.Core.Pods = func(ns string) Pods { return pods{typed[corev1.Pod, corev1.PodList](core, "pods", ns)} }
	c.Core.ConfigMaps = func(ns string) ConfigMaps {
		return typed[corev1.ConfigMap, corev1.ConfigMapList](core, "configmaps", ns)
	}
	c.Core.Secrets = func(ns string) Secrets { return typed[corev1.Secret, corev1.SecretList](core, "secrets", ns) }
	c.Apps.Deployments = func(ns string) Deployments {
		return typed[appsv1.Deployment, appsv1.DeploymentList](apps, "deployments", ns)
	}
	c.RBAC.Roles = func(ns string) Roles { return typed[rbacv1.Role, rbacv1.RoleList](rbac, "roles", ns) }
	c.RBAC.RoleBindings = func(ns string) RoleBindings {
		return typed[rbacv1.RoleBinding, rbacv1.RoleBindingList](rbac, "rolebindings", ns)
	}
	c.RBAC.ClusterRoleBindings = func() ClusterRoleBindings {
		return typed[rbacv1.ClusterRoleBinding, rbacv1.ClusterRoleBindingList](rbac, "clusterrolebindings", "")
	}
	c.Certificates.CertificateSigningRequests = func() Requests {
		return requests{typed[request, certificatesv1.CertificateSigningRequestList](certificates, requestsResource, "")}
	}
	c.Coordination.Leases = func(ns string) Leases {
		return typed[coordinationv1.Lease, coordinationv1.LeaseList](coordination, "leases", ns)
	}
	c.Raw = func(ctx context.Context, path string) ([]byte, error) {
		return core.client.Get().AbsPath(path).DoRaw(ctx)
	}
	return c
}

// group is the REST client of one API group.
type group struct {
	client     rest.Interface
	parameters runtime.ParameterCodec
}

func typed[Object, List any, O interface {
	*Object
	runtime.Object
	metav1.Object
}, L interface {
	*List
	runtime.Object
}](g group, resource, namespace string) *gentype.ClientWithList[O, L] {
	return gentype.NewClientWithList(resource, g.client, g.parameters, namespace,
		func() O { return new(Object) }, func() L { return new(List) }, gentype.PrefersProtobuf[O]())
}

type pods struct {
	*gentype.ClientWithList[*corev1.Pod, *corev1.PodList]
}

func (p pods) EvictV1(ctx context.Context, eviction *policyv1.Eviction) error {
	return p.GetClient().Post().Namespace(p.GetNamespace()).Resource("pods").Name(eviction.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
}

const requestsResource = "certificatesigningrequests"

type requests struct {
	*gentype.ClientWithList[*request, *certificatesv1.CertificateSigningRequestList]
}

func (r requests) UpdateApproval(ctx context.Context, name string, object *request, options metav1.UpdateOptions) (*request, error) {
	updated := &request{}
	return updated, r.GetClient().Put().Resource(requestsResource).Name(name).SubResource("approval").
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Body(object).Do(ctx).Into(updated)
}
