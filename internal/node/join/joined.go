package join

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// checkJoined looks after a node that has joined. It changes nothing but the kubelet's credentials.
func (n *Joiner) checkJoined(ctx context.Context, v host.View, joinState state.Join) (engine.Finding, error) {
	if joinState.Adopted {
		return engine.Finding{Note: "adopted"}, nil
	}
	// A registered worker gets a new certificate only by showing the key of an old one.
	if earlier := kubelet.EarlierClientCert(v); earlier != "" && !n.ControlPlane {
		return engine.Fix(engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
			if err := m.Symlink(earlier, kubelet.ClientCert); err != nil {
				return err
			}
			return m.Units.Restart(ctx, kubelet.Unit)
		}), "give the kubelet %s in place of its damaged client certificate", earlier), nil
	}
	if err := n.checkCredentials(v); err != nil {
		renew := func(ctx context.Context, m *host.Machine) error { return n.replaceCredentials(ctx, m, joinState) }
		return engine.Fix(engine.OnMachine(renew), "give the kubelet new credentials: %v", err), nil
	}
	if len(kubelet.DamagedServingFiles(v)) > 0 {
		drop := func(ctx context.Context, m *host.Machine) error {
			if n.ControlPlane {
				return n.startKubelet(ctx, m)
			}
			return dropDamagedServingCert(m)
		}
		return engine.Fix(engine.OnMachine(drop), "remove the kubelet's damaged serving certificate"), nil
	}
	if !n.ControlPlane {
		if endpoint := n.movedTo(ctx, v, joinState); endpoint != "" {
			return engine.Fix(follow(endpoint), "point the kubelet at %s, where the cluster now is", endpoint), nil
		}
		return engine.Finding{}, nil
	}
	if err := verify(v, kubeadm.Etcd.Manifest()); err != nil {
		return engine.Finding{Warning: fmt.Sprintf("a file of this control plane is damaged: %v", err)}, nil
	}
	return engine.Finding{}, nil
}

// checkCredentials accepts a worker's expired certificate. The certificates step replaces that, and
// needs the old key to prove which node is asking.
func (n *Joiner) checkCredentials(v host.View) error {
	if n.ControlPlane {
		return kubelet.CheckCredentials(v)
	}
	_, err := kubelet.ReadCredentials(v)
	return err
}

func (n *Joiner) replaceCredentials(ctx context.Context, m *host.Machine, joinState state.Join) error {
	if n.ControlPlane {
		return n.startKubelet(ctx, m)
	}
	err := dropDamagedServingCert(m)
	if err == nil {
		n.Cluster.Version, err = n.KubeadmVersion(ctx)
	}
	if err != nil {
		return err
	}
	defer func() { _ = m.Remove(temporaryConf) }()
	cluster, err := n.discover(ctx, m)
	if err != nil {
		return err
	}
	if cluster.CAHash != joinState.CAHash {
		return fault.Fail("the join data is for another CA than this node joined under").Hint("to start afresh: agent reset")
	}
	if err := n.requestCertificate(ctx, m, cluster); err != nil {
		return err
	}
	return m.Units.Restart(ctx, kubelet.Unit)
}

func dropDamagedServingCert(m *host.Machine) error {
	for _, name := range kubelet.DamagedServingFiles(m) {
		if err := m.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// movedTo returns the endpoint at which a worker's cluster has been restored, if it has. SSM is
// asked only while the known endpoint doesn't answer. If SSM doesn't either, that is not an error:
// a worker must come back from a reboot without AWS.
func (n *Joiner) movedTo(ctx context.Context, v host.View, joinState state.Join) string {
	probe, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	if _, err := n.Network.Kube(v, kubeadm.KubeletConf, "").Raw(probe, "/version"); err == nil {
		return ""
	}
	ctx, cancel = context.WithTimeout(ctx, probeLimit)
	defer cancel()
	join, err := n.Rendezvous.JoinData(ctx)
	credentials, _ := kubelet.ReadCredentials(v)
	if err != nil || join.CAHash != joinState.CAHash || join.Endpoint == strings.TrimPrefix(credentials.Server, "https://") {
		return ""
	}
	return join.Endpoint
}

// follow points a worker's kubelet at another endpoint.
func follow(endpoint string) engine.OnMachine {
	return func(ctx context.Context, m *host.Machine) error {
		release, err := kubelet.Lock(ctx, m)
		if err != nil {
			return err
		}
		defer release()
		// The kubelet is stopped first, so that a crash can't leave it running with the old address.
		// If it is left stopped, the kubelet step starts it.
		if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
			return err
		}
		if err := kubelet.Point(m, "https://"+endpoint); err != nil {
			return err
		}
		return m.Units.Start(ctx, kubelet.Unit)
	}
}
