package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/facts"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// Rollout is the steward's account of one rollout, safe to print.
type Rollout struct {
	Phase  rendezvous.Phase `json:"phase"`
	Number int              `json:"number,omitempty"`
	// Revision is the one that it leads to, or that the steward has refused or holds back. Upgrade is the
	// Kubernetes version that it installs.
	Revision string             `json:"revision,omitempty"`
	Upgrade  string             `json:"upgrade,omitempty"`
	Reboot   *rendezvous.Reboot `json:"reboot,omitempty"`
	Stage    string             `json:"stage,omitempty"`
	Why      string             `json:"why,omitempty"`
	Hint     string             `json:"hint,omitempty"`
	Began    time.Time          `json:"began,omitzero"`
	Moved    time.Time          `json:"moved,omitzero"`
	// Updated counts the Nodes that need no further turn, out of Total.
	Updated int                     `json:"updated"`
	Total   int                     `json:"total"`
	Turns   []rendezvous.TurnHolder `json:"turns,omitempty"`
}

// RolloutOf returns what people are shown of an account. Why and Hint may have several lines.
func RolloutOf(a rendezvous.Rollout) Rollout {
	r := Rollout{
		Phase: rendezvous.Phase(oneLine(string(a.Phase))), Number: a.Number, Revision: a.Seen, Upgrade: oneLine(a.Upgrade), Stage: oneLine(a.Stage),
		Why: redact.Controls(redact.Secrets(a.Why)), Hint: redact.Controls(redact.Secrets(a.Hint)),
		Began: a.Began.UTC(), Moved: a.Moved.UTC(), Updated: a.Updated, Total: a.Nodes,
	}
	if a.Seen != a.Target {
		r.Upgrade = "" // that and any reboot belong to the rollout before
	} else if a.Reboot != nil {
		r.Reboot = &rendezvous.Reboot{ID: a.Reboot.ID, Profile: oneLine(a.Reboot.Profile)}
	}
	for _, turn := range a.Turns {
		r.Turns = append(r.Turns, rendezvous.TurnHolder{Instance: oneLine(turn.Instance), Stage: oneLine(turn.Stage)})
	}
	return r
}

// Headline says what is rolled out, and its phase.
func (r Rollout) Headline() string {
	subject := "The rollout of revision " + r.Revision
	switch {
	case r.Upgrade != "":
		subject = "The upgrade to Kubernetes " + r.Upgrade + " (revision " + r.Revision + ")"
	case r.Reboot != nil && r.Reboot.Profile != "":
		subject = "The reboot of the profile " + r.Reboot.Profile
	case r.Reboot != nil:
		subject = "The reboot of every node"
	}
	return subject + " is " + string(r.Phase)
}

// Progress says how far the rollout has come. It is empty if that isn't known.
func (r Rollout) Progress() string {
	count := ""
	if r.Total > 0 {
		count = fmt.Sprintf("%d of %d nodes updated", r.Updated, r.Total)
	}
	return facts.Line(facts.Labelled("stage", r.Stage), count, facts.Labelled("began", age(r.Began)), facts.Labelled("moved", age(r.Moved)))
}

// DescribeSoftware says what a node runs. It names the kubelet only if that has another version than kubeadm.
func DescribeSoftware(s ec2.Software) string {
	if s.Kubelet == s.Kubernetes {
		s.Kubelet = ""
	}
	return cmp.Or(
		facts.Line(facts.Labelled("revision", s.Revision), facts.Labelled("Kubernetes", s.Kubernetes), facts.Labelled("kubelet", s.Kubelet), facts.Labelled("containerd", s.Containerd)),
		"no reported revision")
}

// bySoftware returns the nodes in groups that run the same, the largest first.
func bySoftware(nodes []Instance) [][]Instance {
	var groups [][]Instance
	index := map[ec2.Software]int{}
	for _, n := range nodes {
		at, known := index[n.Software]
		if !known {
			at, groups = len(groups), append(groups, nil)
			index[n.Software] = at
		}
		groups[at] = append(groups[at], n)
	}
	slices.SortStableFunc(groups, func(a, b []Instance) int { return len(b) - len(a) })
	return groups
}

// SoftwareScreen lists nodes under what they run, in 80 columns. Of a large cluster it shows a few in
// each group, those that aren't ready first, unless all is set.
func SoftwareScreen(nodes []Instance, all bool) string {
	var s screen
	all = all || len(nodes) <= fewNodes
	t, groups := newTable(nodes), bySoftware(nodes)
	for i, g := range groups {
		s.WriteString("\n")
		if !all && i == mostGroups {
			s.text("", fmt.Sprintf("Not shown: %d on others. To list every node, pass --all.", len(slices.Concat(groups[i:]...))))
			break
		}
		s.text(fmt.Sprintf("%d on ", len(g)), DescribeSoftware(g[0].Software))
		slices.SortStableFunc(g, func(a, b Instance) int { return troubleRank(a) - troubleRank(b) })
		s.rows(t, g, all)
	}
	return s.String()
}

func troubleRank(n Instance) int { return group{state: n.State}.rank() }
