package kubelet

import (
	"context"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// checkCgroups refuses a machine with cgroup v1 if the kubelet would, as it does from 1.35. kubeadm and
// the kubelet would each say so later, and name only their own half of the remedy.
func (s Settings) checkCgroups(ctx context.Context, v host.View, wanted []host.File) error {
	if !v.Exists("/sys/fs/cgroup/memory") {
		return nil
	}
	config := struct {
		FailCgroupV1 bool `json:"failCgroupV1"`
	}{true}
	for _, layer := range configLayers(v, wanted) {
		_ = yaml.Unmarshal(layer, &config) // the kubelet says what is wrong with a file
	}
	if fail, err := strconv.ParseBool(s.Flags["fail-cgroupv1"]); err == nil {
		config.FailCgroupV1 = fail
	}
	if !config.FailCgroupV1 {
		return nil
	}
	installed, err := artifact.Kubelet("").Installed(ctx, v)
	if err != nil || installed == "" || revision.Older(installed, "1.35") {
		return err
	}
	return fault.Fail("this machine has cgroup v1, and the kubelet %s needs cgroup v2", installed).
		Hint("use an image with cgroup v2; or set failCgroupV1: false in kubelet.config, and add SystemVerification to kubernetes.ignorePreflightErrors")
}
