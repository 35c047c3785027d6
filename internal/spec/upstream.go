package spec

import (
	"reflect"
	"strings"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// upstreamType is a configuration format of Kubernetes that a section holds.
type upstreamType struct {
	reflect.Type
	apiVersion string
}

// upstreamSection finds the format of the section with that key, under outer.
func upstreamSection(outer, key string) (upstreamType, bool) {
	switch outer + "." + key {
	case "kubelet.config":
		return upstreamType{reflect.TypeFor[kubelet.KubeletConfiguration](), kubelet.SchemeGroupVersion.String()}, true
	case "kubernetes.clusterConfiguration":
		return upstreamType{reflect.TypeFor[kubeadm.ClusterConfiguration](), kubeadm.SchemeGroupVersion.String()}, true
	case "kubernetes.kubeProxy":
		return upstreamType{reflect.TypeFor[kubeproxy.KubeProxyConfiguration](), kubeproxy.SchemeGroupVersion.String()}, true
	}
	return upstreamType{}, false
}

// upstream reads a section against its upstream type. kubeadm and the kubelet
// only warn of a field that they don't know, so a misspelling would go unnoticed.
func (r *reader) upstream(v *yamldoc.Value, t upstreamType) any {
	// Say only this, since the old format's fields would each be refused too.
	if given := v.Get("apiVersion"); strings.HasPrefix(given.Text(), kubeadm.GroupName+"/v1beta") && given.Text() < t.apiVersion && t.Name() == "ClusterConfiguration" {
		r.Report(given, "want %s, not %s; convert the file with: kubeadm config migrate --old-config FILE", t.apiVersion, yamldoc.Quote(given.Text()))
		return nil
	}
	section, _ := r.Typed(v, t.Type).(map[string]any)
	// A whole file may be pasted in, header and all.
	for _, header := range [][2]string{{"apiVersion", t.apiVersion}, {"kind", t.Name()}} {
		if given := v.Get(header[0]); !given.Empty() && given.Text() != header[1] {
			r.Report(given, "want %s, not %s", header[1], yamldoc.Quote(given.Text()))
		}
		delete(section, header[0])
	}
	return section
}
