package health

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// StaticPods judges a control plane's four static pods. It needs no API server.
type StaticPods struct {
	// Node is the name of this machine's Node.
	Node    string
	Runtime Runtime
}

// Check runs each pod's own probe, as the kubelet does. It reports the first pod that isn't ready,
// and looks at etcd first, because the others fail when it does.
func (s StaticPods) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	for _, c := range []kubeadm.Component{kubeadm.Etcd, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
		// An adopted cluster may have an external etcd, or run a component by other means.
		if !v.Exists(c.Manifest()) && state.Adopted(v) {
			continue
		}
		if err := s.Judge(ctx, v, c); err != nil {
			return engine.Finding{}, err
		}
	}
	return engine.Finding{}, nil
}

// WhyNoAPI returns why this node's API server doesn't answer, if its pod or etcd's shows a cause.
// It returns nil for pods that are only starting.
func (s StaticPods) WhyNoAPI(ctx context.Context, v host.View) error {
	for _, c := range []kubeadm.Component{kubeadm.Etcd, kubeadm.APIServer} {
		if !v.Exists(c.Manifest()) {
			continue
		}
		if err := s.Judge(ctx, v, c); errors.As(err, new(explained)) {
			return err
		}
	}
	return nil
}

// explained is a program's own account of a failure.
type explained string

func (e explained) Error() string { return string(e) }

// Judge returns why one pod is not ready, in the program's own words where it has left any.
func (s StaticPods) Judge(ctx context.Context, v host.View, c kubeadm.Component) error {
	container, err := readManifest(v, c)
	if err != nil {
		return fault.Wait("%s can't run: %w", c, explained(err.Error())).Hint("put the file back as kubeadm wrote it; another control plane's shows how")
	}
	probed, unready := probe(ctx, container)
	runs, err := runsOf(ctx, s.Runtime, metav1.NamespaceSystem, c.Pod(s.Node))
	hint := fmt.Sprintf("see its log: crictl ps -a --name %s, then crictl logs ID; its settings are in %s", c, c.Manifest())
	switch {
	case unready == nil && betweenCrashes(v, runs) && !s.lostAPIServer(ctx, c, runs[1]):
		return fault.Wait("%s does not stay up: %s", c, lastWords(v, runs[1])).Hint("%s", hint)
	case unready == nil && probed:
		return nil // an adopted node may have another runtime, whose containers can't be listed
	case err != nil:
		return err
	}
	if len(runs) == 0 || !runs[0].Running {
		if len(runs) > 0 {
			if said := lastWords(v, runs[0]); said != "" {
				return fault.Wait("%s exits: %w", c, explained(said)).Hint("%s", hint)
			}
		}
		if said := kubelet.PodError(ctx, v, metav1.NamespaceSystem+"/"+c.Pod(s.Node)); said != "" {
			return fault.Wait("%s can't start: %w", c, explained(kube.Brief(said))).Hint("for more: journalctl -u kubelet")
		}
		return fault.Wait("the kubelet has not started %s", c).Hint("if this lasts: journalctl -u kubelet")
	}
	switch {
	case unready == nil:
		return nil
	case errors.Is(unready, errUnauthorized):
		return fault.Wait("%s is not ready: %w", c, explained(unready.Error())).
			Hint("the kubelet's probes and joining nodes are anonymous: take anonymous-auth=false out of %s and the spec", c.Manifest())
	}
	return fault.Wait("%s is not ready: %w", c, unready).Hint("%s", hint)
}

// betweenCrashes reports whether a container has only just been restarted, after a short run. Runs
// from before the node joined or booted don't count, since those end for good reasons.
func betweenCrashes(v host.View, runs []containerd.Container) bool {
	const shortRun = 6 * time.Minute // a little over the kubelet's longest back-off
	if len(runs) < 2 || !runs[0].Running || !runs[0].Restart || time.Since(runs[0].Created) > afterCrash {
		return false
	}
	earlier := time.Since(runs[1].Created)
	uptime, known := host.Uptime(v)
	return earlier < shortRun && runs[1].Created.After(state.JoinedAt(v)) && (!known || earlier < uptime)
}

// lostAPIServer reports whether this node's API server has started since a run of the controller manager
// or the scheduler did. Those exit when they can't renew their Leases, which is no fault of theirs.
func (s StaticPods) lostAPIServer(ctx context.Context, c kubeadm.Component, run containerd.Container) bool {
	if c != kubeadm.ControllerManager && c != kubeadm.Scheduler {
		return false
	}
	servers, _ := runsOf(ctx, s.Runtime, metav1.NamespaceSystem, kubeadm.APIServer.Pod(s.Node)) // without them, nothing is excused
	return len(servers) > 0 && servers[0].Created.After(run.Created)
}

func readManifest(v host.View, c kubeadm.Component) (corev1.Container, error) {
	data, err := v.ReadFile(c.Manifest())
	if errors.Is(err, fs.ErrNotExist) {
		return corev1.Container{}, errors.New(c.Manifest() + " is missing")
	}
	var pod *corev1.Pod
	if err == nil {
		pod, err = state.ParsePod(data)
	}
	if err != nil {
		return corev1.Container{}, fmt.Errorf("%s: %w", c.Manifest(), err)
	}
	at := slices.IndexFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == string(c) })
	return pod.Spec.Containers[max(at, 0)], nil
}
