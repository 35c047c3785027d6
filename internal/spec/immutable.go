package spec

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// Immutable returns a failure that lists the changes from old to next which a
// running cluster can't take, or nil if there are none.
func Immutable(old, next *Cluster) error {
	var changes []string
	compare := func(field, before, after string) {
		if before != after {
			changes = append(changes, fmt.Sprintf("%s from %s to %s", field, yamldoc.Quote(before), yamldoc.Quote(after)))
		}
	}
	compare("name", old.Name, next.Name)
	compare("kubernetes.podCIDR", old.Kubernetes.PodCIDR, next.Kubernetes.PodCIDR)
	compare("kubernetes.serviceCIDR", old.Kubernetes.ServiceCIDR, next.Kubernetes.ServiceCIDR)
	if old.Kubernetes.Endpoint != "" { // a cluster without one can get one
		compare("kubernetes.endpoint", old.Kubernetes.Endpoint, next.Kubernetes.Endpoint)
	}
	compare("kubernetes.clusterConfiguration.networking.dnsDomain", old.Kubernetes.DNSDomain(), next.Kubernetes.DNSDomain())
	for _, name := range old.ProfileNames() {
		if kept, ok := next.Profiles[name]; ok {
			compare("profiles."+name+".role", string(old.Profiles[name].Role), string(kept.Role))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return fault.Fail("a running cluster can't change %s", strings.Join(changes, ", or ")).
		Hint("put the old value back, or start another cluster with agent publish --new-cluster")
}

// DNSDomain is the domain of the cluster's Services.
func (k Kubernetes) DNSDomain() string {
	networking, _ := k.ClusterConfiguration["networking"].(map[string]any)
	domain, _ := networking["dnsDomain"].(string)
	return cmp.Or(domain, "cluster.local")
}
