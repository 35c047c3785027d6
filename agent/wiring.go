package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/coredns"
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/launch"
	"github.com/nodeboot/nodeboot/internal/node/termination"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
	"github.com/nodeboot/nodeboot/kubeadm"
	"github.com/nodeboot/nodeboot/steps"
)

// This file connects a node's steps to its machine, AWS and the cluster.

// localMachine returns this machine to a command that must be root to read or change it.
func localMachine() (*host.Machine, error) {
	if os.Geteuid() != 0 {
		return nil, fault.Fail("this command needs root").Hint("run it with sudo")
	}
	return host.Local(), nil
}

// thisNode is this machine as a node, for a command that runs beside the daemon or without it.
type thisNode struct {
	machine  *host.Machine
	metadata *imds.Client
	resolver *identity.Resolver
	// answer has the revision in force.
	answer identity.Answer
}

func findNode(c *cobra.Command) (n thisNode, err error) {
	if n.machine, err = localMachine(); err != nil {
		return n, err
	}
	n.metadata = imds.New("")
	if n.resolver, err = identity.NewResolver(c.Context(), n.machine, n.metadata, validate.Open); err != nil {
		return n, err
	}
	if n.answer, err = n.resolver.Resolve(c.Context(), n.machine); err != nil {
		return n, err
	}
	if warning := n.answer.Warning(); warning != "" {
		c.PrintErrln(printable("warning: " + warning))
	}
	n.resolver.AWS.SetProxy(n.answer.Config(n.resolver.Instance).Proxy().Func())
	return n, nil
}

func (n thisNode) env(answer identity.Answer) *steps.Env {
	return newEnv(n.machine, n.metadata, n.resolver, answer)
}

// published returns the node's answer on the published revision, or on its own if it can't take that.
func (n thisNode) published(ctx context.Context) (identity.Answer, error) {
	if n.answer.Ahead.Revision == "" {
		return n.answer, nil
	}
	return n.resolver.On(ctx, n.answer, n.answer.Ahead.Revision)
}

// openNode returns the node on the revision in force.
func openNode(c *cobra.Command) (*steps.Env, *host.Machine, error) {
	n, err := findNode(c)
	if err != nil {
		return nil, nil, err
	}
	return n.env(n.answer), n.machine, nil
}

// ownKube is the admin at the local API server on a control plane, and the kubelet on a worker.
func ownKube(v host.View, config node.Config) *kube.Client {
	if config.ControlPlane() {
		// The load balancer may not be up yet, or may not loop back to its caller.
		return kube.New(v, kubeadm.AdminConf, join.LocalServer(config.Instance.PrivateIP))
	}
	return kube.New(v, kubeadm.KubeletConf, "")
}

func newEnv(m *host.Machine, metadata *imds.Client, r *identity.Resolver, answer identity.Answer) *steps.Env {
	e := &steps.Env{Config: answer.Config(r.Instance), Adopted: answer.Adopted, View: m.View(), Records: m.Records(), IMDS: metadata, AWS: r.AWS, EC2: r.EC2}
	e.CoreDNSPatch = coredns.KubeadmPatch(e.Spec)
	e.STS = &sts.Client{Session: r.AWS, Account: e.Instance.Account, ClusterID: e.ClusterID, Identity: metadata.IdentityCredentials}

	parameters := r.Parameters
	e.Kube = ownKube(e.View, e.Config)
	if e.ControlPlane() {
		parameters = ssm.WithQuickRetry(ssm.New(r.AWS))
	}
	e.Store = rendezvous.New(parameters, answer.Saved.Prefix)
	e.Rendezvous = e.Store.Records(e.ClusterID)
	e.OtherControlPlanes = func(ctx context.Context) (ec2.Census, error) { return otherControlPlanes(ctx, e) }
	e.Backups = newBackupJob(e, r.AWS)
	e.Join = newJoiner(e)
	return e
}

func newJoiner(e *steps.Env) *join.Joiner {
	j := e.Joiner()
	j.Rendezvous = join.InSSM(e.Rendezvous, e.ControlPlane(), candidate(e))
	if e.ControlPlane() && e.Backups != nil {
		j.Restorer = newRestorer(e)
	}
	j.Network, j.StopPods = &join.Direct{}, join.RemovePods
	j.Prove = e.STS.Prove
	j.Staying = func(ctx context.Context) error {
		return cmp.Or(launch.GivenUp(e.View, e.Instance.ID), termination.Staying(ctx, e.IMDS))
	}
	j.KubeadmVersion = func(ctx context.Context) (string, error) { return artifact.Kubeadm("").Installed(ctx, e.View) }
	j.WhyNoAPI = e.StaticPods(e.View).WhyNoAPI
	j.Evidence = join.Evidence{OtherControlPlanes: e.OtherControlPlanes, Census: e.EC2.Census, HasBackups: e.Backups != nil}
	return j
}

func otherControlPlanes(ctx context.Context, e *steps.Env) (ec2.Census, error) {
	members, err := e.Rendezvous.Members(ctx)
	if err != nil {
		return ec2.Census{}, err
	}
	recorded := map[string]time.Time{}
	for _, m := range members {
		recorded[m.Instance] = m.Recorded
	}
	delete(recorded, e.Instance.ID)
	return e.EC2.Census(ctx, recorded)
}

// candidate is this control plane as it stands for election, or claims a restore.
func candidate(e *steps.Env) rendezvous.Candidate {
	return rendezvous.Candidate{Member: e.Member(), Adopt: e.Spec.Adopt, Terminated: e.EC2.Terminated, Traces: traces{e}}
}

// traces implements rendezvous.Traces.
type traces struct{ e *steps.Env }

func (t traces) ControlPlanes(ctx context.Context) ([]rendezvous.ControlPlane, error) {
	listed, err := t.e.EC2.Cluster(ctx, t.e.Spec.Name)
	return instances.ControlPlanes(t.e.Spec, listed), err
}

func (t traces) HasBackup(ctx context.Context) (bool, error) {
	if t.e.Backups == nil {
		return false, nil
	}
	return t.e.Backups.Bucket.Has(ctx, t.e.ClusterID)
}

func (t traces) EndpointAnswers(ctx context.Context) bool { return t.e.Join.EndpointAnswers(ctx) }

// newWork is a node's steps as the daemon takes them. The caller adds the steward's.
func newWork(e *steps.Env, answer identity.Answer) daemon.Work {
	work := daemon.Work{
		Identity: checkpoint.Identity{
			InstanceID: e.Instance.ID, Zone: e.Instance.Zone, Address: e.Instance.PrivateIP.String(),
			Cluster: e.Spec.Name, ClusterID: e.ClusterID, Profile: e.Profile.Name, Role: string(e.Profile.Role),
			NodeName: e.Name, Adopted: e.Adopted, Revision: answer.Revision().Name(),
		},
		Steps:      steps.Node(e),
		Interval:   e.Spec.Reconcile.Interval,
		ReportOnly: e.Spec.Reconcile.Mode == spec.Report,
		Leave:      answer.Leave,
	}
	if e.ControlPlane() {
		work.Steward = &daemon.Steward{After: e.JoinStep(), Election: kube.Election{Client: e.Kube, Identity: e.Instance.ID}}
	}
	return work
}

// lockMachine keeps the daemon's steps from changing the machine, and prints a message if it has to
// wait for one.
func lockMachine(ctx context.Context, c *cobra.Command, m *host.Machine) (release func(), err error) {
	return m.LockMachine(ctx, func() { c.PrintErrln("waiting for a step that is changing this machine; see: agent status") })
}
