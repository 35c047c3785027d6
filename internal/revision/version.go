package revision

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// Versions are what a node is to run, each written like 1.34.3. An empty one leaves what the node has.
type Versions struct {
	// Kubernetes is the version of kubeadm and kubectl, and so of a control plane's static pods.
	Kubernetes string `json:"kubernetes,omitempty"`
	Kubelet    string `json:"kubelet,omitempty"`
	// Etcd is the least version of etcd. kubeadm's own choice stays if it is newer.
	Etcd string `json:"etcd,omitempty"`
	// Issuers are those that a control plane's API server must accept, besides the ones that it does already.
	Issuers kubeadm.Issuers `json:"issuers,omitempty"`
}

// Plain returns the three numbers of a version or an image tag: 3.6.5 for v3.6.5-0. It returns "" for
// text that has none.
func Plain(text string) string {
	v, err := version.ParseGeneric(text)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", v.Major(), v.Minor(), v.Patch())
}

// Older reports whether version a comes before b. It is false if either is unknown.
func Older(a, b string) bool {
	if a == b || b == "" { // as for most nodes, most of the time
		return false
	}
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && first.LessThan(second)
}

// MinorSteps returns by how many minor versions to is ahead of from. It is 0 if either is unknown.
func MinorSteps(from, to string) int {
	first, errA := version.ParseGeneric(from)
	second, errB := version.ParseGeneric(to)
	if errA != nil || errB != nil {
		return 0
	}
	return int(second.Minor()) - int(first.Minor())
}

// EtcdFloor returns the patch release that every member must run before etcd goes from one version to
// another, or "" if there is none. Below 3.5.32, a promoted learner can turn back into one and a removed
// member can return, and the agent does both as a routine.
func EtcdFloor(from, to string) string {
	if MinorSteps(from, to) <= 0 {
		return ""
	}
	for _, floor := range []string{"3.5.32", "3.6.11"} {
		if MinorSteps(from, floor) == 0 && Older(from, floor) {
			return floor
		}
	}
	return ""
}
