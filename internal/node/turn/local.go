package turn

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
	"github.com/nodeboot/nodeboot/internal/node/drain"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/programs"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Local is the real Node.
type Local struct {
	Machine *host.Machine
	// Site returns the node on the revision in force, or nil while that is unknown.
	Site func() *Site
	// Follow has the node's steps follow the record of turns.
	Follow func() error
	// Ahead returns what the node knows of the published revision.
	Ahead func() identity.Ahead
	// Statuses returns those of the daemon's steps.
	Statuses func() []engine.Status
	// Installed is told the versions on the disk.
	Installed func(programs.Versions)
}

// Site is a node on one revision.
type Site struct {
	Answer identity.Answer
	Config node.Config
	Kube   *kube.Client
	// On returns the node's answer on another revision.
	On func(ctx context.Context, revision string) (identity.Answer, error)
	// Open parses a spec.
	Open revision.Opener
	// Steps returns those by which a turn is judged. They are not the daemon's, since a step keeps state.
	Steps func() []engine.Step
	// Network names those of them that are about the pod network, and Shared all that the rest of the
	// cluster can make fail.
	Network, Shared []string
}

// Load implements Node. Another process may have written the record, so the steps are told of it too.
func (l *Local) Load() (state.Turns, error) {
	if err := l.Follow(); err != nil {
		return state.Turns{}, err
	}
	return state.ReadTurns(l.Machine)
}

// Store implements Node.
func (l *Local) Store(record state.Turns) error {
	if err := record.Write(l.Machine.Records()); err != nil {
		return err
	}
	return l.Follow()
}

// Look implements Node.
func (l *Local) Look(ctx context.Context) (Self, error) {
	site := l.Site()
	// A program that doesn't run has no version, and the turn that installed it must still go back.
	installed, err := programs.Installed(ctx, l.Machine)
	if err == nil {
		l.Installed(installed)
	}
	statuses := l.Statuses()
	self := Self{
		InForce: site.Answer.Held(), Adopted: site.Answer.Adopted, ControlPlane: site.Config.ControlPlane(),
		Installed: revision.Versions{
			Kubernetes: installed.Kubernetes, Kubelet: installed.Kubelet,
			Etcd: controlplane.InstalledEtcd(l.Machine), Issuers: controlplane.InstalledIssuers(l.Machine),
		},
		BootID: host.BootID(l.Machine), Pending: engine.HeldRestarts(statuses), Ahead: l.Ahead(),
	}
	// A control plane joins with the cluster's patch release, also if its kubeadm is newer.
	if pods := controlplane.RunningVersion(l.Machine); revision.Older(pods, installed.Kubernetes) {
		self.Installed.Kubernetes = revision.Plain(pods)
	}
	for _, step := range site.Steps() {
		if status := statusOf(statuses, step.Name); !status.State.Settled() {
			self.Unsettled = append(self.Unsettled, step.Name)
			self.Broken = self.Broken || status.Error != nil && !slices.Contains(site.Shared, step.Name)
		}
	}
	return self, ctx.Err()
}

func statusOf(statuses []engine.Status, step string) engine.Status {
	if at := slices.IndexFunc(statuses, func(s engine.Status) bool { return s.Name == step }); at >= 0 {
		return statuses[at]
	}
	return engine.Status{}
}

// Open implements Node.
func (l *Local) Open(ctx context.Context, name string) (Target, error) {
	site := l.Site()
	next, err := site.On(ctx, name)
	if err != nil {
		return Target{}, err
	}
	target := Target{Revision: next.Held(), Rollout: next.Spec.Rollout, ReportOnly: next.Spec.Reconcile.Mode == spec.Report}
	if name != site.Answer.Revision().Name() {
		// By the old profile's name, as the steward works it out: a turn restarts nothing that it doesn't expect.
		target.Effect = revision.EffectOn(site.Config.Profile.Name, site.Config.Spec, next.Spec)
		target.Effect.Changes = target.Effect.Changes || next.Profile.Name != site.Config.Profile.Name
	}
	target.Crowds = site.crowdedBy(ctx, l.Machine, next)
	return target, nil
}

// crowdedBy reports whether the node's pods won't fit under another revision's kubelet settings. It is false
// if that can't be known: a turn may be meant to bring the API back, and couldn't drain without it.
func (s *Site) crowdedBy(ctx context.Context, v host.View, answer identity.Answer) bool {
	machine, err := kubelet.ReadMachine(v)
	if err != nil {
		return false
	}
	next := s.Config
	next.Spec, next.Profile = answer.Spec, answer.Profile
	resize := next.Kubelet(machine).ResizeFrom(v, s.Config.Kubelet(machine))
	if !resize.Shrinks() {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, drain.RoundLimit)
	defer cancel()
	own, err := s.Kube.CoreV1().Nodes().Get(ctx, s.Config.Name, metav1.GetOptions{})
	if err != nil {
		return false
	}
	pods, err := drain.Node{Kube: s.Kube, Name: s.Config.Name}.AllPods(ctx)
	return err == nil && !resize.Fits(own, pods)
}

// Fetch implements Node.
func (l *Local) Fetch(ctx context.Context, turn state.Turn) (Fetched, error) {
	site, m := l.Site(), l.Machine
	opened, err := site.Open.Open(state.TurnPath, turn.Next.Spec)
	if err != nil {
		return Fetched{}, err
	}
	next := site.Config
	next.Spec, next.Versions = opened.Spec, turn.Order.Versions
	if next.Profile, err = opened.Spec.Profile(turn.Next.Profile); err != nil {
		return Fetched{}, err
	}
	set := next.Programs(m)
	if err := set.Fetch(ctx, m); err != nil {
		return Fetched{}, err
	}
	preview, err := controlplane.PreviewWith(ctx, m, next, set.Kubeadm(m))
	if err != nil {
		return Fetched{}, err
	}
	// If the revision changes how images are pulled, the turn's own steps pull them, before any program is
	// stopped for one.
	if !revision.EffectOn(site.Config.Profile.Name, site.Config.Spec, next.Spec).NewPulls {
		if err := containerd.PullMissing(ctx, m, preview.Images, next.Proxy().Env()); err != nil {
			return Fetched{}, err
		}
	}
	// Images that can't be named are left to the kubelet's own clearing up. A baked worker has a control plane's too.
	running, _ := controlplane.PreviewWith(ctx, m, site.Config, site.Config.Programs(m).Kubeadm(m))
	baked, _ := site.Config.Images(ctx, m)
	return Fetched{Etcd: preview.Etcd, Needs: preview.Images, Had: slices.Concat(running.Images, baked.ControlPlane)}, nil
}

// OthersHealthy implements Node.
func (l *Local) OthersHealthy(ctx context.Context) (members int, err error) {
	if !state.RunsEtcd(l.Machine) {
		return 0, nil
	}
	return controlplane.New(l.Site().Config, l.Machine).MayRestartEtcd(ctx, l.Machine)
}

// Restart implements Node. The static pods restart together, whenever they last started.
func (l *Local) Restart(ctx context.Context, names []string, from, to time.Time) error {
	for _, program := range names {
		if slices.Contains(revision.StaticPods(), program) {
			continue
		}
		run, err := l.Machine.UnitRun(ctx, program+".service")
		if err != nil {
			return err
		}
		if run.Since.Before(from) || !run.Since.Before(to) {
			continue
		}
		if err := l.restartAfter(ctx, program, func() error { return nil }); err != nil {
			return err
		}
	}
	if slices.Contains(names, string(kubeadm.Etcd)) {
		return controlplane.New(l.Site().Config, l.Machine).RestartAll(ctx, l.Machine, to)
	}
	return nil
}

// restartAfter makes a change, and restarts the kubelet or containerd, under the lock of that program's step.
func (l *Local) restartAfter(ctx context.Context, program string, change func() error) error {
	release, err := l.Machine.LockStep(ctx, program, func() {})
	if err != nil {
		return err
	}
	defer release()
	service := unit.Service{Unit: program + ".service", IfStarted: program == revision.Kubelet && !state.KubeletShouldRun(l.Machine)}
	return service.RestartAfter(ctx, l.Machine, change)
}

// LeaveBalancer implements Node.
func (l *Local) LeaveBalancer(ctx context.Context) {
	if config := l.Site().Config; config.ControlPlane() {
		controlplane.New(config, l.Machine).LeaveBalancer(ctx, l.Machine)
	}
}

// Reboot implements Node. It goes through logind, so the kubelet has its time to end the pods.
func (l *Local) Reboot(ctx context.Context) error {
	_, err := l.Machine.Run(ctx, "systemctl", "reboot")
	return err
}

// RemoveImages implements Node.
func (l *Local) RemoveImages(ctx context.Context, images []string) ([]string, error) {
	if len(images) == 0 {
		return nil, nil
	}
	return containerd.Dial(l.Machine.Path("/")).RemoveUnused(ctx, images)
}
