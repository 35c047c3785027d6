package health

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// replacementGrace is how long a new pod of a rolling update may run without being ready.
const replacementGrace = 30 * time.Second

// PodNetwork judges whether pods on this node can reach the rest of the cluster. It is not for
// concurrent use.
type PodNetwork struct {
	Kube *kube.Client
	// Node is the name of this machine's Node.
	Node    string
	Runtime Runtime
	Network Network
	// These say what the spec has the cluster run. What it doesn't is judged only if it is there.
	Calico, KubeProxy, CoreDNS bool

	dns netip.Addr // the DNS Service's, kept while it answers
}

// Check fails unless the CNI's pod and kube-proxy are ready here, and the cluster's DNS Service answers.
func (p *PodNetwork) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	proxied, err := p.checkPods(ctx, v)
	if err != nil {
		return engine.Finding{}, err
	}
	if !proxied {
		// Whatever replaces kube-proxy may not serve Services to the host.
		return engine.Finding{Note: "no kube-proxy, so DNS is not tried"}, checkOverlay(ctx, p.Network)
	}
	if !p.dns.IsValid() {
		if p.dns, err = p.findDNS(ctx); err != nil {
			return engine.Finding{}, err
		}
	}
	if !p.dns.IsValid() {
		return engine.Finding{Note: "the cluster has no DNS Service"}, checkOverlay(ctx, p.Network)
	}
	if err := queryDNS(ctx, p.Network, p.dns, kubelet.ClusterDomain(v)); err != nil {
		p.dns = netip.Addr{}
		return engine.Finding{}, cmp.Or(checkOverlay(ctx, p.Network), err)
	}
	// The answer proves that the overlay works, unless it may have come from a pod on this node.
	if containers, _ := p.Runtime.Containers(ctx); slices.ContainsFunc(containers, isDNSServer) {
		return engine.Finding{}, checkOverlay(ctx, p.Network)
	}
	return engine.Finding{}, nil
}

func isDNSServer(c containerd.Container) bool { return c.Running && c.Name == "coredns" }

// WhyNone returns what is wrong with the pods that make this node's network, or nil.
func (p *PodNetwork) WhyNone(ctx context.Context, v host.View) error {
	_, err := p.checkPods(ctx, v)
	return err
}

// checkPods also reports whether the node has kube-proxy.
func (p *PodNetwork) checkPods(ctx context.Context, v host.View) (proxied bool, err error) {
	listing, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	pods, err := p.Kube.CoreV1().Pods("").List(listing, metav1.ListOptions{
		FieldSelector:   fields.Set{"spec.nodeName": p.Node, "spec.hostNetwork": "true"}.String(),
		ResourceVersion: "0", // from the API server's cache, which is indexed by node
	})
	if err != nil {
		return false, fault.Wait("can't list this node's pods: %w", err)
	}
	hasCNI := false
	for i := range pods.Items {
		pod := &pods.Items[i]
		cni, proxy := installsCNI(pod), pod.Labels["k8s-app"] == "kube-proxy"
		if hasCNI, proxied = hasCNI || cni, proxied || proxy; cni || proxy {
			if err := p.judge(ctx, v, pod); err != nil {
				return false, err
			}
		}
	}
	const hint = "if this lasts, see the add-ons in agent fleet"
	switch {
	case p.Calico && !hasCNI:
		return false, fault.Wait("this node has no calico-node pod yet").Hint(hint)
	case p.KubeProxy && !proxied:
		return false, fault.Wait("this node has no kube-proxy pod yet").Hint(hint)
	}
	return proxied, nil
}

// installsCNI knows a CNI's pod, whichever CNI it is, by the directory that it must write to.
func installsCNI(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet" && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.HostPath != nil && path.Clean(volume.HostPath.Path) == "/etc/cni/net.d"
	})
}

func (p *PodNetwork) judge(ctx context.Context, v host.View, pod *corev1.Pod) error {
	if kube.PodReady(pod) || pod.DeletionTimestamp != nil {
		return nil
	}
	name, age := pod.Namespace+"/"+pod.Name, time.Since(pod.CreationTimestamp.Time)
	runs, _ := runsOf(ctx, p.Runtime, pod.Namespace, pod.Name) // the pod's status will do without them
	if trouble := p.Kube.PodTrouble(ctx, pod); trouble != nil && len(runs) > 0 {
		if said := lastWords(v, runs[0]); said != "" && !strings.Contains(trouble.Error(), said) {
			return fmt.Errorf("%w; its log says: %s", trouble, said)
		}
		return trouble
	} else if trouble != nil && saysWhyItWaits(pod) {
		return trouble
	}
	if len(runs) == 0 && age > afterStart {
		if said := kubelet.PodError(ctx, v, name); said != "" {
			return fault.Wait("pod %s can't start: %s", name, kube.Brief(said)).Hint("for more: journalctl -u kubelet")
		}
	}
	// While a rolling update replaces the pod, its routes and rules stay in the kernel.
	if replaces := pod.CreationTimestamp.After(state.JoinedAt(v).Add(time.Minute)); replaces && age < replacementGrace {
		return nil
	}
	return fault.Wait("pod %s is not ready", name).Hint("if this lasts, on a control plane: kubectl -n %s describe pod %s", pod.Namespace, pod.Name)
}

func saysWhyItWaits(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Message != ""
	})
}

// findDNS returns the zero address if the cluster is meant to have no DNS Service, and has none.
func (p *PodNetwork) findDNS(ctx context.Context) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	service, err := p.Kube.CoreV1().Services(metav1.NamespaceSystem).Get(ctx, "kube-dns", metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && !p.CoreDNS:
		return netip.Addr{}, nil
	case err != nil:
		return netip.Addr{}, fault.Wait("can't find the cluster's DNS Service: %w", err)
	}
	address, _ := netip.ParseAddr(service.Spec.ClusterIP) // a headless Service has none to ask
	return address, nil
}
