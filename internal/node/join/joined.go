package join

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// checkJoined looks after a node that has joined. The kubelet's credentials are all that it may
// ever change.
func (n *Node) checkJoined(ctx context.Context, v host.View, mark Mark) (engine.Finding, error) {
	if mark.Adopted {
		return engine.Finding{Note: "adopted"}, nil
	}
	if err := n.checkCredentials(v); err != nil {
		return engine.Differs("give the kubelet new credentials: %v", err), nil
	}
	if kubelet.ServingCertDamaged(v) {
		return engine.Differs("remove the kubelet's damaged serving certificate"), nil
	}
	if !n.ControlPlane {
		if endpoint := n.movedTo(ctx, v, mark); endpoint != "" {
			return engine.Differs("point the kubelet at %s, where the cluster now is", endpoint), nil
		}
		return engine.Finding{}, nil
	}
	if err := verify(v, kubeadm.Etcd.Manifest()); err != nil {
		return engine.Finding{Warning: fmt.Sprintf("a file of this control plane is damaged: %v", err)}, nil
	}
	return engine.Finding{}, nil
}

// checkCredentials leaves a worker's expired certificate to renewal, which needs its key as proof.
func (n *Node) checkCredentials(v host.View) error {
	if n.ControlPlane {
		return kubelet.CheckCredentials(v)
	}
	_, err := kubelet.ReadCredentials(v)
	return err
}

func (n *Node) mend(ctx context.Context, m *host.Machine, mark Mark) error {
	if n.ControlPlane {
		return n.startKubelet(ctx, m)
	}
	if kubelet.ServingCertDamaged(m) {
		return dropDamagedServingCert(m)
	}
	if n.checkCredentials(m) == nil {
		return n.follow(ctx, m, mark)
	}
	defer func() { _ = m.Remove(briefConf) }()
	cluster, err := n.approach(ctx, m)
	if err != nil {
		return err
	}
	if cluster.CAHash != mark.CAHash {
		return fault.Fail("the join data is for another CA than this node joined under").Hint("to start afresh: agent reset")
	}
	if err := n.enrol(ctx, m, cluster); err != nil {
		return err
	}
	return m.Units.Restart(ctx, kubelet.Unit)
}

func dropDamagedServingCert(m *host.Machine) error {
	if !kubelet.ServingCertDamaged(m) {
		return nil
	}
	return m.Remove(kubelet.ServingCert)
}

// movedTo returns the endpoint at which a worker's cluster has been restored, if it has. AWS is
// asked only while the known endpoint is silent, and its being down too is no error: a worker
// must come back from a reboot without it.
func (n *Node) movedTo(ctx context.Context, v host.View, mark Mark) string {
	probe, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	if _, err := n.Network.Kube(v, kubeadm.KubeletConf, "").Raw(probe, "/version"); err == nil {
		return ""
	}
	ctx, cancel = context.WithTimeout(ctx, probeLimit)
	defer cancel()
	join, err := n.Rendezvous.JoinData(ctx)
	credentials, _ := kubelet.ReadCredentials(v)
	if err != nil || join.CAHash != mark.CAHash || join.Endpoint == strings.TrimPrefix(credentials.Server, "https://") {
		return ""
	}
	return join.Endpoint
}

func (n *Node) follow(ctx context.Context, m *host.Machine, mark Mark) error {
	endpoint := n.movedTo(ctx, m.View(), mark)
	if endpoint == "" {
		return nil
	}
	// Stopping comes first, so that a crash can't leave the old address in a running kubelet. The
	// kubelet step starts one that is left stopped.
	if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
		return err
	}
	if err := kubelet.Point(m, "https://"+endpoint); err != nil {
		return err
	}
	return m.Units.Start(ctx, kubelet.Unit)
}
