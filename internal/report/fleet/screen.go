package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/textwidth"
)

const (
	width = 80
	// A cluster of more than fewNodes is summed up: it shows mostGroups groups, and rowsInGroup
	// nodes of each.
	fewNodes    = 12
	mostGroups  = 6
	rowsInGroup = 2
)

// Screen is the report for people, in 80 columns. With all, it lists every node of a large cluster too.
func (r Report) Screen(all bool) string {
	if len(r.Nodes) == 0 {
		return "No instances. Check the region, and the tag " + ec2.ClusterTag + ".\n"
	}
	var s screen
	var broken []string
	for _, v := range r.Clusters {
		s.verdict(v)
		s.endOfLife(v.EndOfLife)
		s.rollout(v)
		s.WriteString("\n")
		s.nodes(v, all || len(v.nodes) <= fewNodes)
		s.software(v.nodes, all)
		s.WriteString("\n")
		if v.State == unhealthy {
			broken = append(broken, "; "+v.Name+" is unhealthy")
		} else if !v.passes {
			broken = append(broken, "; the health of "+v.Name+" can't be read")
		}
	}
	s.text("", fmt.Sprintf("%d of %d ready%s", r.Ready, r.Expected, strings.Join(broken, "")))
	return s.String()
}

type screen struct{ strings.Builder }

// text writes a label and wraps text beside it. Empty text writes nothing.
func (s *screen) text(label, text string) {
	for _, line := range textwidth.Wrap(oneLine(text), width-textwidth.Cells(label)) {
		s.WriteString(label + line + "\n")
		label = strings.Repeat(" ", textwidth.Cells(label))
	}
}

func (s *screen) verdict(v Verdict) {
	title := "Cluster " + cmp.Or(v.Name, "-")
	switch {
	case v.State != unknown:
		s.text("", fmt.Sprintf("%s is %s (reported %s by %s)", title, v.State, age(v.Reported), v.Author))
	case v.passes:
		s.text("", title+": health unknown, so only its nodes are judged")
	default:
		s.text("", title+": health unknown")
	}
	s.text("  ", v.Reason)
	s.text("  fix: ", v.Hint)
	if v.Reason != "" && len(v.Checks) > 0 {
		s.text("  ", "The last report said:")
	}
	const longestStep = 20
	stepWidth := 0
	for _, c := range v.Checks {
		stepWidth = min(max(stepWidth, textwidth.Cells(c.Step)), longestStep)
	}
	for _, c := range v.Checks {
		mark, note := mark(c), c.Note
		if c.Step == lastBackupStep {
			note = backupNote(v.LastBackup, c)
			if mark == "ok" && v.LastBackup.IsZero() {
				mark = "warn"
			}
		}
		label := "  " + pad(mark, len("warn")) + "  " + pad(c.Step, stepWidth) + "  "
		if c.Trouble == "" {
			note = cmp.Or(note, c.State)
		}
		for _, text := range []string{c.Trouble, note} {
			s.text(label, text)
			if text != "" {
				label = strings.Repeat(" ", textwidth.Cells(label))
			}
		}
		s.text(label+"fix: ", c.Hint)
	}
	if v.OmittedChecks > 0 {
		s.text("  ", fmt.Sprintf("and %d more; on %s: agent status", v.OmittedChecks, v.Author))
	}
}

func (s *screen) rollout(v Verdict) {
	if r := v.Rollout; r != nil {
		s.WriteString("\n")
		s.text("", r.Headline())
		s.text("  ", r.Progress())
		s.text("  why: ", r.Why)
		s.text("  fix: ", r.Hint)
		s.text("  see: ", "agent rollout status "+v.Name)
	}
}

// mark says at a glance whether a check is fine, makes the cluster unhealthy, or is only worth knowing.
func mark(c rendezvous.Check) string {
	switch done := c.State == string(engine.Done); {
	case done && c.Trouble == "":
		return "ok"
	case done || c.Advisory:
		return "warn"
	}
	return "BAD"
}

// backupNote gives the backup's age as of now. The step's own note is as old as the report.
func backupNote(last time.Time, c rendezvous.Check) string {
	if !last.IsZero() {
		return age(last) + ", at " + moment(last)
	}
	if c.State == string(engine.Done) {
		return cmp.Or(c.Note, "none")
	}
	return c.Note // there may be a backup that the step can't see
}

func (s *screen) nodes(v Verdict, all bool) {
	groups := groupsOf(v)
	var fine []Instance
	if last := len(groups) - 1; !all && groups[last].fine() {
		groups, fine = groups[:last], groups[last].nodes
	}
	var hidden []group
	if !all && len(groups) > mostGroups {
		groups, hidden = groups[:mostGroups], groups[mostGroups:]
	}
	t := newTable(v.nodes)
	if len(groups) > 0 {
		s.WriteString(t.row(headings))
	}
	for _, g := range groups {
		s.rows(t, g.nodes, all)
		label := "    "
		if len(g.nodes) > 1 {
			label = fmt.Sprintf("    these %d: ", len(g.nodes))
		}
		for _, trouble := range g.troubles {
			s.text(label, trouble)
			label = strings.Repeat(" ", len(label))
		}
	}
	if len(hidden) > 0 {
		var rest []Instance
		for _, g := range hidden {
			rest = append(rest, g.nodes...)
		}
		s.text("", fmt.Sprintf("Not shown: %s. To list every node, pass --all.", tally(rest, func(n Instance) string { return n.State })))
	}
	if len(fine) > 0 {
		s.text("Ready: ", tally(fine, func(n Instance) string { return n.Profile })+oldestReport(fine))
	}
	if v.UnnamedNotReady > 0 {
		s.text("", fmt.Sprintf("At least %d that report ready have a Node that is not Ready; see: kubectl get nodes", v.UnnamedNotReady))
	}
}

// rows lists nodes, or else the first few of them and a count of the rest.
func (s *screen) rows(t table, nodes []Instance, all bool) {
	shown := nodes
	if !all && len(shown) > rowsInGroup+1 {
		shown = shown[:rowsInGroup]
	}
	for _, n := range shown {
		s.WriteString(t.row(cellsOf(n)))
	}
	if rest := nodes[len(shown):]; len(rest) > 0 {
		s.text("", fmt.Sprintf("and %d more (%s)", len(rest), tally(rest, func(n Instance) string { return n.Profile })))
	}
}

// tally counts nodes by a key, as in "3 control-plane, 497 worker".
func tally(nodes []Instance, key func(Instance) string) string {
	counts := map[string]int{}
	for _, n := range nodes {
		counts[cmp.Or(key(n), "unknown")]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(parts, ", ")
}

func oldestReport(nodes []Instance) string {
	dated := slices.DeleteFunc(slices.Clone(nodes), func(n Instance) bool { return n.Reported.IsZero() })
	if len(dated) == 0 {
		return ""
	}
	return " (oldest report " + age(slices.MinFunc(dated, func(a, b Instance) int { return a.Reported.Compare(b.Reported) }).Reported) + ")"
}

// age is empty for a time that isn't known.
func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return duration.ShortHumanDuration(max(time.Since(t), 0)) + " ago"
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }
