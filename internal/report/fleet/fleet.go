// Package fleet is the view of a cluster from outside it. Each node sums up its checkpoint in an
// EC2 tag, one control plane writes the cluster's report to SSM, and `agent fleet` reads both.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

const (
	// silent is the state of a running instance that has no status tag, or one too old to count.
	silent = "silent"
	// abandoned is the state of an instance that its group terminated before it was ever ready. EC2 lists
	// it for about an hour, and it has no say in the fleet's state.
	abandoned = "abandoned"
)

// Instance is one EC2 instance. Its state is what it reports if it is running, and otherwise EC2's.
type Instance struct {
	InstanceID string `json:"instanceID"`
	Name       string `json:"name,omitempty"`
	Cluster    string `json:"cluster"`
	Profile    string `json:"profile,omitempty"`
	Zone       string `json:"zone"`
	Address    string `json:"address,omitempty"`
	State      string `json:"state"`
	Step       string `json:"step,omitempty"`
	Trouble    string `json:"trouble,omitempty"`
	ec2.Software
	// Reported is when it wrote its tag. An older agent doesn't say.
	Reported time.Time `json:"reported,omitzero"`

	expected   bool
	privateDNS string
}

// Report is a whole fleet. Its state is ready, failed or working.
type Report struct {
	FormatVersion int        `json:"formatVersion"`
	State         string     `json:"state"`
	Ready         int        `json:"ready"`
	Expected      int        `json:"expected"`
	Clusters      []Verdict  `json:"clusters"`
	Nodes         []Instance `json:"nodes"`
}

// Query says what to report on.
type Query struct {
	Cluster string        // empty for all
	Prefix  string        // of Cluster in SSM; empty for the default
	Count   int           // the least number of ready instances that makes a ready fleet
	Wait    time.Duration // how long to wait for the fleet to be ready or failed
}

// Run returns the last report that it saw.
func (q Query) Run(ctx context.Context, client *ec2.Client, params ssm.Parameters) (Report, error) {
	const pace = 2 * time.Second
	for deadline := time.Now().Add(q.Wait); ; {
		report, err := q.look(ctx, client, params)
		hopeless := fault.Failed(err) || aws.Denied(err)
		if hopeless || err == nil && report.State != ec2.StatusWorking || !time.Now().Before(deadline) {
			return report, err
		}
		select {
		case <-ctx.Done():
			return report, err
		case <-time.After(min(pace, time.Until(deadline))):
		}
	}
}

func (q Query) look(ctx context.Context, client *ec2.Client, params ssm.Parameters) (Report, error) {
	var instances []ec2.Instance
	var err error
	if q.Cluster == "" {
		instances, err = client.AllClusters(ctx)
	} else {
		instances, err = client.Cluster(ctx, q.Cluster)
	}
	if err != nil {
		return Report{}, err
	}
	byCluster := map[string][]Instance{}
	for _, instance := range instances {
		node := describe(instance)
		name := cmp.Or(q.Cluster, node.Cluster)
		byCluster[name] = append(byCluster[name], node)
	}
	r := Report{FormatVersion: 1, State: ec2.StatusWorking, Clusters: []Verdict{}, Nodes: []Instance{}}
	for _, name := range slices.Sorted(maps.Keys(byCluster)) {
		verdict := Verdict{Name: name, State: unknown, Reason: "none of its instances is running", passes: true}
		if slices.ContainsFunc(byCluster[name], func(n Instance) bool { return n.expected }) {
			verdict = readVerdict(ctx, params, name, q.Prefix)
		}
		r.add(verdict, byCluster[name])
	}
	r.Expected = max(r.Expected, q.Count)
	switch {
	case slices.ContainsFunc(r.Nodes, func(n Instance) bool { return n.State == ec2.StatusFailed }):
		r.State = ec2.StatusFailed
	case r.Ready == r.Expected && !slices.ContainsFunc(r.Clusters, func(v Verdict) bool { return !v.passes }):
		r.State = ec2.StatusReady
	}
	return r, nil
}

// add puts one cluster in the report, unless all of its instances are terminated.
func (r *Report) add(v Verdict, nodes []Instance) {
	ready, unnamed := 0, v.notReadyCount-len(v.notReady)
	for i := range nodes {
		n := &nodes[i]
		named := slices.ContainsFunc(v.notReady, n.isCalled)
		// A hung node can't correct its own tag. But a tag that is newer than the report knows better.
		if named && n.State == ec2.StatusReady && !n.Reported.After(v.Reported) {
			n.State, n.Step = ec2.StatusWaiting, "node"
			n.Trouble = "its Node is not Ready, and its agent has not said why: the instance may be hung or cut off"
		}
		if n.expected {
			r.Expected++
		}
		if n.State == ec2.StatusReady {
			ready++
		} else if !named {
			unnamed-- // it may be one of the Nodes that the report had no room to name
		}
	}
	v.UnnamedNotReady = min(max(unnamed, 0), ready)
	r.Ready += ready - v.UnnamedNotReady

	nodes = listed(nodes)
	v.EndOfLife = endOfLife(nodes, time.Now())
	v.nodes = nodes
	if len(nodes) > 0 {
		r.Clusters, r.Nodes = append(r.Clusters, v), append(r.Nodes, nodes...)
	}
}

func describe(i ec2.Instance) Instance {
	status, tagged := ec2.ParseStatus(i.Tags[ec2.StatusTag])
	n := Instance{
		InstanceID: i.ID, Name: redact.Controls(i.Tags["Name"]), Zone: i.Zone, State: i.State, Reported: status.Written, Software: status.Runs,
		Cluster: cmp.Or(status.Cluster, redact.Controls(i.Tags[ec2.ClusterTag])),
		Profile: cmp.Or(status.Profile, redact.Controls(i.Tags[ec2.ProfileTag])),
		// Nobody waits for a stopped instance, such as one in a warm pool.
		expected: i.State == ec2.Running || i.State == ec2.Pending || i.State == ec2.Undescribed, privateDNS: i.PrivateDNS,
	}
	if i.PrivateIP.IsValid() {
		n.Address = i.PrivateIP.String()
	}
	ended := i.State == ec2.ShuttingDown || i.State == ec2.Terminated
	switch dated := !status.Written.IsZero(); {
	case i.State == ec2.Undescribed:
		n.Trouble = "EC2 won't describe the instance: " + ec2.ErrDisrupted.Error()
	case ended && gaveUp(status):
		n.State, n.Step, n.Trouble, n.Software = abandoned, status.Step, status.Trouble, ec2.Software{}
	case ended && !tagged && i.Tags[ec2.GroupTag] != "":
		n.State, n.Trouble = abandoned, "it never reported: its image may not boot, or has no agent that runs"
	case i.State != ec2.Running:
	case !tagged:
		n.State, n.Trouble = silent, "no status tag yet: still booting, or it may not call ec2:CreateTags"
	case dated && status.Written.Before(i.Launched.Add(-clockSlack)):
		n.State, n.Trouble = silent, "no report since the instance was started: still booting, or its agent doesn't run"
	case dated && time.Since(status.Written) > silentAfter:
		n.State, n.Trouble = silent, "no report for hours: the instance is hung, its agent doesn't run, or it can't reach EC2"
	default:
		n.State, n.Step, n.Trouble = status.State, status.Step, status.Trouble
	}
	return n
}

// Instances returns a cluster's instances that aren't terminated, by profile and name. Their state is
// by their tags alone.
func Instances(ctx context.Context, client *ec2.Client, cluster string) ([]Instance, error) {
	found, err := client.Cluster(ctx, cluster)
	if err != nil {
		return nil, err
	}
	nodes := make([]Instance, len(found))
	for i, instance := range found {
		nodes[i] = describe(instance)
	}
	return listed(slices.DeleteFunc(nodes, func(n Instance) bool { return n.State == abandoned })), nil
}

// listed drops the instances that are terminated, and sorts the rest.
func listed(nodes []Instance) []Instance {
	nodes = slices.DeleteFunc(nodes, func(n Instance) bool { return n.State == ec2.Terminated && !n.expected })
	slices.SortStableFunc(nodes, func(a, b Instance) int { return cmp.Or(cmp.Compare(a.Profile, b.Profile), cmp.Compare(a.Name, b.Name)) })
	return nodes
}

// isCalled reports whether a name in the report's list of Nodes is this instance's ID or private DNS name.
func (n Instance) isCalled(name string) bool {
	return name == n.InstanceID || strings.HasPrefix(n.privateDNS+".", name+".")
}

// WriteJSON writes the report for programs.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
