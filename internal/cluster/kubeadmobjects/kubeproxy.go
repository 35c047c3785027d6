package kubeadmobjects

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/fault"
)

const (
	// The files in kube-proxy's ConfigMap.
	proxyConfigKey = "config.conf"
	proxyAccessKey = "kubeconfig.conf"
	// fieldPrefix begins the key of a field of the configuration, such as config/conntrack/min. Its value is JSON.
	fieldPrefix = "config/"
)

// proxyDefaults returns the fields that kubeadm fills in. kube-proxy has its own defaults for the rest.
func (a Addons) proxyDefaults() values {
	return leaves(manifest.Fields{
		"bindAddress": "0.0.0.0", "clusterCIDR": a.Settings.PodCIDR, "mode": "iptables",
		"clientConnection": manifest.Fields{"kubeconfig": "/var/lib/kube-proxy/" + proxyAccessKey},
	}, fieldPrefix)
}

// leaves returns every value in fields that is not a map.
func leaves(fields manifest.Fields, prefix string) values {
	all := values{}
	for name, value := range fields {
		if inner, ok := value.(manifest.Fields); ok {
			maps.Copy(all, leaves(inner, prefix+name+"/"))
		} else if text, _ := json.Marshal(value); value != nil { // it was decoded from JSON
			all[prefix+name] = string(text)
		}
	}
	return all
}

// proxyFields returns the fields of a configuration that are not at their defaults. They pass through the
// upstream type, as they do in kubeadm, so that 60s and 1m0s are the same.
func (a Addons) proxyFields(config []byte) (values, error) {
	typedLeaves := func(config []byte) (values, error) {
		var typed kubeproxy.KubeProxyConfiguration
		if err := yaml.Unmarshal(config, &typed); err != nil {
			return nil, err
		}
		typed.APIVersion, typed.Kind = "", ""
		var fields manifest.Fields
		data, err := json.Marshal(&typed)
		if err == nil {
			err = json.Unmarshal(data, &fields)
		}
		return leaves(fields, fieldPrefix), err
	}
	unset, err := typedLeaves(nil)
	if err != nil {
		return nil, err
	}
	fields, err := typedLeaves(config)
	defaults := a.proxyDefaults()
	maps.DeleteFunc(fields, func(key, value string) bool { return value == unset[key] || value == defaults[key] || value == "[]" })
	return fields, err
}

// namedProxyFields returns the fields that the spec names, also those that it sets to their defaults.
func (a Addons) namedProxyFields() (values, error) {
	config, err := json.Marshal(a.Settings.KubeProxy)
	if err != nil {
		return nil, fmt.Errorf("kubernetes.kubeProxy: %w", err)
	}
	fields, err := a.proxyFields(config)
	if err != nil {
		return nil, fmt.Errorf("kubernetes.kubeProxy: %w", err)
	}
	named := leaves(a.Settings.KubeProxy, fieldPrefix)
	for key := range named {
		named[key] = fields[key]
	}
	return named, nil
}

func (a Addons) liveProxyValues(live objects) (values, error) {
	have, err := a.proxyFields([]byte(live.data(proxyConfigKey)))
	if err != nil {
		return nil, unreadable(proxyConfigKey, err)
	}
	access, err := clientcmd.Load([]byte(live.data(proxyAccessKey)))
	if err != nil {
		return nil, unreadable(proxyAccessKey, err)
	}
	for _, cluster := range access.Clusters { // kubeadm writes one
		if cluster.Server != localServer(a.Host) {
			have[keyServer] = cluster.Server
		}
	}
	return have, nil
}

func unreadable(file string, err error) error {
	return fault.Fail("kube-proxy's %s can't be read: %w", file, err).Hint("correct it: kubectl -n kube-system edit configmap kube-proxy")
}

// editProxyFiles makes edits in the data of kube-proxy's ConfigMap.
func (a Addons) editProxyFiles(data manifest.Fields, edits map[string]edit) error {
	defaults := a.proxyDefaults()
	for key, e := range edits {
		var err error
		if field, ok := strings.CutPrefix(key, fieldPrefix); ok {
			err = editYAML(data, proxyConfigKey, func(config manifest.Fields) error {
				return setField(config, cmp.Or(e.To, defaults[key]), strings.Split(field, "/"))
			})
		} else if key == keyServer {
			err = editYAML(data, proxyAccessKey, func(access manifest.Fields) error {
				for _, entry := range manifest.List(access, "clusters") {
					manifest.Section(entry, "cluster")["server"] = cmp.Or(e.To, localServer(a.Host))
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func editYAML(data manifest.Fields, file string, change func(manifest.Fields) error) error {
	fields := manifest.Fields{}
	if err := yaml.Unmarshal([]byte(manifest.Text(data, file)), &fields); err != nil {
		return unreadable(file, err)
	}
	if err := change(fields); err != nil {
		return err
	}
	text, err := yaml.Marshal(fields)
	data[file] = string(text)
	return err
}

// setField gives a field a value in JSON, or removes it if that is empty.
func setField(config manifest.Fields, value string, path []string) error {
	if value == "" {
		unstructured.RemoveNestedField(config, path...)
		return nil
	}
	var decoded any
	err := json.Unmarshal([]byte(value), &decoded)
	manifest.Section(config, path[:len(path)-1]...)[path[len(path)-1]] = decoded
	return err
}
