package revision

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// settingsCheck collects the settings of a spec on which a version's programs would exit.
type settingsCheck struct {
	minor    int
	problems []string
}

func checkSettings(version, etcd string, c *spec.Cluster) error {
	config, err := configurationOf(c)
	if err != nil {
		return fault.Fail("kubernetes.clusterConfiguration: %w", err).Hint(correctIt)
	}
	s := &settingsCheck{minor: minor(version)}
	s.controlPlane(config)
	s.etcd(etcd, config.Etcd.Local.ExtraArgs)
	s.gateMap("kubernetes.kubeProxy.featureGates", c.Kubernetes.KubeProxy)
	s.kubelet("defaults.kubelet", c.Defaults.Kubelet)
	for name, p := range c.Profiles {
		s.kubelet("profiles."+name+".kubelet", p.Kubelet)
	}
	if len(s.problems) == 0 {
		return nil
	}
	return fault.Fail("Kubernetes %s would not start with this spec: %s", version, strings.Join(set(s.problems), "; ")).
		Hint("take those settings out, in this revision or before it")
}

// since records a problem that begins with a minor version. 0 stands for none.
func (s *settingsCheck) since(minor int, place, what string) {
	if minor != 0 && s.minor >= minor {
		s.problems = append(s.problems, fmt.Sprintf("%s: %s since 1.%d", place, what, minor))
	}
}

func (s *settingsCheck) controlPlane(config *v1beta4.ClusterConfiguration) {
	const section = "kubernetes.clusterConfiguration."
	for name, on := range config.FeatureGates {
		s.gate(kubeadmGates, section+"featureGates", name, on)
	}
	for component, args := range map[string][]v1beta4.Arg{
		"apiServer": config.APIServer.ExtraArgs, "controllerManager": config.ControllerManager.ExtraArgs, "scheduler": config.Scheduler.ExtraArgs,
	} {
		for _, arg := range args {
			switch place, flag := section+component+".extraArgs", dashed(arg.Name); {
			case flag == "feature-gates":
				s.gateFlag(place, arg.Value)
			case component == "apiServer" && (flag == "cloud-provider" || flag == "cloud-config"):
				s.since(33, place, "--"+flag+" is gone")
			}
		}
	}
}

// etcd follows the flags in server/etcdmain and server/embed of each minor version.
func (s *settingsCheck) etcd(version string, args []v1beta4.Arg) {
	for _, arg := range args {
		var removed string
		switch name := arg.Name; {
		case name == "enable-v2", name == "experimental-enable-v2v3", name == "proxy", strings.HasPrefix(name, "proxy-"):
			removed = "3.6"
		case name == "discovery", name == "discovery-proxy", strings.HasPrefix(name, "experimental-"):
			removed = "3.7"
		}
		if removed != "" && version != "" && !Older(version, removed) {
			s.problems = append(s.problems, fmt.Sprintf("kubernetes.clusterConfiguration.etcd.local.extraArgs: --%s is gone since etcd %s", arg.Name, removed))
		}
	}
}

// kubeletFlagsRemoved adds to spec.KubeletFlagRemovedIn. A flag that is named there keeps a stored spec
// from opening, so a flag that a release of the agent has accepted is listed here instead.
var kubeletFlagsRemoved = map[string]int{
	"cloud-config": 34, "register-schedulable": 34,
	"application-metrics-count-limit": 37, "container-hints": 37, "enable-load-reader": 37,
	"event-storage-age-limit": 37, "event-storage-event-limit": 37, "log-cadvisor-usage": 37,
}

func (s *settingsCheck) kubelet(place string, k spec.Kubelet) {
	s.gateMap(place+".config.featureGates", k.Config)
	for field, value := range k.Config {
		s.kubeletValue(place+".config", field, fmt.Sprint(value))
	}
	for flag, value := range k.ExtraArgs {
		flag = dashed(flag)
		s.since(cmp.Or(spec.KubeletFlagRemovedIn(flag), kubeletFlagsRemoved[flag]), place+".extraArgs", "--"+flag+" is gone")
		if s.kubeletValue(place+".extraArgs", "--"+flag, value); flag == "feature-gates" {
			s.gateFlag(place+".extraArgs", value)
		}
	}
}

// kubeletValue follows pkg/kubelet/apis/config/validation.
func (s *settingsCheck) kubeletValue(place, name, value string) {
	switch on, _ := strconv.ParseBool(value); {
	case (name == "runOnce" || name == "--runonce") && on:
		s.since(32, place, name+" must be off")
	case (name == "containerLogMaxFiles" || name == "--container-log-max-files") && value == "1":
		s.since(33, place, name+" must be 2 or more")
	}
}

// gateMap checks the featureGates of a kubelet's or kube-proxy's configuration.
func (s *settingsCheck) gateMap(place string, config map[string]any) {
	gates, _ := config["featureGates"].(map[string]any)
	for name, on := range gates {
		s.gate(kubernetesGates, place, name, on == true)
	}
}

// gateFlag checks a value such as A=true,kube:B=false.
func (s *settingsCheck) gateFlag(place, value string) {
	for pair := range strings.SplitSeq(value, ",") {
		name, text, _ := strings.Cut(pair, "=")
		on, _ := strconv.ParseBool(strings.TrimSpace(text)) // a bad value stops every version
		s.gate(kubernetesGates, place, strings.TrimPrefix(strings.TrimSpace(name), "kube:"), on)
	}
}

// gate reports the latest change that refuses a gate's value.
func (s *settingsCheck) gate(history map[int]gateChanges, place, name string, on bool) {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), name) }
	for minor := s.minor; minor >= spec.OldestMinor; minor-- {
		switch changes := history[minor]; {
		case among(changes.removed):
			s.since(minor, place, "the feature gate "+name+" is gone")
			return
		case among(changes.lockedOn) && !on, among(changes.lockedOff) && on:
			s.since(minor, place, fmt.Sprintf("the feature gate %s is locked to %t", name, !on))
			return
		}
	}
}
