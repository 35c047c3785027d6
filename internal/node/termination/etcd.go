package termination

import (
	"context"
	"errors"
	"net/netip"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// EtcdMember is this control plane's etcd member.
type EtcdMember struct {
	View    host.View
	Address netip.Addr
	// Peers returns the address of every control plane that has registered.
	Peers func(context.Context) ([]netip.Addr, error)
	// Backup is nil if the cluster has no backups.
	Backup func(context.Context) error
}

// Leave removes the member from etcd. The last voter can't be removed, and its disk is about to be
// deleted with the instance, so it takes a last backup instead.
func (m EtcdMember) Leave(ctx context.Context) error {
	if !state.RunsEtcd(m.View) {
		return nil
	}
	// If an earlier try removed this member, it has stopped, and only the other members can confirm the
	// removal.
	peers, _ := m.Peers(ctx) // without SSM, ask this member alone
	client, err := etcd.New(m.View, append(peers, m.Address)...)
	if err != nil {
		return err
	}
	switch err := client.Leave(ctx, m.Address); {
	case !errors.Is(err, etcd.ErrLastVoter):
		return err
	case m.Backup == nil:
		return nil
	}
	return m.Backup(ctx)
}
