package engine

import (
	"slices"
	"time"
)

// State is where a step stands.
type State string

// The states of a step.
const (
	Pending State = "pending" // its needs are not met yet
	Running State = "running"
	Waiting State = "waiting" // for a named thing; retried for ever
	Failed  State = "failed"  // a person must act; retried slowly
	Drifted State = "drifted" // it differs from the spec, and its changes are held back
	Done    State = "done"
)

// Settled reports whether the engine has nothing more to do for a step in this state.
func (s State) Settled() bool { return s == Done || s == Drifted }

// Status is what has happened to one step since the machine booted.
type Status struct {
	Name     string   `json:"name"`
	Needs    []string `json:"needs,omitempty"`
	Advisory bool     `json:"advisory,omitempty"`
	Health   Scope    `json:"health,omitempty"`
	Input    string   `json:"input,omitempty"`

	State State `json:"state"`
	// Since is when the step entered its state.
	Since time.Time `json:"since,omitzero"`
	// Started is when its needs were first met, and Finished when it first settled.
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Attempts counts the tries that it took to settle, and Applies the applies.
	Attempts int `json:"attempts,omitempty"`
	Applies  int `json:"applies,omitempty"`

	// Note and Warning are the last check's. Doing is what a running apply last said.
	Note    string `json:"note,omitempty"`
	Warning string `json:"warning,omitempty"`
	Doing   string `json:"doing,omitempty"`
	// Gauges are the last that a check gave.
	Gauges map[string]float64 `json:"gauges,omitempty"`
	// Changes are those of a drifted step, and Held says why they aren't made.
	Changes []string `json:"changes,omitempty"`
	Held    string   `json:"held,omitempty"`
	// Restarts names the programs that those changes would restart.
	Restarts []string `json:"restarts,omitempty"`

	// FirstError is the first of the present or latest run of errors. Later ones often only follow from it.
	FirstError *Problem `json:"firstError,omitempty"`
	// Error is what is wrong or awaited now.
	Error *Problem `json:"error,omitempty"`
}

// Problem is an error as people read it.
type Problem struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// Time is when this message first showed.
	Time time.Time `json:"time"`
}

// HeldRestarts names, in order, the programs that the held changes of some steps would restart.
func HeldRestarts(statuses []Status) (names []string) {
	for _, s := range statuses {
		if s.State == Drifted {
			names = append(names, s.Restarts...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
