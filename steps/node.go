package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
)

// Node returns the node's runbook. A step starts as soon as those that it needs are done.
func Node(e *Env) []engine.Step {
	list := []engine.Step{
		// The operating system.
		primaryInterface(e),
		hostname(e),
		swap(e),
		clock(),
		kubeletProxy(e),
		dataDisks(e),
		files(e),
		packages(e),
		modules(e),
		sysctls(e),
		timezone(e),
		guard(e),
		stopPods(e),
		podIMDS(e),

		// The runtime.
		binaries(e),
		containerRuntime(e),
		images(e),
		commandsBefore(e),
	}
	if e.ControlPlane() {
		list = append(list, apiFiles(e))
	}
	list = append(list,
		// The kubelet, and the cluster.
		kubeletService(e),
		inService(e),
		joinCluster(e),
		registered(e),
		ready(e),

		// From then on.
		commandsAfter(e),
		userKubeconfigs(e),
		certificates(e),
		endpoint(e),
		leaving(e),
		endedPods(e),
		gitOps(e),

		// Whether it works now.
		services(e),
		podNetwork(e),
	)
	if !e.ControlPlane() {
		return list
	}
	return append(list,
		podManifests(e),
		staticPods(e),

		// What keeps the cluster from being lost.
		etcdData(e),
		records(e),
		shutdownBackup(e),

		// Whether the cluster works now.
		stewardPresent(e),
		writes(e),
		etcdQuorum(e),
		controllers(e),
		addonsWork(e),
		lastBackup(e),
		clusterReport(e),
	)
}
