// Package renewal keeps a node's certificates valid: it renews a control plane's in good time, and
// gets a worker a new one when the kubelet's has expired.
package renewal

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	turnLength = 5 * time.Minute

	// restartDue is made before any certificate is replaced, and removed once the control plane is
	// back. It is under /run because a reboot restarts the control plane anyway.
	restartDue = host.RunDir + "/restart/control-plane"
	// stopGrace is short because the API server would wait out any longer time for watches that never end.
	stopGrace = 3 * time.Second

	caWarning = 180 * 24 * time.Hour
)

// needRestart returns the static pods that read some of their certificates only when they start.
// etcd is not one: it reads its certificates for each new connection. So no renewal, at any moment
// and on any number of nodes at once, can cost etcd its quorum.
func needRestart() []kubeadm.Component {
	return []kubeadm.Component{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler}
}

// Runtime is the part of the container runtime that a restart uses.
type Runtime interface {
	Containers(context.Context) ([]containerd.Container, error)
	Stop(ctx context.Context, id string, grace time.Duration) error
}

// ControlPlane renews a control plane's certificates, and restarts the static pods that need it.
type ControlPlane struct {
	// Name is the name of the Node.
	Name string
	// Validity is how long a new certificate lasts. Renewal starts when less than Margin is left.
	Validity, Margin time.Duration

	Kube    *kube.Client
	Runtime Runtime
	// EtcdHealthy says which member is down, if one is.
	EtcdHealthy func(context.Context) error
	// TimeToLeave says how long the API server needs to leave the load balancer. Optional.
	TimeToLeave func(context.Context, host.View) time.Duration
}

// EtcdHealthy returns the real ControlPlane.EtcdHealthy of the node at an address.
func EtcdHealthy(v host.View, address netip.Addr) func(context.Context) error {
	return func(ctx context.Context) error {
		if !state.RunsEtcd(v) {
			return nil
		}
		client, err := etcd.New(v, address)
		if err != nil {
			return err
		}
		return client.AllHealthy(ctx)
	}
}

// Check finds what is due, with the next expiry as its note.
func (p *ControlPlane) Check(_ context.Context, v host.View) (engine.Finding, error) {
	leaves, err := readLeaves(v)
	if err != nil {
		return engine.Finding{}, err
	}
	finding := expiryFinding(v, leaves[0].cert.NotAfter, p.apply)
	if p.due(leaves) {
		finding.Changes = append(finding.Changes, host.Change{Summary: "renew the control plane's certificates"})
	}
	if len(finding.Changes) > 0 || v.Exists(restartDue) {
		finding.Changes = append(finding.Changes, host.Change{Summary: "restart the control plane", Restarts: string(kubeadm.APIServer)})
	}
	return finding, nil
}

func (p *ControlPlane) due(leaves []leaf) bool {
	return len(leaves) > 0 && time.Until(leaves[0].cert.NotAfter) < p.Margin
}

// apply goes as far as it can, and says what it is waiting for. It can be cut off anywhere.
func (p *ControlPlane) apply(ctx context.Context, m *host.Machine) error {
	leaves, err := readLeaves(m)
	if err != nil {
		return err
	}
	own, external := byAuthority(m, leaves)
	if err := p.renewAndRestart(ctx, m, own); err != nil || !p.due(external) {
		return err
	}
	return fault.Fail("renew %s: this node lacks the key of the CA %s", external[0].path, external[0].authority).
		Hint("with an external CA, issue the certificate there, and restart the control plane")
}

func (p *ControlPlane) renewAndRestart(ctx context.Context, m *host.Machine, leaves []leaf) error {
	if p.due(leaves) {
		if err := p.renew(ctx, m, leaves); err != nil {
			return err
		}
	}
	if !m.Exists(restartDue) {
		return nil
	}
	// A container that was created before the last file was written still has old certificates.
	var renewed time.Time
	for _, l := range leaves {
		if info, err := m.Stat(l.path); err == nil && info.ModTime().After(renewed) {
			renewed = info.ModTime()
		}
	}
	if err := p.stopOutdated(ctx, m, renewed); err != nil {
		return err
	}
	if _, err := p.Kube.Raw(ctx, "/readyz"); err != nil {
		return fault.Wait("the API server is not back since its certificates were renewed").Hint("see why: crictl ps -a")
	}
	if err := p.Kube.EndTurn(ctx, p.turn()); err != nil {
		return err
	}
	return m.Remove(restartDue)
}

// renew replaces all the certificates, so that they keep falling due together.
func (p *ControlPlane) renew(ctx context.Context, m *host.Machine, leaves []leaf) error {
	var files []host.File
	for _, l := range leaves {
		file, err := l.renewed(m, p.Validity)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	if !m.Exists(restartDue) {
		if err := p.takeTurn(ctx, leaves[0].cert); err != nil {
			return err
		}
	}
	// The certificate that expires first is written last, so that after a crash the renewal is still
	// due.
	slices.Reverse(files)
	return m.Write(append([]host.File{{Path: restartDue}}, files...)...)
}

func (p *ControlPlane) turn() kube.Turn { return kube.Turn{Node: p.Name, Purpose: kube.ForRenewal} }

// takeTurn waits for a good moment to restart the API server: every control plane is up, and this node
// has the turn. Close to the first expiry, it waits only for the turn. Once a certificate has expired
// it doesn't wait at all: this node serves no requests, and can't reach the Lease.
func (p *ControlPlane) takeTurn(ctx context.Context, first *x509.Certificate) error {
	left := time.Until(first.NotAfter)
	if left <= 0 {
		return nil
	}
	// Margin follows the spec. Raising the validity there makes a renewal due, but a certificate that
	// has most of its own life left is in no hurry.
	short := min(p.Margin/4, first.NotAfter.Sub(first.NotBefore)/12)
	urgent := left < short
	if !urgent {
		if err := p.EtcdHealthy(ctx); err != nil {
			return fault.Wait("renewal restarts the API server, so it waits until every control plane is up: %w", err)
		}
	}
	switch holder, err := p.Kube.TakeTurn(ctx, p.turn(), turnLength); {
	case err != nil && !urgent:
		return fmt.Errorf("ask for a turn to renew: %w", err)
	case holder.Purpose == kube.ForRollout && left < short/2:
		// A rollout's turn never expires, and one that is stuck must not cost the certificates.
	case err == nil && holder != p.turn():
		return fault.Wait("%s; this node renews its certificates after that", holder)
	}
	return nil
}

// stopOutdated stops the containers that were created before the renewal. The kubelet starts them again.
func (p *ControlPlane) stopOutdated(ctx context.Context, v host.View, renewed time.Time) error {
	containers, err := p.Runtime.Containers(ctx)
	if err != nil {
		return err
	}
	for _, component := range needRestart() {
		for _, c := range containers {
			if c.Running && c.Name == string(component) && c.Pod == component.Pod(p.Name) && c.Namespace == metav1.NamespaceSystem && c.Created.Before(renewed) {
				grace := stopGrace
				if component == kubeadm.APIServer && p.TimeToLeave != nil {
					grace += p.TimeToLeave(ctx, v)
				}
				if err := p.Runtime.Stop(ctx, c.ID, grace); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// expiryFinding gives the node's next expiry to status and to the metrics.
func expiryFinding(v host.View, next time.Time, apply engine.OnMachine) engine.Finding {
	return engine.Finding{
		Note: expiry(next), Warning: authorityWarning(v), Apply: apply,
		Gauges: map[string]float64{"certificate_expiry_timestamp_seconds": float64(next.Unix())},
	}
}

func authorityWarning(v host.View) string {
	for _, name := range []string{pki.ClusterCA, pki.EtcdCA, pki.FrontProxyCA} {
		file := path.Join(pki.Dir, name+".crt")
		if ca, err := pki.ReadCert(v, file); err == nil && time.Until(ca.NotAfter) < caWarning {
			return fmt.Sprintf("the CA %s %s, and the agent doesn't rotate CAs", file, expiry(ca.NotAfter))
		}
	}
	return ""
}

func expiry(t time.Time) string {
	verb := "expires "
	if t.Before(time.Now()) {
		verb = "expired "
	}
	return verb + t.UTC().Format("2006-01-02 15:04 MST")
}
