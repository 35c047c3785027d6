package kubelet

import (
	"cmp"
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// CheckConfig returns an error unless kubeadm's configuration of the kubelet is there and whole.
func CheckConfig(v host.View) error {
	data, err := v.ReadFile(kubeadm.KubeletConfigFile)
	if err != nil {
		return err
	}
	var config struct {
		StaticPodPath string `json:"staticPodPath"`
	}
	// kubeadm sorts the keys, so a file that isn't cut off before staticPodPath has all the important
	// ones.
	if err := yaml.Unmarshal(data, &config); err != nil || config.StaticPodPath == "" {
		return errors.New(kubeadm.KubeletConfigFile + " is incomplete")
	}
	return nil
}

// ClusterDomain returns the cluster's DNS domain, as kubeadm gave it to the kubelet.
func ClusterDomain(v host.View) string {
	var config struct {
		ClusterDomain string `json:"clusterDomain"`
	}
	data, _ := v.ReadFile(kubeadm.KubeletConfigFile)
	_ = yaml.Unmarshal(data, &config) // the kubelet reports a damaged file
	return cmp.Or(config.ClusterDomain, "cluster.local")
}

// KubeadmFiles returns what kubeadm's kubelet-start phase would write, given the cluster's shared
// configuration. The kubelet reads only the first, but `kubeadm upgrade` wants all three.
func KubeadmFiles(shared, nodeName, criSocket string) []host.File {
	return []host.File{
		{Path: kubeadm.KubeletConfigFile, Data: []byte(shared), Mode: 0o600},
		{Path: kubeadm.KubeletFlagsFile, Data: fmt.Appendf(nil, "KUBELET_KUBEADM_ARGS=\"--hostname-override=%s\"\n", nodeName)},
		{Path: kubeadm.KubeletInstanceConfig, Data: fmt.Appendf(nil, "containerRuntimeEndpoint: %q\n", criSocket)},
	}
}

// PrivateConfig returns kubeadm's configuration of the kubelet with mode 0600, if others may read it now.
func PrivateConfig(v host.View) []host.File {
	if info, err := v.Stat(kubeadm.KubeletConfigFile); err != nil || info.Mode().Perm()&0o077 == 0 {
		return nil
	}
	data, err := v.ReadFile(kubeadm.KubeletConfigFile)
	if err != nil {
		return nil // the kubelet reports it
	}
	return []host.File{{Path: kubeadm.KubeletConfigFile, Data: data, Mode: 0o600}}
}
