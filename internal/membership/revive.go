package membership

import (
	"context"
	"fmt"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
)

// Revive makes this machine the one control plane of a cluster whose shared PKI and etcd data have
// been put in place, after [Node.Stop]. It only marks the disk: [Node.Apply] does the rest, which
// includes putting the new address in cluster-info and in kube-proxy's configuration.
func (n *Node) Revive(m *host.Machine) error {
	if err := pki.VerifyShared(m); err != nil {
		return err
	}
	if !m.Exists(etcdData) {
		return fmt.Errorf("%s holds no data to revive", etcd.DataDir)
	}
	if err := flush(m); err != nil {
		return err
	}
	mark := n.newMark(Reviving)
	var err error
	if mark.CAHash, err = pki.CAHash(m); err != nil {
		return err
	}
	return mark.write(m)
}

// rebuild has kubeadm make this node's own files anew, around the shared PKI and etcd's data.
func (n *Node) rebuild(ctx context.Context, m *host.Machine, mark Mark) (Mark, error) {
	if err := n.Stop(ctx, m); err != nil {
		return mark, err
	}
	// kubeadm would make a new CA in place of a missing one.
	if err := pki.VerifyShared(m); err != nil {
		return mark, err
	}
	if err := moveAside(m, "before-restore", present(m, ownFiles())); err != nil {
		return mark, err
	}
	_, err := n.prepareFounder(ctx, m)
	return mark.at(Seeding), err
}
