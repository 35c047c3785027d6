package steps

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// kubeletService gives the kubelet its unit and settings. Joining starts it; from then on this
// step keeps it running, and says why if it won't.
func kubeletService(n *Node) engine.Step {
	var (
		files   kubeletFiles
		service host.Service
		monitor kubelet.Monitor
	)
	return engine.Step{
		Name:  "kubelet",
		Needs: append(n.untilJoined("images", "commands-before"), "containerd", "proxy"),
		Every: 5 * time.Second,
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			if n.Adopted {
				return engine.Finding{Note: "keeps its own settings"}, monitor.Check(ctx, v)
			}
			if err := n.checkKubeletFlags(ctx, v); err != nil {
				return finding, err
			}
			if err := files.render(n, v); err != nil {
				return finding, err
			}
			service = files.service
			service.Files = slices.Concat(service.Files, kubelet.UnitFile(v))
			// Damaged credentials and missing data are the next step's business, so they must not stop this one.
			mark, _ := join.ReadMark(v)
			shouldRun := mark.Stage == join.Joined && mark.CheckData(v) == nil &&
				kubelet.CheckCredentials(v) == nil && !kubelet.ServingCertDamaged(v)
			service.IfStarted = !shouldRun
			if finding.Changes, err = host.Diff(v, files.registration...); err != nil {
				return finding, err
			}
			changes, err := service.Check(ctx, v)
			if finding.Changes = append(finding.Changes, changes...); err != nil || len(finding.Changes) > 0 || !shouldRun {
				return finding, err
			}
			return finding, monitor.Check(ctx, v)
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			if err := m.Write(files.registration...); err != nil {
				return err
			}
			return service.Apply(ctx, m)
		},
	}
}

// kubeletFiles are kept from one check to the next, since rendering is most of an idle node's work.
type kubeletFiles struct {
	service      host.Service
	registration []host.File
	// What they were rendered for.
	cpus, memory int
	resolvConf   string
}

func (f *kubeletFiles) render(n *Node, v host.View) error {
	cpus, memory, err := kubelet.Size(v)
	if err != nil {
		return err
	}
	resolvConf := kubelet.ResolvConf(v)
	if f.cpus == cpus && f.memory == memory && f.resolvConf == resolvConf {
		return nil
	}
	settings := n.kubeletSettings(cpus, memory, resolvConf)
	service, err := settings.Service()
	if err != nil {
		return err
	}
	registration, err := settings.Registration()
	if err != nil {
		return err
	}
	*f = kubeletFiles{service, registration, cpus, memory, resolvConf}
	return nil
}

func (n *Node) kubeletSettings(cpus, memoryMiB int, resolvConf string) kubelet.Settings {
	s := kubelet.Settings{
		Kubelet: kubeadm.Kubelet{
			ProviderID: n.Instance.ProviderID(), CRISocket: containerd.Endpoint, ResolvConf: resolvConf,
			CPUs: cpus, MemoryMiB: memoryMiB, Extra: n.Profile.Kubelet.Config,
		},
		NodeName: n.Name,
		Address:  n.Instance.PrivateIP,
		Flags:    ecr.KubeletArgs(),
		Labels: map[string]string{
			corev1.LabelTopologyRegion:     n.Instance.Region,
			corev1.LabelTopologyZone:       n.Instance.Zone,
			corev1.LabelInstanceTypeStable: n.Instance.Type,
		},
	}
	maps.Copy(s.Flags, n.Profile.Kubelet.ExtraArgs)
	maps.Copy(s.Labels, n.Profile.Labels)
	for _, t := range n.Profile.Taints {
		s.Taints = append(s.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	own := corev1.Taint{Key: kubeadm.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
	if n.ControlPlane() && !slices.ContainsFunc(s.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&own) }) {
		s.Taints = append(s.Taints, own)
	}
	return s
}

// checkKubeletFlags judges by the kubelet that is installed, which the spec's reader can't know.
func (n *Node) checkKubeletFlags(ctx context.Context, v host.View) error {
	for _, flag := range slices.Sorted(maps.Keys(n.Profile.Kubelet.ExtraArgs)) {
		removed := spec.KubeletFlagRemovedIn(flag)
		if removed == 0 {
			continue
		}
		installed, err := artifact.Kubelet("").Installed(ctx, v)
		if err != nil {
			return err
		}
		if have, err := version.ParseGeneric(installed); err == nil && int(have.Minor()) >= removed {
			return fault.Fail("the flag --%s was removed in Kubernetes 1.%d, and this kubelet is %s", flag, removed, installed).
				Hint("take it out of kubelet.extraArgs")
		}
	}
	return nil
}
