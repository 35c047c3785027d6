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
	steward  bool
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
		b := bar{Status: s, end: s.Finished, steward: i >= len(r.Steps)}
		if b.end.IsZero() {
			b.end = r.Time
		}
		goal := !b.steward && (!s.Advisory || s.Name == string(GitOps))
		if goal && (last < 0 || !b.end.Before(bars[last].end)) {
			last = len(bars)
		}
		bars = append(bars, b)
	}
	for ; last >= 0 && !bars[last].critical; last = heldUp(bars, last) {
		bars[last].critical = true
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return a.Started.Compare(b.Started) })
	return bars
}

// heldUp returns the step that the given one had to wait for longest, or -1.
func heldUp(bars []bar, step int) int {
	latest := -1
	for i, b := range bars {
		if i != step && bars[step].awaits(b) && (latest < 0 || b.end.After(bars[latest].end)) {
			latest = i
		}
	}
	return latest
}

// awaits reports whether b had to wait for other. Besides b's Needs, that covers waits between the
// daemon's, the node's and the steward's steps, which Needs can't express.
func (b bar) awaits(other bar) bool {
	switch {
	case slices.Contains(b.Needs, other.Name):
		return true
	case other.end.After(b.end):
		return false
	case b.Name == string(GitOps) && other.Name == "root-app":
		return true
	case b.steward:
		return len(b.Needs) == 0 && other.Name == "control-plane"
	}
	return len(b.Needs) == 0 && other.Name == "spec"
}

func (r Report) draw(p *page, bars []bar) {
	first := bars[0].Started
	end := slices.MaxFunc(bars, func(a, b bar) int { return a.end.Compare(b.end) }).end
	boot := r.BootTime
	if boot.IsZero() || boot.After(first) {
		boot = first
	}
	// On a machine that was up long before the agent came, the steps' bars would be too short to read.
	origin := boot
	if first.Sub(boot) > 3*end.Sub(first) {
		origin = first
	}
	column := func(t time.Time) int {
		at := float64(t.Sub(origin)) / float64(max(end.Sub(origin), 1)) * barColumns
		return min(max(int(at), 0), barColumns-1)
	}
	row := func(name string, from, to time.Time, look style, mark, tip string) {
		p.paint(plain, fmt.Sprintf("%s %7s %7s  %*s", pad(name, 16), span(from.Sub(origin)), span(to.Sub(from)), column(from), ""))
		p.paint(look, strings.Repeat(mark, max(column(to)-column(from), 0))+tip)
		p.newline()
	}

	p.newline()
	p.paint(faint, fmt.Sprintf("%-16s %7s %7s  %-*s%7s", "step", "start", "took", barColumns-7, span(0), span(end.Sub(origin))))
	p.newline()
	if origin.Equal(boot) {
		row("(kernel boot)", boot, first, faint, ".", ".")
	} else {
		p.paragraph(faint, "", "(the kernel booted "+span(first.Sub(boot))+" before the first step)")
	}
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
