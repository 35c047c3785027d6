package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/report/facts"
	"github.com/nodeboot/nodeboot/internal/report/textwidth"
)

// Screen returns the report in 80 columns. Errors come last, so that they stay in view if there is
// more than a screenful.
func (r Report) Screen(colour bool) string {
	p := &page{colour: colour}
	r.heading(p)
	grid(p, "", slices.DeleteFunc(slices.Clone(r.Steps), func(s engine.Status) bool { return s.Health == engine.ClusterHealth }))
	grid(p, "As steward of the cluster:", r.Steward)
	steps := slices.Concat(r.Steps, r.Steward)
	r.cluster(p)
	r.notes(p)
	for _, state := range []engine.State{engine.Done, engine.Drifted, engine.Running, engine.Waiting, engine.Failed} {
		for _, s := range steps {
			if s.State == state {
				r.story(p, s)
			}
		}
	}
	r.notices(p)
	return p.String()
}

func (r Report) heading(p *page) {
	verdict := strings.ReplaceAll(string(r.State), "-", " ")
	if r.State == Ready && slices.ContainsFunc(r.Steps, func(s engine.Status) bool { return s.State == engine.Drifted }) {
		verdict += ", with drift"
	}
	if r.State == NotStarted && len(r.Steps) > 0 {
		verdict = "daemon not running"
	}
	look := map[State]style{Ready: green, Failed: red, Working: cyan}[r.State]
	p.paint(bold, textwidth.Clip(cmp.Or(r.NodeName, r.InstanceID, "this machine"), columns-len(verdict)-2)+": ")
	p.paint(cmp.Or(look, yellow), verdict)
	p.newline()

	adopted := ""
	if r.Adopted {
		adopted = "adopted"
	}
	p.paragraph(plain, "", facts.Line(
		facts.Labelled("cluster", r.Cluster), facts.Labelled("ID", r.ClusterID), facts.Labelled("profile", r.Profile), facts.Labelled("role", r.Role), adopted))
	p.paragraph(plain, "", facts.Line(r.InstanceID, r.Zone, r.Address, facts.Labelled("agent", r.AgentVersion)))
	p.paragraph(plain, "", facts.Line(
		facts.Labelled("revision", r.Revision), facts.Labelled("Kubernetes", r.Kubernetes), facts.Labelled("kubelet", r.Kubelet), facts.Labelled("containerd", r.Containerd)))
}

func styleOf(state engine.State) style {
	return map[engine.State]style{
		engine.Pending: faint, engine.Running: cyan, engine.Waiting: yellow,
		engine.Failed: red, engine.Drifted: yellow, engine.Done: green,
	}[state]
}

// grid lists steps down three columns, a done one with the time that it took.
func grid(p *page, title string, steps []engine.Status) {
	if len(steps) == 0 {
		return
	}
	if title == "" {
		p.newline()
	}
	p.paragraph(faint, "", title)
	rows := (len(steps) + 2) / 3
	for row := range rows {
		for i := row; i < len(steps); i += rows {
			s, gap := steps[i], "    "
			if i == row {
				gap = "  "
			}
			outcome := string(s.State)
			if s.State == engine.Done {
				outcome = span(s.Finished.Sub(s.Started))
			}
			p.paint(plain, gap+pad(s.Name, 15))
			p.paint(styleOf(s.State), fmt.Sprintf("%8.7s", outcome))
		}
		p.newline()
	}
}

// cluster gives a control plane's verdict on the cluster. The details are printed later, with the
// other errors.
func (r Report) cluster(p *page) {
	if r.ClusterHealthy == nil {
		return
	}
	var parts []string
	for _, s := range r.ClusterHealth() {
		if s.State != engine.Done {
			parts = append(parts, s.Name+" is "+string(s.State))
		}
	}
	p.newline()
	if *r.ClusterHealthy {
		p.paragraph(green, "", "The cluster is healthy.")
	} else {
		p.paragraph(yellow, "", "The cluster is not healthy: "+strings.Join(parts, ", "))
	}
}

// notes gives the facts that change over a node's life, several to a line. The
// other steps' notes mostly repeat the heading, and a screen has no room for them.
func (r Report) notes(p *page) {
	var told []string
	for _, s := range slices.Concat(r.Steps, r.Steward) {
		followed := slices.Contains([]string{"certificates", "etcd-data", "backup"}, s.Name) ||
			s.Name == string(GitOps) && r.Role != "worker"
		if s.Note == "" || s.State != engine.Done || r.Resolved && !followed {
			continue
		}
		note, last := s.Name+": "+s.Note, len(told)-1
		if last >= 0 && textwidth.Cells(told[last]+" | "+note) <= columns {
			told[last] += " | " + note
		} else {
			told = append(told, note)
		}
	}
	if len(told) > 0 && r.ClusterHealthy == nil {
		p.newline()
	}
	if len(told) > 0 {
		p.paragraph(plain, "", strings.Join(told, "\n"))
	}
}

// firstErrorMatters is how long a step's first error is shown. Errors that follow it closely may be
// its consequences; one that lasts much longer has a cause of its own.
const firstErrorMatters = 10 * time.Minute

// story tells what is awaited or wrong with a step, since when, and what to do.
func (r Report) story(p *page, s engine.Status) {
	if s.State == engine.Done {
		if s.Warning != "" {
			p.paragraph(yellow, "warning: ", s.Name+": "+s.Warning)
		}
		return
	}
	p.newline()
	p.paragraph(styleOf(s.State), "", fmt.Sprintf("%s: %s since %s (%s ago)", s.Name, s.State, r.clock(s.Since), span(r.Time.Sub(s.Since))))
	if s.Error == nil {
		p.paragraph(plain, "  ", s.Doing)
	}
	p.paragraph(plain, "  ", s.Note)
	p.paragraph(plain, "  ", s.Warning)
	const mostChanges = 5
	for _, change := range s.Changes[:min(len(s.Changes), mostChanges)] {
		p.paragraph(plain, "  would: ", change)
	}
	if s.State == engine.Drifted {
		p.paragraph(plain, "  held:  ", s.Held)
		p.paragraph(plain, "  next:  ", "sudo agent plan")
	}
	if s.Error == nil {
		return
	}
	p.paragraph(plain, "  ", s.Error.Message)
	if first := s.FirstError; first != nil && first.Message != s.Error.Message && r.Time.Sub(first.Time) < firstErrorMatters {
		p.paragraph(plain, "  first: ", first.Message+" ("+r.clock(first.Time)+")")
	}
	p.paragraph(bold, "  fix:   ", s.Error.Hint)
	p.paragraph(plain, "  next:  ", "sudo agent logs "+s.Name)
}

// clock gives a time of day and its zone, with the date if that isn't today.
func (r Report) clock(t time.Time) string {
	if t = t.In(r.Time.Location()); t.Format(time.DateOnly) != r.Time.Format(time.DateOnly) {
		return t.Format(time.DateTime + " MST")
	}
	return t.Format(time.TimeOnly + " MST")
}

func (r Report) notices(p *page) {
	for _, n := range r.Notices {
		p.newline()
		p.paragraph(yellow, "", n.Message)
		p.paragraph(bold, "  fix:   ", n.Hint)
	}
}
