// Package fleet is the view of a cluster from outside it. Each node sums its checkpoint up in an
// EC2 tag, and `agent fleet` reads the tags.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// silent is the state of a running instance that has no status tag.
const silent = "silent"

// Node is one instance. Its state is EC2's unless it is running, and then its own word.
type Node struct {
	InstanceID string `json:"instanceID"`
	Name       string `json:"name,omitempty"`
	Cluster    string `json:"cluster"`
	Profile    string `json:"profile,omitempty"`
	Zone       string `json:"zone"`
	Address    string `json:"address,omitempty"`
	State      string `json:"state"`
	Step       string `json:"step,omitempty"`
	Trouble    string `json:"trouble,omitempty"`
}

// Report is a whole fleet. Its state is ready, failed or working.
type Report struct {
	FormatVersion int    `json:"formatVersion"`
	State         string `json:"state"`
	Ready         int    `json:"ready"`
	Expected      int    `json:"expected"`
	Nodes         []Node `json:"nodes"`
}

// Query says what to report on.
type Query struct {
	Cluster string        // empty for all
	Count   int           // the least number of ready instances that makes a ready fleet
	Wait    time.Duration // how long to wait for the fleet to be ready or failed
}

// Run returns the last report that it saw.
func (q Query) Run(ctx context.Context, client *ec2.Client) (Report, error) {
	const pace = 2 * time.Second
	for deadline := time.Now().Add(q.Wait); ; {
		report, err := q.look(ctx, client)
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

func (q Query) look(ctx context.Context, client *ec2.Client) (Report, error) {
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
	r := Report{FormatVersion: 1, State: ec2.StatusWorking, Nodes: []Node{}}
	for _, instance := range instances {
		if instance.State == ec2.Terminated {
			continue
		}
		node := describe(instance)
		r.Nodes = append(r.Nodes, node)
		// Nobody waits for a stopped instance, such as one in a warm pool.
		if instance.State == ec2.Running || instance.State == ec2.Pending {
			r.Expected++
		}
		switch node.State {
		case ec2.StatusReady:
			r.Ready++
		case ec2.StatusFailed:
			r.State = ec2.StatusFailed
		}
	}
	if r.Expected = max(r.Expected, q.Count); r.Ready == r.Expected {
		r.State = ec2.StatusReady
	}
	slices.SortStableFunc(r.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Profile, b.Profile), cmp.Compare(a.Name, b.Name))
	})
	return r, nil
}

func describe(i ec2.Instance) Node {
	status, reported := ec2.ParseStatus(i.Tags[ec2.StatusTag])
	n := Node{
		InstanceID: i.ID, Name: i.Tags["Name"], Zone: i.Zone, State: i.State,
		Cluster: cmp.Or(status.Cluster, i.Tags[ec2.ClusterTag]),
		Profile: cmp.Or(status.Profile, i.Tags[ec2.ProfileTag]),
	}
	if i.PrivateIP.IsValid() {
		n.Address = i.PrivateIP.String()
	}
	switch {
	case i.State != ec2.Running:
	case reported:
		n.State, n.Step, n.Trouble = status.State, status.Step, status.Trouble
	default:
		n.State, n.Trouble = silent, "no status tag yet: still booting, or it may not call ec2:CreateTags"
	}
	return n
}

// WriteJSON writes the report for programs.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// String is the report as a table.
func (r Report) String() string {
	if len(r.Nodes) == 0 {
		return "No instances. Check the region, and the tag " + ec2.ClusterTag + ".\n"
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	// A strings.Builder never fails.
	_, _ = fmt.Fprintln(table, "CLUSTER\tINSTANCE\tNAME\tPROFILE\tSTATE\tSTEP\tTROUBLE")
	for _, n := range r.Nodes {
		cells := []string{n.Cluster, n.InstanceID, n.Name, n.Profile, n.State, n.Step, n.Trouble}
		for i, text := range cells {
			cells[i] = cell(text)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	return fmt.Sprintf("%s\n%d of %d ready\n", &out, r.Ready, r.Expected)
}

// cell keeps a tag, which anybody may have written, from driving the terminal or the table.
func cell(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return cmp.Or(text, "-")
}
