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
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// ResetResult says what a reset has done.
type ResetResult struct {
	// Erased says that the cluster was seen to go on without this control plane, whose keys and etcd
	// data were therefore deleted. Otherwise its files were set aside.
	Erased bool
	// Leftover names this machine's Node, if the permission or the connection to delete it was lacking.
	Leftover string
}

// Reset takes the machine out of its cluster. Unless forced, it changes nothing when the cluster would
// not survive. It deletes a control plane's keys and data only if it has seen the cluster work without
// them. In every other case they may be the only copy, and it sets them aside.
//
// Of the Joiner's fields it needs only Instance, Address, Network and StopPods.
func (n *Joiner) Reset(ctx context.Context, m *host.Machine, force bool) (ResetResult, error) {
	joinState, err := state.ReadJoin(m)
	if err != nil {
		return ResetResult{}, err
	}
	// On a copied disk, the etcd member and the Node belong to the original instance, which may still be
	// running.
	copied := joinState.BelongsTo(n.Instance) != nil
	foreign := joinState.Adopted || joinState.Stage == "" && len(kubeadmFiles(m)) > 0
	if foreign && !copied && !force {
		return ResetResult{}, fault.Fail("this node was not built by the agent").Hint(resetAnyway)
	}
	var result ResetResult
	if !copied {
		credentials, _ := kubelet.ReadCredentials(m) // without them there is no Node
		result.Leftover = credentials.NodeName
	}
	member := !copied && mayBeMember(m, joinState)
	var removed bool
	var leaveErr error
	if member {
		if removed, leaveErr = n.leaveEtcd(ctx, m, joinState); leaveErr != nil && !force {
			return ResetResult{}, refuseReset(leaveErr)
		}
	}
	if err := n.Stop(ctx, m); err != nil {
		return ResetResult{}, err
	}
	if member && leaveErr == nil && n.deleteNode(ctx, m, result.Leftover) == nil {
		result.Leftover = ""
	}

	// Another tool may have put keys on a foreign node that the other control planes don't have.
	if result.Erased = !foreign && leaveErr == nil && (removed || n.clusterAnswers(ctx, m)); result.Erased {
		err = erase(m)
	} else {
		err = n.setAside(ctx, m, "")
	}
	if err == nil {
		err = m.Remove(state.TurnPath) // first, or the node might join again on the revision that it held
	}
	if err != nil {
		return ResetResult{}, err
	}
	return result, m.Remove(state.JoinPath)
}

// mayBeMember is true also of a control plane whose data is missing, since that may only be on a volume that isn't
// mounted. It is false once a reset has deleted etcd's CA as well.
func mayBeMember(v host.View, joinState state.Join) bool {
	if joinState.CheckData(v) != nil {
		_, err := pki.LoadAuthority(v, pki.EtcdCA)
		return err == nil
	}
	return v.Exists(kubeadm.EtcdMemberDir) && joinState.Stage != state.Founding && joinState.Stage != state.Abandoned
}

const resetAnyway = "to reset it all the same: agent reset --force"

func refuseReset(leaving error) error {
	if errors.Is(leaving, etcd.ErrLastVoter) {
		return fault.Fail("this is the cluster's last control plane: resetting it ends the cluster, until a backup is restored").Hint(resetAnyway)
	}
	return fault.Fail("this control plane can't leave etcd: %w", leaving).Hint("try again when the other control planes are up; or, " + resetAnyway)
}

func (n *Joiner) deleteNode(ctx context.Context, m *host.Machine, name string) error {
	return n.askOthers(ctx, m, func(ctx context.Context, client *kube.Client) error {
		if err := client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// clusterAnswers reports whether a cluster with this control plane's CA has a quorum without it.
func (n *Joiner) clusterAnswers(ctx context.Context, m *host.Machine) bool {
	return m.Exists(kubeadm.AdminConf) && n.askOthers(ctx, m, func(ctx context.Context, client *kube.Client) error {
		_, err := client.Raw(ctx, "/readyz")
		return err
	}) == nil
}

// askOthers calls the API server at the cluster's endpoint. This node's own has been stopped, or has no etcd, so
// only another control plane can answer.
func (n *Joiner) askOthers(ctx context.Context, m *host.Machine, ask func(context.Context, *kube.Client) error) error {
	client := n.Network.Kube(m.View(), kubeadm.AdminConf, "")
	return await(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		return ask(ctx, client)
	})
}

// leaveEtcd removes this node's member from etcd, and reports whether there was one.
func (n *Joiner) leaveEtcd(ctx context.Context, m *host.Machine, joinState state.Join) (removed bool, err error) {
	joinState.Peers = append(joinState.Peers, n.Address)
	_, members, err := n.members(ctx, m, joinState)
	if errors.Is(err, etcd.ErrNoQuorum) {
		if found, ok := n.membersByNodes(ctx, m); ok {
			members, err = found, nil
		}
	}
	if err != nil {
		return false, err
	}
	member, ok := members.At(n.Address)
	if !ok {
		return false, nil
	}
	// Record the peers first. If the reset is interrupted after this member's removal, the next try can
	// still ask them.
	joinState.Peers = members.Addresses()
	if len(members.Voters()) > 1 && joinState.Stage != "" {
		if err := joinState.Write(m); err != nil {
			return false, err
		}
	}
	client, err := n.Network.Etcd(m.View(), joinState.Peers...)
	if err == nil {
		err = client.Remove(ctx, member.ID)
	}
	if err != nil {
		return false, fmt.Errorf("remove %s: %w", member, err)
	}
	return true, nil
}

// membersByNodes asks the control planes that have a Node, for a member that is down and knows no peer that is up.
// Their answer counts only if it lists this member. Otherwise theirs may be a restored cluster, which lacks its data.
func (n *Joiner) membersByNodes(ctx context.Context, m *host.Machine) (members etcd.Members, ok bool) {
	var others state.Join
	err := n.askOthers(ctx, m, func(ctx context.Context, client *kube.Client) error {
		nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: kubeadm.ControlPlaneRole})
		if err != nil {
			return err
		}
		for i := range nodes.Items {
			if address := kube.InternalIP(&nodes.Items[i]); address.IsValid() {
				others.Peers = append(others.Peers, address)
			}
		}
		return nil
	})
	if err == nil {
		_, members, err = n.members(ctx, m, others)
	}
	_, listed := members.At(n.Address)
	return members, err == nil && listed
}
