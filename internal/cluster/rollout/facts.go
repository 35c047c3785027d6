package rollout

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Facts is what the steward sees at one moment.
type Facts struct {
	Now time.Time
	// Published names the spec in SSM. Next is that spec, unless Invalid says why it can't be opened.
	Published string
	Next      revision.Opened
	Invalid   error
	Request   rendezvous.Request

	Nodes []Node
	// Steward is the name of the Node on which this runs.
	Steward string
	// Etcd lists the members. EtcdErr says why they are unknown, or that etcd has raised an alarm.
	Etcd    []Member
	EtcdErr error
	// AddonsPending names the add-ons with differences that wait for a restart.
	AddonsPending []string

	// Backup is the outcome of the last backup that Next has asked this steward for.
	Backup Backup
	// Library holds the revisions that can be had.
	Library *Library
	// RemovedAPIs lists the APIs that are in use, and that a version of Kubernetes no longer serves.
	RemovedAPIs func(version string) ([]string, error)
	// Keys returns nil once the cluster's keys are in the bucket of a spec's irsa.
	Keys func(*spec.Cluster) error
	// Addons returns nil once the named add-ons are up to date and healthy. mark changes as they advance.
	// The error is kube.ErrUnderWay while only kube-proxy is left, and going well.
	Addons func(names []string) (mark string, err error)
}

// Backup is a try at a backup for the rollout of that number.
type Backup struct {
	Rollout int
	Err     error
}

// Node is one of the cluster's Nodes.
type Node struct {
	Name, Instance string
	ControlPlane   bool
	Created        time.Time
	Ready          bool
	// Address is known only of a control plane.
	Address netip.Addr
	// Kubelet is the version in the Node's status.
	Kubelet string
	// API is the version of a control plane's API server, or "" if that isn't ready.
	API    string
	Order  revision.Order
	Report revision.Report
}

// Member is one of etcd's members.
type Member struct {
	// Node is the member's name, which is that of its Node.
	Node string
	// Version is empty if the member isn't a healthy voter, and Trouble then says why.
	Version, Trouble string
}

// reports is false while the node's agent hasn't spoken, or is too old to take part in rollouts.
func (n Node) reports() bool { return n.Report.Revision != "" }

// silent reports whether the node has let its last order pass, and has said nothing since. Its instance
// may be stopped, so no rollout waits for it.
func (n Node) silent() bool { return n.Order.Withdrawn && n.Report.Turn.ID < n.Order.ID }

func (n Node) healthy() bool { return n.Ready && n.Report.Trouble == "" }

// where returns the nodes for which keep holds.
func where(nodes []Node, keep func(Node) bool) (kept []Node) {
	for _, n := range nodes {
		if keep(n) {
			kept = append(kept, n)
		}
	}
	return kept
}

// some names the first of several nodes, and counts the rest.
func some(nodes []Node) string {
	if len(nodes) > 1 {
		return fmt.Sprintf("%s and %d more", nodes[0].Name, len(nodes)-1)
	}
	return nodes[0].Name
}
