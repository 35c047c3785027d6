// Package plan is `agent plan` and `agent apply`: it describes what checks found, and picks the steps
// that a person may ask to have applied.
package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Plan is what one pass of checks found.
type Plan struct {
	Node, Steward []engine.Outcome
	// Adopted says that the node's own drift is only ever reported.
	Adopted bool
}

func (p Plan) all() []engine.Outcome { return slices.Concat(p.Node, p.Steward) }

func changes(o engine.Outcome) bool { return o.Err == nil && len(o.Finding.Changes) > 0 }

// Clean reports whether there is nothing to change, and nothing that the node still waits for.
func (p Plan) Clean() bool {
	return !slices.ContainsFunc(p.all(), func(o engine.Outcome) bool {
		return changes(o) || !o.Step.Advisory && (o.Err != nil || o.After != "")
	})
}

// Failed reports whether a step that the node needs can't go on without a person.
func (p Plan) Failed() bool {
	return slices.ContainsFunc(p.all(), func(o engine.Outcome) bool { return !o.Step.Advisory && fault.Failed(o.Err) })
}

// Restarts reports whether a change that may be made to the node restarts something.
func (p Plan) Restarts() bool {
	return !p.Adopted && slices.ContainsFunc(p.Node, func(o engine.Outcome) bool {
		return changes(o) && o.Finding.Apply != nil && o.Step.Mode == engine.Repair && host.RestartsOthers(o.Finding.Changes, nil)
	})
}

// OwnResult returns the part of the plan that is the result of `agent apply`. It leaves out the
// steward's duties and the node's advisory ones: the daemon does those all the time, so one that is
// due at this moment says nothing about the apply. It also leaves out the advisory health checks
// and the health of add-ons, which are about the rest of the cluster.
func (p Plan) OwnResult() Plan {
	duty := func(o engine.Outcome) bool { return o.Step.Mode == engine.Duty }
	p.Steward = slices.DeleteFunc(slices.Clone(p.Steward), func(o engine.Outcome) bool { return duty(o) || o.Finding.InPlace })
	p.Node = slices.DeleteFunc(slices.Clone(p.Node), func(o engine.Outcome) bool { return o.Step.Advisory && (duty(o) || o.Step.Health != "") })
	return p
}

// Waiting reports whether a step that the node needs awaits something that should come by itself,
// which includes a duty that the daemon has yet to do.
func (p Plan) Waiting() bool {
	return slices.ContainsFunc(p.all(), func(o engine.Outcome) bool {
		return !o.Step.Advisory && (o.Err != nil && !fault.Failed(o.Err) || changes(o) && o.Step.Mode == engine.Duty)
	})
}

// String is the plan as people read it.
func (p Plan) String() string {
	var b strings.Builder
	count := 0
	section := func(outcomes []engine.Outcome, prefix string, reportOnly bool) {
		for _, o := range outcomes {
			name := prefix + o.Step.Name
			switch {
			case o.After != "":
				fmt.Fprintf(&b, "%s: can't be checked until %s is done\n", name, o.After)
			case o.Err != nil:
				fmt.Fprintf(&b, "%s: %v\n", name, o.Err)
				if remedy := fault.Remedy(o.Err); remedy != "" {
					fmt.Fprintf(&b, "  %s\n", remedy)
				}
			default:
				count += len(o.Finding.Changes)
				describe(&b, name, o, o.Finding.Apply == nil || reportOnly && o.Step.Mode == engine.Repair)
			}
		}
	}
	section(p.Node, "", p.Adopted)
	section(p.Steward, "steward ", false)
	switch count {
	case 0:
		b.WriteString("No changes.\n")
	case 1:
		b.WriteString("1 change.\n")
	default:
		fmt.Fprintf(&b, "%d changes.\n", count)
	}
	return b.String()
}

func describe(b *strings.Builder, name string, o engine.Outcome, reportOnly bool) {
	for _, change := range o.Finding.Changes {
		remark := ""
		if reportOnly {
			remark = " (only reported, never made)"
		} else if change.Disruptive() {
			remark = " (disruptive)"
		}
		fmt.Fprintf(b, "%s: %s%s\n", name, change.Summary, remark)
		for line := range strings.Lines(change.Diff) {
			b.WriteString("    " + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
}

// Applicable returns the steps that `agent apply` runs: the repairs that have something to change,
// and that wait for nothing but each other. Duties, such as joining, are the daemon's alone.
func (p Plan) Applicable() []engine.Step {
	if p.Adopted {
		return applicable(p.Steward)
	}
	return append(applicable(p.Node), applicable(p.Steward)...)
}

func applicable(outcomes []engine.Outcome) []engine.Step {
	var steps []engine.Step
	blocked := map[string]bool{}
	// after holds, for each step, the chosen steps that it needs directly or through others.
	after := map[string][]string{}
	for _, o := range outcomes {
		step, name := o.Step, o.Step.Name
		for _, need := range step.Needs {
			blocked[name] = blocked[name] || blocked[need]
			after[name] = append(after[name], after[need]...)
		}
		switch wanted := changes(o) && o.Finding.Apply != nil || o.After != "" && !step.Advisory && step.Health == ""; {
		case o.Err != nil || wanted && step.Mode == engine.Duty:
			blocked[name] = true
		case wanted && !blocked[name]:
			step.Needs, step.Advisory = slices.Compact(slices.Sorted(slices.Values(after[name]))), false
			steps, after[name] = append(steps, step), []string{name}
		}
	}
	return steps
}
