package calico

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

var nodePods = metav1.ListOptions{LabelSelector: "k8s-app=" + nodeName}

// NetworkGate holds another add-on's workloads back until some node can give a pod an address. It
// works with any CNI.
func NetworkGate(env addon.Env) *addon.Gate {
	return &addon.Gate{
		WorkloadsOnly: true,
		Wait:          func(ctx context.Context) error { return awaitNetwork(ctx, env) },
		Watch: func(ctx context.Context, changed func()) {
			kube.WatchAll(
				env.Kube.CachedNodes().Watch,
				kube.Watch(env.Kube.CoreV1().Pods(namespace), nodePods),
			)(ctx, changed)
		},
	}
}

// awaitNetwork looks at Calico's pods as well as the nodes. A node is Ready as soon as Calico's CNI
// file is there, but pods fail, and back off, until calico-node runs. They don't need it to be
// ready, which takes some seconds more.
func awaitNetwork(ctx context.Context, env addon.Env) error {
	nodes, err := env.Kube.CachedNodes().List(ctx)
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	pods, err := env.Kube.CoreV1().Pods(namespace).List(ctx, nodePods)
	if err != nil {
		return fmt.Errorf("list Calico's pods: %w", err)
	}
	starting := map[string]bool{}
	for _, pod := range pods.Items {
		starting[pod.Spec.NodeName] = pod.Status.Phase != corev1.PodRunning
	}
	for _, node := range nodes {
		if ready, _ := kube.NodeReady(node); ready && !starting[node.Name] {
			return nil
		}
	}
	for _, pod := range pods.Items {
		if trouble := env.Kube.PodTrouble(ctx, &pod); trouble != nil {
			return fmt.Errorf("no node has a pod network yet: %w", trouble)
		}
	}
	if !env.Spec.CalicoEnabled() {
		return fault.Wait("no node has a pod network yet").Hint("Calico is off: install another CNI, for instance under manifests")
	}
	return fault.Wait("no node has a pod network yet")
}

// Outage returns Calico's failure, if it has one that would break other pods. Ask it once another
// pod has failed: it allows Calico no time to start, so that it is never blamed too late.
func Outage(ctx context.Context, client *kube.Client) error {
	node := kube.Workload{Kind: kube.DaemonSet, Namespace: namespace, Name: nodeName, Optional: true}
	err := client.WorkloadHealth(ctx, node)
	if err == nil {
		err = client.WorkloadReady(ctx, node)
	}
	if err != nil {
		return fmt.Errorf("the pod network needs Calico: %w", err)
	}
	return nil
}
