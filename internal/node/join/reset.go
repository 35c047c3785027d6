package join

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// AsideDirs lists where the files of a reset node, or of an abandoned attempt, are kept.
func AsideDirs() []string {
	return []string{kubeadm.Dir + "/" + asideDir, kubeadm.EtcdDataDir + "/" + asideDir, kubeadm.KubeletDir + "/" + asideDir}
}

// Reset takes the machine out of its cluster, and sets its files aside. Unless forced, it changes
// nothing when the cluster would not survive. If it lacked the permission or the connection to delete
// its Node, it returns the Node's name.
//
// Of the Joiner's fields it needs only Instance, Address, Network and StopPods.
func (n *Joiner) Reset(ctx context.Context, m *host.Machine, force bool) (leftover string, err error) {
	joinState, err := state.ReadJoin(m)
	if err != nil {
		return "", err
	}
	// On a copied disk, the etcd member and the Node belong to the original instance, which may still be
	// running.
	if copied := joinState.BelongsTo(n.Instance) != nil; !copied {
		if leftover, err = n.leave(ctx, m, joinState, force); err != nil {
			return "", err
		}
	}
	if err := n.setAside(ctx, m); err != nil {
		return "", err
	}
	return leftover, m.Remove(state.JoinPath)
}

func (n *Joiner) leave(ctx context.Context, m *host.Machine, joinState state.Join, force bool) (leftover string, err error) {
	const anyway = "to reset it all the same: agent reset --force"
	if !force && (joinState.Adopted || joinState.Stage == "" && len(kubeadmFiles(m)) > 0) {
		return "", fault.Fail("this node was not built by the agent").Hint(anyway)
	}
	credentials, _ := kubelet.ReadCredentials(m)
	if !m.Exists(kubeadm.EtcdMemberDir) || joinState.Stage == state.Founding || joinState.Stage == state.Abandoned {
		return credentials.NodeName, nil
	}
	switch err := n.leaveEtcd(ctx, m, joinState); {
	case err == nil:
	case force:
		return credentials.NodeName, nil
	case errors.Is(err, etcd.ErrLastVoter):
		return "", fault.Fail("this is the cluster's last control plane: resetting it ends the cluster").Hint(anyway)
	default:
		return "", fault.Fail("this control plane can't leave etcd: %w", err).Hint("try again when the other control planes are up; or, " + anyway)
	}
	if err := n.Stop(ctx, m); err != nil {
		return "", err
	}
	// With this node's API server stopped, the load balancer leads to the others.
	nodes := n.Network.Kube(m.View(), kubeadm.AdminConf, "").CoreV1().Nodes()
	err = await(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		if err := nodes.Delete(ctx, credentials.NodeName, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	if err != nil {
		leftover = credentials.NodeName
	}
	return leftover, nil
}

func (n *Joiner) leaveEtcd(ctx context.Context, m *host.Machine, joinState state.Join) error {
	joinState.Peers = append(joinState.Peers, n.Address)
	_, members, err := n.members(ctx, m, joinState)
	if err != nil {
		return err
	}
	member, ok := members.At(n.Address)
	if !ok {
		return nil
	}
	// Record the peers first. If the reset is interrupted after this member's removal, the next try can
	// still ask them.
	joinState.Peers = nil
	for _, peer := range members {
		joinState.Peers = append(joinState.Peers, peer.Address())
	}
	if len(members.Voters()) > 1 && joinState.Stage != "" {
		if err := joinState.Write(m); err != nil {
			return err
		}
	}
	client, err := n.Network.Etcd(m.View(), joinState.Peers...)
	if err == nil {
		err = client.Remove(ctx, member.ID)
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", member, err)
	}
	return nil
}
