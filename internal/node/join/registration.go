package join

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	criSocketAnnotation = "kubeadm.alpha.kubernetes.io/cri-socket"
	// registerLimit is how long a running kubelet is given to make its Node.
	registerLimit = 20 * time.Second
)

// Registration is this machine's Node object. It is not for concurrent use.
type Registration struct {
	Client       *kube.Client
	ProviderID   string
	CRISocket    string
	ControlPlane bool

	kubelet kubelet.Monitor
	// restartAt is when to restart a kubelet whose Node stays missing, and patience how long
	// it was given.
	restartAt time.Time
	patience  time.Duration
	node      *corev1.Node
}

// Node fetches the Node by the name in the kubelet's certificate, which on an adopted machine need
// not be the name that the spec would give. If the kubelet keeps exiting, that is the error.
func (r *Registration) Node(ctx context.Context, v host.View) (*corev1.Node, error) {
	if err := r.kubelet.Check(ctx, v); err != nil {
		return nil, err
	}
	credentials, err := kubelet.ReadCredentials(v)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	node, err := r.Client.CoreV1().Nodes().Get(ctx, credentials.NodeName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fault.Wait("the kubelet has not registered: %w", err)
	case err != nil && r.ControlPlane:
		return nil, fault.Wait("this node's API server does not answer: %w", err).
			Hint("see crictl ps -a; if most control planes are gone for good, etcd has no quorum: agent restore --from-local")
	case err != nil:
		return nil, fault.Wait("the API server at %s does not answer: %w", credentials.Server, err).
			Hint("check the security groups and the load balancer, and see agent status on a control plane")
	}
	return node, nil
}

// Check says what the Node lacks.
func (r *Registration) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	var err error
	r.node, err = r.Node(ctx, v)
	if apierrors.IsNotFound(err) && !Adopted(v) {
		if r.restartAt.IsZero() {
			r.patience = max(2*r.patience, registerLimit)
			r.restartAt = time.Now().Add(r.patience)
		}
		// A kubelet registers only at its start, and a restored cluster may be older than the Node.
		if time.Now().After(r.restartAt) {
			return engine.Differs("restart the kubelet, so that it registers again"), nil
		}
		return engine.Finding{}, err
	}
	if r.restartAt = (time.Time{}); err != nil {
		return engine.Finding{}, err
	}
	r.patience = 0
	if have := r.node.Spec.ProviderID; have != "" && have != r.ProviderID {
		return engine.Finding{}, fault.Fail("the Node %s has the provider ID %s, and this instance's is %s", r.node.Name, have, r.ProviderID).
			Hint("it can't be changed: kubectl delete node %s, then systemctl restart kubelet", r.node.Name)
	}
	want := r.missing(v)
	names := slices.Concat(slices.Sorted(maps.Keys(want.Labels)), slices.Sorted(maps.Keys(want.Annotations)))
	if want.Spec.ProviderID != "" {
		names = append(names, "the provider ID")
	}
	if len(names) > 0 {
		return engine.Differs("give the Node %s %s", r.node.Name, strings.Join(names, ", ")), nil
	}
	return engine.Finding{Note: r.ProviderID}, nil
}

// Apply makes the change that Check has just found.
func (r *Registration) Apply(ctx context.Context, m *host.Machine) error {
	if r.node == nil {
		r.restartAt = time.Time{}
		return m.Units.Restart(ctx, kubelet.Unit)
	}
	want := r.missing(m)
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     corev1.NodeSpec   `json:"spec"`
	}{want.ObjectMeta, want.Spec})
	if err == nil {
		_, err = r.Client.CoreV1().Nodes().Patch(ctx, r.node.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.Manager})
	}
	if err != nil {
		return fmt.Errorf("patch the Node %s: %w", r.node.Name, err)
	}
	return nil
}

// missing returns what the Node lacks of what kubeadm and a cloud controller would give it.
func (r *Registration) missing(v host.View) (want corev1.Node) {
	if r.node.Spec.ProviderID == "" {
		want.Spec.ProviderID = r.ProviderID
	}
	if Adopted(v) {
		return want
	}
	// The second label comes only with the first, so that its owner may remove it.
	if _, marked := r.node.Labels[kubeadm.ControlPlaneRole]; r.ControlPlane && !marked {
		want.Labels = map[string]string{kubeadm.ControlPlaneRole: "", corev1.LabelNodeExcludeBalancers: ""}
	}
	// Before 1.34, `kubeadm upgrade` fails without it.
	running, err := version.ParseGeneric(r.node.Status.NodeInfo.KubeletVersion)
	if err == nil && running.Minor() < 34 && r.node.Annotations[criSocketAnnotation] == "" {
		want.Annotations = map[string]string{criSocketAnnotation: r.CRISocket}
	}
	return want
}
