package steps

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/termination"
)

// leave acts on a Spot notice or an Auto Scaling termination. It needs no other step: the lifecycle
// hook also holds an instance that never managed to join.
func leave(n *Node) engine.Step {
	node := &termination.Node{
		Name: n.Name, Notices: n.IMDS, Kube: n.Kube,
		CompleteHook: func(ctx context.Context) error { return n.EC2.CompleteLifecycle(ctx, n.Instance.ID) },
	}
	if n.ControlPlane() {
		node.LeaveEtcd = n.leaveEtcd
	}
	return engine.Step{
		Name: "leaving", Mode: engine.Duty, Advisory: true, Every: 5 * time.Second,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) { return planFinding(node.Check(ctx, v)) },
		Apply: node.Apply,
	}
}

// leaveEtcd removes this node's member, unless it is the last voter. That one's disk is about to go
// with the instance, so it takes a last backup instead.
func (n *Node) leaveEtcd(ctx context.Context, m *host.Machine) error {
	if !n.runsEtcd() {
		return nil
	}
	// The other members can still answer if an earlier try got through, and ours has stopped.
	addresses := []netip.Addr{n.Instance.PrivateIP}
	records, _ := n.Cluster.Members(ctx) // without SSM, our own member will do
	for _, record := range records {
		addresses = append(addresses, record.Address)
	}
	client, err := etcd.New(n.View, addresses...)
	if err != nil {
		return err
	}
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	self, ok := members.At(n.Instance.PrivateIP)
	if !ok {
		return nil
	}
	if err := client.Remove(ctx, self.ID); !errors.Is(err, etcd.ErrLastVoter) {
		return err
	}
	if n.Spec.Backup == nil {
		return nil
	}
	_, err = n.Backup(ctx, m)
	return err
}
