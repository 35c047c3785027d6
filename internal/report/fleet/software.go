package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/report/facts"
)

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

// software counts the nodes by what they run. It writes nothing of those that don't say.
func (s *screen) software(nodes []Instance, all bool) {
	groups := slices.DeleteFunc(bySoftware(nodes), func(g []Instance) bool { return g[0].Software == ec2.Software{} })
	for i, g := range groups {
		if !all && i == mostGroups {
			s.text("", fmt.Sprintf("and %d on others", len(slices.Concat(groups[i:]...))))
			break
		}
		s.text(fmt.Sprintf("%d on ", len(g)), DescribeSoftware(g[0].Software))
	}
}
