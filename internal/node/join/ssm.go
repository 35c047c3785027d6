package join

import (
	"context"
	"net/netip"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// InSSM returns the real Rendezvous, as one instance sees it.
func InSSM(cluster *rendezvous.Records, controlPlane bool, self rendezvous.Candidate) Rendezvous {
	return inSSM{cluster, controlPlane, self}
}

type inSSM struct {
	cluster      *rendezvous.Records
	controlPlane bool
	self         rendezvous.Candidate
}

// Decide tells even the cluster's founder to join once the cluster record exists. A node asks only
// when its disk holds no cluster, so a founder that asks has been reset, and founding again would make
// a second cluster.
func (r inSSM) Decide(ctx context.Context) (bool, error) {
	decision, err := r.cluster.Decide(ctx, r.self)
	return decision.Action == rendezvous.Found, err
}

func (r inSSM) Commit(ctx context.Context, caHash string) (string, error) {
	record, err := r.cluster.Commit(ctx, r.self.Instance, caHash)
	return record.CAHash, err
}

func (r inSSM) Publish(ctx context.Context, caHash string) (string, error) {
	record, err := r.cluster.Publish(ctx, r.self, caHash)
	return record.CAHash, err
}

func (r inSSM) CAHash(ctx context.Context) (string, error) {
	record, seen, err := r.cluster.Record(ctx)
	if err == nil && !seen {
		err = fault.Wait("no control plane has published the cluster yet").Hint("start the agent on one of its control planes")
	}
	return record.CAHash, err
}

func (r inSSM) Register(ctx context.Context) error { return r.cluster.Register(ctx, r.self.Member) }

func (r inSSM) Peers(ctx context.Context) ([]netip.Addr, error) {
	members, err := r.cluster.Members(ctx)
	var addresses []netip.Addr
	for _, member := range members {
		addresses = append(addresses, member.Address)
	}
	return addresses, err
}

func (r inSSM) JoinData(ctx context.Context) (kubeadm.Join, error) {
	data, err := r.cluster.JoinData(ssm.Sparingly(ctx))
	join := kubeadm.Join{Endpoint: data.Endpoint, CAHash: data.CAHash, Token: data.Token}
	if err == nil && r.controlPlane {
		var key rendezvous.CertificateKey
		key, err = r.cluster.CertificateKey(ctx)
		join.CertificateKey = key.Hex
	}
	return join, err
}
