package spec

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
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
// only warn of a field that they don't know, so a slip would go unnoticed.
func (r *reader) upstream(v *value, t upstreamType) any {
	section, _ := r.typed(v, t.Type).(map[string]any)
	// A whole file may be pasted in, header and all.
	for _, header := range [][2]string{{"apiVersion", t.apiVersion}, {"kind", t.Name()}} {
		if given := v.get(header[0]); !given.empty() && given.text() != header[1] {
			r.report(given, "want %s, not %s", header[1], quote(given.text()))
		}
		delete(section, header[0])
	}
	return section
}

// decodesItself reports whether t has a JSON form of its own, as durations and quantities do.
func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// typed returns v as the JSON that t expects, or nil for nothing.
func (r *reader) typed(v *value, t reflect.Type) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if v.unreadable || v.empty() && (t.Kind() != reflect.String || v.node.ShortTag() == nullTag) {
		return nil
	}
	if decodesItself(t) {
		return r.selfDecoding(v, t)
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return r.typedMap(v, t)
	case reflect.Slice:
		return r.typedList(v, t)
	case reflect.String:
		r.want(v, scalar, "text")
		return v.text()
	case reflect.Bool:
		return r.boolean(v)
	case reflect.Float32, reflect.Float64:
		f, err := strconv.ParseFloat(v.text(), 64)
		if err != nil || !json.Valid([]byte(strconv.FormatFloat(f, 'g', -1, 64))) {
			r.reject(v, "want a number")
		}
		return f
	}
	n := r.integer(v)
	if zero := reflect.Zero(t); zero.CanInt() && t.OverflowInt(n) || zero.CanUint() && (n < 0 || t.OverflowUint(uint64(n))) {
		r.report(v, "%d is out of range", n)
	}
	return n
}

func (r *reader) typedMap(v *value, t reflect.Type) any {
	if !r.want(v, mapping, "a map") {
		return nil
	}
	out := make(map[string]any, len(v.children))
	set := func(child *value, t reflect.Type) {
		if content := r.typed(child, t); content != nil {
			out[child.key] = content
		}
	}
	if t.Kind() == reflect.Map {
		for _, child := range v.children {
			set(child, t.Elem())
		}
		return out
	}
	fields := r.fieldsOf(t, "json")
	r.unknownFields(v, fields)
	for _, f := range fields {
		if child, ok := v.byKey[f.name]; ok {
			set(child, f.Type)
		}
	}
	return out
}

func (r *reader) typedList(v *value, t reflect.Type) any {
	if v.kind == mapping {
		if t.Elem() == reflect.TypeFor[kubeadm.Arg]() {
			r.reject(v, "since v1beta4 this is a list: write - {name: FLAG, value: VALUE} for each flag")
		}
		r.reject(v, "want a list, not a map")
		return nil
	}
	items := make([]any, len(v.items()))
	for i, item := range v.items() {
		if items[i] = r.typed(item, t.Elem()); items[i] == nil {
			r.report(item, "an empty entry")
		}
	}
	return items
}

// selfDecoding lets t judge v: as YAML reads it, and failing that as text.
func (r *reader) selfDecoding(v *value, t reflect.Type) any {
	var err error
	for _, candidate := range []any{r.untyped(v), v.text()} {
		var encoded []byte
		if encoded, err = json.Marshal(candidate); err == nil {
			err = json.Unmarshal(encoded, reflect.New(t).Interface())
		}
		if err == nil {
			return candidate
		}
	}
	if strings.Contains(t.Name(), "Duration") {
		r.reject(v, "want a duration with its unit, such as 90s, 5m or 24h, not %s", quote(v.text()))
	}
	r.reject(v, "not a valid %s: %s", t.Name(), quote(err.Error()))
	return nil
}
