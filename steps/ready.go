package steps

import (
	"context"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// ready waits for the Node to be Ready, and passes on the kubelet's word for why it isn't.
func ready(n *Node) engine.Step {
	registration := n.registration()
	return engine.Step{
		Name:  "ready",
		Needs: []string{"registered"},
		Every: 15 * time.Second,
		Wake:  n.watchNode(),
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			node, err := registration.Node(ctx, v)
			if err != nil {
				return finding, err
			}
			if n.ControlPlane() && n.Spec.Kubernetes.Endpoint != "" {
				finding.Warning = loopBack(ctx, n.Spec.Kubernetes.Endpoint)
			}
			why := "it has reported nothing yet"
			for _, condition := range node.Status.Conditions {
				if condition.Type == corev1.NodeReady {
					if condition.Status == corev1.ConditionTrue {
						return finding, nil
					}
					why = condition.Message
				}
			}
			return finding, fault.Wait("the Node is not Ready: %s", why)
		},
	}
}

// loopBack says so if a control plane can't reach its own load balancer. The agent and the kubelet
// don't need to, but kube-proxy does.
func loopBack(ctx context.Context, endpoint string) string {
	conn, err := (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", endpoint)
	if err != nil {
		return fmt.Sprintf("this control plane can't reach the load balancer, which its kube-proxy needs (%v); "+
			"on a Network Load Balancer, a blocked loop-back means that client IP preservation is on", err)
	}
	_ = conn.Close()
	return ""
}
