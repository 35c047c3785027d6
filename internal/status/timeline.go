package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
)

// barColumns is what a line has left after the name, start and duration.
const barColumns = columns - 34

// bar is a step's time on the timeline. One that hasn't finished ends now.
type bar struct {
	engine.Status
	end      time.Time
	critical bool
}

// Timeline draws the steps as bars from kernel boot, with the critical path marked.
func (r Report) Timeline(colour bool) string {
	p := &page{colour: colour}
	r.heading(p)
	if bars := r.bars(); len(bars) > 0 {
		r.draw(p, bars)
	}
	r.notices(p)
	return p.String()
}

// bars returns the steps that have started, in that order.
func (r Report) bars() []bar {
	var bars []bar
	last := -1
	for i, s := range slices.Concat(r.Steps, r.Steward) {
		if s.Started.IsZero() {
			continue
		}
		b := bar{Status: s, end: s.Finished}
		if b.end.IsZero() {
			b.end = r.Time
		}
		goal := i < len(r.Steps) && (!s.Advisory || s.Name == string(GitOps))
		if goal && (last < 0 || !b.end.Before(bars[last].end)) {
			last = len(bars)
		}
		bars = append(bars, b)
	}
	for ; last >= 0; last = heldUp(bars, last) {
		bars[last].critical = true
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return a.Started.Compare(b.Started) })
	return bars
}

// heldUp returns the step that the given one had to wait for longest, or -1.
// A step with no needs waited for the spec, whose steps are listed first.
func heldUp(bars []bar, step int) int {
	latest := -1
	for i, b := range bars[:step] {
		needed := slices.Contains(bars[step].Needs, b.Name) || len(bars[step].Needs) == 0 && b.Name == "spec"
		if needed && (latest < 0 || b.end.After(bars[latest].end)) {
			latest = i
		}
	}
	return latest
}

func (r Report) draw(p *page, bars []bar) {
	first := bars[0].Started
	end := slices.MaxFunc(bars, func(a, b bar) int { return a.end.Compare(b.end) }).end
	boot := r.BootTime
	if boot.IsZero() || boot.After(first) {
		boot = first
	}
	// On a machine that was up long before the agent came, the steps would be slivers.
	origin := boot
	if first.Sub(boot) > 3*end.Sub(first) {
		origin = first
	}
	column := func(t time.Time) int {
		at := float64(t.Sub(origin)) / float64(max(end.Sub(origin), 1)) * barColumns
		return min(max(int(at), 0), barColumns-1)
	}
	row := func(name string, from, to time.Time, look style, mark, tip string) {
		p.paint(plain, fmt.Sprintf("%s %7s %7s  %*s", pad(name, 16), span(from.Sub(boot)), span(to.Sub(from)), column(from), ""))
		p.paint(look, strings.Repeat(mark, max(column(to)-column(from), 0))+tip)
		p.newline()
	}

	p.newline()
	p.paint(faint, fmt.Sprintf("%-16s %7s %7s  %-*s%7s", "step", "start", "took", barColumns-7, span(origin.Sub(boot)), span(end.Sub(boot))))
	p.newline()
	row("(kernel boot)", boot, first, faint, ".", ".")
	for _, b := range bars {
		look, mark := plain, "-"
		if b.critical {
			look, mark = yellow, "#"
		}
		tip := mark
		if b.Finished.IsZero() {
			tip = ">"
		}
		row(b.Name, b.Started, b.end, look, mark, tip)
	}
	p.newline()
	p.paragraph(faint, "", "# is the critical path; > has not finished")
}
