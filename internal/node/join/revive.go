package join

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// CheckDown returns an error while the cluster with this CA still answers. SSM knows only of control
// planes that ran the agent under this prefix, and others may be keeping the cluster alive.
func (n *Joiner) CheckDown(ctx context.Context, caHash string) error {
	join, _ := n.Rendezvous.JoinData(ctx) // it may well have expired
	for _, endpoint := range slices.Compact([]string{n.Cluster.Endpoint, join.Endpoint}) {
		if endpoint == "" {
			continue
		}
		if info, err := n.Network.ClusterInfo(ctx, endpoint); err == nil && offeredCA(info, caHash) != nil {
			return fault.Fail("the cluster still answers at %s, and a restore would make a second one with its CA", endpoint).
				Hint("let this node join it; or terminate all of its control planes first")
		}
	}
	return nil
}

// Revive makes this machine the one control plane of a cluster whose shared PKI and etcd data have
// been put in place, after [Joiner.Stop]. It only writes the join state. The join step does the rest,
// including putting the new address in cluster-info and in kube-proxy's configuration.
func (n *Joiner) Revive(m *host.Machine) error {
	if err := pki.VerifyShared(m); err != nil {
		return err
	}
	if !m.Exists(kubeadm.EtcdMemberDir) {
		return fmt.Errorf("%s holds no data to revive", kubeadm.EtcdDataDir)
	}
	if err := flush(m); err != nil {
		return err
	}
	joinState := n.newState(state.Reviving)
	var err error
	if joinState.CAHash, err = pki.CAHash(m); err != nil {
		return err
	}
	return joinState.Write(m)
}

// rebuild has kubeadm make this node's own files again, and keeps the restored shared PKI and etcd
// data.
func (n *Joiner) rebuild(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	if err := n.Stop(ctx, m); err != nil {
		return joinState, err
	}
	// kubeadm would make a new CA in place of a missing one.
	if err := pki.VerifyShared(m); err != nil {
		return joinState, err
	}
	if err := moveAside(m, "before-restore", present(m, ownFiles())); err != nil {
		return joinState, err
	}
	_, err := n.prepareFounder(ctx, m)
	return joinState.At(state.Seeding), err
}

// evictNamesake deletes the Node that a restored cluster has under this node's name, if it is an
// earlier instance's. The kubelet has taken it over, with a provider ID that can't be changed.
func (n *Joiner) evictNamesake(ctx context.Context, m *host.Machine, client *kube.Client) error {
	node, err := client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (node.Spec.ProviderID == "" || node.Spec.ProviderID == n.ProviderID) {
		return nil
	}
	if err == nil {
		err = client.CoreV1().Nodes().Delete(ctx, n.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	}
	if err != nil {
		return fmt.Errorf("delete the earlier instance's Node %s: %w", n.Name, err)
	}
	return m.Units.Restart(ctx, kubelet.Unit)
}
