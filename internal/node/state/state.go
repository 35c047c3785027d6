// Package state says whether this machine has joined a cluster, whether it was adopted, and whether it
// runs etcd. It looks only at the disk, so it answers without a network.
package state

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// HasJoined reports whether the agent has finished making this machine a node, or has adopted it.
func HasJoined(v host.View) bool {
	j, _ := ReadJoin(v) // the identity step reports a file that can't be read
	return j.Stage == Joined
}

// JoinedAt returns when the node joined, or the zero time if it hasn't.
func JoinedAt(v host.View) time.Time {
	if info, err := v.Stat(JoinPath); err == nil && HasJoined(v) {
		return info.ModTime()
	}
	return time.Time{}
}

// InCluster reports whether the machine has begun to take part in a cluster, by whatever means: it
// has a kubelet's credentials or etcd's data. That is true earlier than HasJoined.
func InCluster(v host.View) bool {
	return v.Exists(kubeadm.KubeletConf) || v.Exists(kubeadm.EtcdMemberDir)
}

// IsNew reports whether the machine has no part in a cluster yet, and no join or restore has tied it to one.
func IsNew(v host.View) bool {
	j, err := ReadJoin(v)
	return err == nil && !j.Bound() && !InCluster(v)
}

// Adopted reports whether something other than the agent made this machine a node.
func Adopted(v host.View) bool {
	if j, _ := ReadJoin(v); j.Stage != "" {
		return j.Adopted
	}
	return v.Exists(kubeadm.KubeletConf) && !v.Exists(kubelet.DropIn)
}

// RunsEtcd reports whether the machine has an etcd member. That is false on a worker, on a control
// plane that has yet to join etcd, and where etcd is external.
func RunsEtcd(v host.View) bool { return v.Exists(kubeadm.Etcd.Manifest()) }

// EtcdTag returns the tag of the image in etcd's manifest, or "".
func EtcdTag(v host.View) string {
	data, _ := v.ReadFile(kubeadm.Etcd.Manifest())
	pod, err := ParsePod(data)
	if err != nil {
		return "" // the health steps report a manifest that is missing or damaged
	}
	for _, container := range pod.Spec.Containers {
		if container.Name == string(kubeadm.Etcd) {
			return kubeadm.ImageTag(container.Image)
		}
	}
	return ""
}

// KubeletShouldRun reports whether the kubelet has all that it needs. While its credentials are
// damaged or etcd's data is missing, the join step reports that, and starts the kubelet once it can
// run.
func KubeletShouldRun(v host.View) bool {
	j, _ := ReadJoin(v)
	return j.Stage == Joined && j.CheckData(v) == nil && kubelet.CheckCredentials(v) == nil && len(kubelet.DamagedServingFiles(v)) == 0
}
