package kubeadm

import (
	"cmp"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

// EtcdQuotaFlag limits the size of etcd's database.
const EtcdQuotaFlag = "quota-backend-bytes"

// EtcdTag returns the tag that the user's ClusterConfiguration gives etcd's image, or "".
func EtcdTag(clusterConfiguration Fields) string {
	tag, _, _ := unstructured.NestedString(clusterConfiguration, "etcd", "local", "imageTag")
	return tag
}

// PinsEtcd reports whether the user, and not kubeadm, chooses etcd's version.
func PinsEtcd(clusterConfiguration Fields) bool { return EtcdTag(clusterConfiguration) != "" }

// NewestEtcdTag returns the tag with the newest version, and of equals the first. It ignores a later tag
// that is no version.
func NewestEtcdTag(newest string, others ...string) string {
	for _, tag := range others {
		have, errHave := version.ParseGeneric(newest)
		next, errNext := version.ParseGeneric(tag)
		if errHave == nil && errNext == nil && have.LessThan(next) {
			newest = tag
		}
	}
	return newest
}

// EtcdTagOf returns the tag under which Kubernetes publishes a version of etcd, such as 3.5.32.
func EtcdTagOf(version string) string { return version + "-0" }

// WithEtcdTag returns s with a tag for etcd's image, or s itself for "". kubeadm picks etcd's flags by it.
func (s Settings) WithEtcdTag(tag string) Settings {
	s.Extra = withEtcdTag(s.Extra, tag)
	return s
}

func withEtcdTag(fields Fields, tag string) Fields {
	if tag == "" {
		return fields
	}
	return merge(fields, Fields{"etcd": Fields{"local": Fields{"imageTag": tag}}})
}

// EtcdNeedsRoom reports whether a database is too close to a quota, for which 0 is etcd's default. An etcd
// that starts at its quota takes no write, not even those with which Kubernetes would free space.
func EtcdNeedsRoom(size, quota int64) bool {
	off := quota < 0
	return !off && size >= cmp.Or(quota, 2<<30)/4*3
}

// WithEtcdRoom returns s with a quota under which a database of this size can still grow.
func (s Settings) WithEtcdRoom(size int64) Settings {
	if config, err := s.typed(); err == nil {
		s.Extra = withEtcdRoom(s.Extra, config, size)
	}
	return s
}

func withEtcdRoom(fields Fields, config *v1beta4.ClusterConfiguration, size int64) Fields {
	var quota int64
	for _, arg := range extraArgs(config, Etcd) {
		if given, err := strconv.ParseInt(arg.Value, 10, 64); arg.Name == EtcdQuotaFlag && err == nil {
			quota = given
		}
	}
	if !EtcdNeedsRoom(size, quota) {
		return fields
	}
	raised := Fields{"name": EtcdQuotaFlag, "value": strconv.FormatInt(2*size, 10)}
	return merge(fields, Fields{"etcd": Fields{"local": Fields{"extraArgs": []any{raised}}}})
}

// EtcdJoin is what a new member needs beyond its cluster's ClusterConfiguration.
type EtcdJoin struct {
	InitialCluster string
	// Tag replaces kubeadm's choice, unless it is empty or the cluster pins one.
	Tag string
	// DatabaseSize is that of the other members, in bytes.
	DatabaseSize int64
}

// Fields returns those that make etcd join its peers rather than begin a cluster.
func (j EtcdJoin) Fields(cluster *v1beta4.ClusterConfiguration) Fields {
	fields := Fields{"etcd": Fields{"local": Fields{"extraArgs": []any{
		Fields{"name": "initial-cluster", "value": j.InitialCluster},
		Fields{"name": "initial-cluster-state", "value": "existing"},
	}}}}
	if local := cluster.Etcd.Local; local == nil || local.ImageTag == "" {
		fields = withEtcdTag(fields, j.Tag)
	}
	return withEtcdRoom(fields, cluster, j.DatabaseSize)
}
