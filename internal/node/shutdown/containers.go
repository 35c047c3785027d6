// Package shutdown lets pods end in good order when the machine shuts down, where the kubelet doesn't,
// and removes the finished pods that the kubelet's own graceful shutdown leaves behind.
package shutdown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/drain"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	unitName = "nodeboot-stop-pods.service"
	unitText = `# Written by nodeboot. At shutdown, this stops the containers that the kubelet has left running.
[Unit]
Description=Graceful end of pods at shutdown
# Units stop in reverse order: the kubelet, which would start the containers again, then this, then containerd.
After=containerd.service dbus.service network.target
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=-/usr/bin/agent stop-pods
TimeoutStopSec=%.0f

[Install]
WantedBy=multi-user.target
`
	// apiServerGrace is short because the API server would wait out any longer time for watches that never end.
	apiServerGrace = 3 * time.Second
	etcdGrace      = 10 * time.Second
	// leastGrace is what the kubelet gives a pod that asks for none.
	leastGrace = 2 * time.Second
	listLimit  = 3 * time.Second

	// criticalPriority is that of the class system-cluster-critical.
	criticalPriority = 2_000_000_000
)

// Service returns the unit that runs StopContainers at shutdown.
//
// The kubelet ends pods itself only if logind announces the shutdown, and only with the settings that it
// was started with. The unit needs neither logind nor a restart of the kubelet.
func Service() unit.Service {
	limit := listLimit + kubelet.OrdinaryPodsGrace + kubelet.CriticalPodsGrace + apiServerGrace + etcdGrace
	return unit.Service{Unit: unitName, Files: []host.File{
		{Path: "/etc/systemd/system/" + unitName, Data: fmt.Appendf(nil, unitText, limit.Seconds())},
	}}
}

// Runtime is the part of the container runtime that StopContainers uses.
type Runtime interface {
	Containers(context.Context) ([]containerd.Container, error)
	Stop(ctx context.Context, id string, grace time.Duration) error
}

// Node is a node that may be shutting down.
type Node struct {
	// Name is the name of the Node.
	Name    string
	Kube    *kube.Client
	Runtime Runtime
}

// stage is containers that stop together, and the longest grace period that they get.
type stage struct {
	limit      time.Duration
	containers []containerd.Container
}

// StopContainers stops every running container, each with its pod's grace period: ordinary pods, then
// critical ones, then the API server, and etcd last. It does nothing unless the machine is shutting
// down, so that stopping or restarting the unit is harmless.
func (n Node) StopContainers(ctx context.Context, v host.View) error {
	if target, err := v.Unit(ctx, "shutdown.target"); err != nil || target.Job != "start" {
		return err
	}
	all, err := n.Runtime.Containers(ctx)
	if err != nil {
		return err
	}
	ordinary, critical := &stage{limit: kubelet.OrdinaryPodsGrace}, &stage{limit: kubelet.CriticalPodsGrace}
	apiServer, etcd := &stage{limit: apiServerGrace}, &stage{limit: etcdGrace}
	priorities := sync.OnceValue(func() map[string]int32 { return n.priorities(ctx) })
	for _, c := range all {
		switch {
		case !c.Running:
		case runs(c, kubeadm.Etcd):
			etcd.containers = append(etcd.containers, c)
		case runs(c, kubeadm.APIServer):
			apiServer.containers = append(apiServer.containers, c)
		case isCritical(c, priorities()):
			critical.containers = append(critical.containers, c)
		default:
			ordinary.containers = append(ordinary.containers, c)
		}
	}
	for _, s := range []*stage{ordinary, critical, apiServer, etcd} {
		err = errors.Join(err, s.stop(ctx, n.Runtime))
	}
	return err
}

func (s *stage) stop(ctx context.Context, runtime Runtime) error {
	errs := make([]error, len(s.containers))
	var stopping sync.WaitGroup
	for i, c := range s.containers {
		stopping.Go(func() { errs[i] = runtime.Stop(ctx, c.ID, min(max(c.Grace, leastGrace), s.limit)) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

// priorities returns the priority of the node's pods by NAMESPACE/NAME, which the runtime doesn't
// know. It is empty if the API server doesn't answer.
func (n Node) priorities(ctx context.Context) map[string]int32 {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	pods, _ := n.pods(ctx)
	priorities := map[string]int32{}
	for _, pod := range pods {
		priorities[pod.Namespace+"/"+pod.Name] = *cmp.Or(pod.Spec.Priority, new(int32))
	}
	return priorities
}

func (n Node) pods(ctx context.Context) ([]corev1.Pod, error) {
	return drain.Node{Kube: n.Kube, Name: n.Name}.AllPods(ctx)
}

// isCritical judges a pod of unknown priority by its namespace.
func isCritical(c containerd.Container, priorities map[string]int32) bool {
	if priority, ok := priorities[c.Namespace+"/"+c.Pod]; ok {
		return priority >= criticalPriority
	}
	return c.Namespace == metav1.NamespaceSystem
}

func runs(c containerd.Container, component kubeadm.Component) bool {
	return c.Namespace == metav1.NamespaceSystem && c.Name == string(component) && strings.HasPrefix(c.Pod, component.Pod(""))
}
