package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Typed is the client of one resource, with the methods that client-go generates.
type Typed[Object, List any] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (*Object, error)
	List(ctx context.Context, options metav1.ListOptions) (*List, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
	Create(ctx context.Context, object *Object, options metav1.CreateOptions) (*Object, error)
	Update(ctx context.Context, object *Object, options metav1.UpdateOptions) (*Object, error)
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (*Object, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// The resources that the agent uses.
type (
	Nodes               = Typed[corev1.Node, corev1.NodeList]
	ConfigMaps          = Typed[corev1.ConfigMap, corev1.ConfigMapList]
	Secrets             = Typed[corev1.Secret, corev1.SecretList]
	Deployments         = Typed[appsv1.Deployment, appsv1.DeploymentList]
	Roles               = Typed[rbacv1.Role, rbacv1.RoleList]
	RoleBindings        = Typed[rbacv1.RoleBinding, rbacv1.RoleBindingList]
	ClusterRoleBindings = Typed[rbacv1.ClusterRoleBinding, rbacv1.ClusterRoleBindingList]
	Leases              = Typed[coordinationv1.Lease, coordinationv1.LeaseList]
)

// Pods can also be evicted.
type Pods interface {
	Typed[corev1.Pod, corev1.PodList]
	EvictV1(ctx context.Context, eviction *policyv1.Eviction) error
}

// Requests, for certificates, can also be approved.
type Requests interface {
	Typed[request, certificatesv1.CertificateSigningRequestList]
	UpdateApproval(ctx context.Context, name string, object *request, options metav1.UpdateOptions) (*request, error)
	UpdateStatus(ctx context.Context, object *request, options metav1.UpdateOptions) (*request, error)
}

type request = certificatesv1.CertificateSigningRequest

// The API groups, laid out as client-go's clientset is.
type (
	Core struct {
		Nodes      func() Nodes
		Pods       func(namespace string) Pods
		ConfigMaps func(namespace string) ConfigMaps
		Secrets    func(namespace string) Secrets
	}
	Apps struct {
		Deployments func(namespace string) Deployments
	}
	RBAC struct {
		Roles               func(namespace string) Roles
		RoleBindings        func(namespace string) RoleBindings
		ClusterRoleBindings func() ClusterRoleBindings
	}
	Certificates struct {
		CertificateSigningRequests func() Requests
	}
	Coordination struct {
		Leases func(namespace string) Leases
	}
)
