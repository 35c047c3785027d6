package revision

import (
	"cmp"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Running holds a cluster's versions. One that is unknown is empty.
type Running struct {
	// Kubernetes is the control planes' version.
	Kubernetes    string
	OldestKubelet string
	Etcd          string
}

// kubeletSkew is how many minor versions a kubelet may be behind an API server.
const kubeletSkew = 3

const etcdTag = "kubernetes.clusterConfiguration.etcd.local.imageTag"

// CheckUpgrade says why a cluster can't go to a version of Kubernetes with the spec next, or returns nil.
func CheckUpgrade(running Running, version string, next *spec.Cluster) error {
	switch steps := MinorSteps(running.Kubernetes, version); {
	case !Supported(version):
		return fault.Fail("this agent runs Kubernetes 1.%d to 1.%d, and not %s", spec.OldestMinor, spec.NewestMinor, version).
			Hint("choose one of those, or install a newer agent first")
	case steps < 0:
		return fault.Fail("the cluster runs Kubernetes %s, and can't go back to the minor version of %s", running.Kubernetes, version).
			Hint("set kubernetes.version to %s or later; only a backup from before the upgrade leads back", running.Kubernetes)
	case steps > 1:
		return fault.Fail("the cluster runs Kubernetes %s, and %s is %d minor versions ahead", running.Kubernetes, version, steps).
			Hint("upgrade one minor version at a time: to a release of 1.%d first", minor(running.Kubernetes)+1)
	case steps > 0 && MinorSteps(running.OldestKubelet, version) > kubeletSkew:
		return fault.Fail("a kubelet runs %s, which is more than %d minor versions behind Kubernetes %s", running.OldestKubelet, kubeletSkew, version).
			Hint("replace the oldest nodes first, or bring them to %s; agent fleet lists the nodes", running.Kubernetes)
	}
	etcd := EtcdFor(running.Etcd, version, next)
	if minor(version) >= 36 && Older(etcd, "3.6") { // kubeadm gives etcd --feature-gates, whatever its tag
		return fault.Fail("the spec keeps etcd at %s, and Kubernetes %s needs 3.6 or later", etcd, version).Hint("first raise or remove %s", etcdTag)
	}
	return cmp.Or(CheckEtcdStep(running.Etcd, etcd), checkSettings(version, etcd, next))
}

// Supported reports whether this agent runs a version of Kubernetes.
func Supported(version string) bool {
	return minor(version) >= spec.OldestMinor && minor(version) <= spec.NewestMinor
}

// minor returns the 34 of 1.34.3, or 0 for what is no version 1.
func minor(version string) int {
	if !Older(version, "2.0") || Older(version, "1.0") {
		return 0
	}
	return MinorSteps("1.0", version)
}

// EtcdFor returns a version of etcd whose minor is the one that the cluster gets with a version of Kubernetes.
func EtcdFor(running, version string, next *spec.Cluster) string {
	if tag := kubeadm.EtcdTag(next.Kubernetes.ClusterConfiguration); tag != "" {
		return Plain(tag)
	}
	kubeadms := "3.5"
	switch {
	case minor(version) >= 37:
		kubeadms = "3.7"
	case minor(version) >= 34:
		kubeadms = "3.6"
	}
	if Older(kubeadms, running) {
		return running // an upgrade never takes etcd back
	}
	return kubeadms
}

// CheckEtcdStep says why etcd's members can't go from one version to another in turn, or returns nil.
func CheckEtcdStep(from, to string) error {
	switch steps := MinorSteps(from, to); {
	case steps < 0:
		return fault.Fail("the cluster runs etcd %s, whose data etcd %s can't open", from, to).Hint("set %s to %s or later", etcdTag, from)
	case steps > 1:
		return fault.Fail("the cluster runs etcd %s, and %s is %d minor versions ahead", from, to, steps).
			Hint("go one minor version at a time: set %s to a release of 3.%d first", etcdTag, MinorSteps("3.0", from)+1)
	}
	return nil
}
