package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// History is the revisions whose text is kept, oldest first, and then the published one if it isn't among them.
type History struct {
	FormatVersion int     `json:"formatVersion"`
	Revisions     []Entry `json:"revisions"`
}

// Entry is one revision of a History.
type Entry struct {
	Name       string    `json:"name"`
	Time       time.Time `json:"time"`
	Kubernetes string    `json:"kubernetes,omitempty"`
	// Outcome is a phase, or superseded for a revision whose rollout gave way to another's.
	Outcome   string `json:"outcome"`
	Published bool   `json:"published,omitempty"`
	// LastCompleted marks the revision that new workers start with.
	LastCompleted bool `json:"lastCompleted,omitempty"`
}

// History lists the cluster's revisions.
func (s State) History() History {
	h, a, published := History{FormatVersion: 1, Revisions: []Entry{}}, s.Account, s.Revision()
	entries := a.History
	if _, kept := a.Find(published); !kept && published != "" {
		entry := rendezvous.Revision{Name: published, Time: s.Published.Published}
		if cluster, _, err := spec.Open("the spec", s.Published.Text); err == nil {
			entry.Kubernetes = cluster.Kubernetes.Version
		}
		entries = append(slices.Clone(entries), entry)
	}
	for _, r := range entries {
		outcome := cmp.Or(r.Outcome, "superseded")
		switch r.Name {
		case a.Workers.Revision:
			outcome = rendezvous.Done
		case a.Seen:
			outcome = a.Phase
		case published:
			outcome = rendezvous.Going
		}
		h.Revisions = append(h.Revisions, Entry{
			Name: oneLine(r.Name), Time: r.Time.UTC(), Kubernetes: oneLine(r.Kubernetes), Outcome: oneLine(string(outcome)),
			Published: r.Name == published, LastCompleted: r.Name == a.Workers.Revision,
		})
	}
	return h
}

// Screen is the history for people.
func (h History) Screen() string {
	var rows strings.Builder
	table := tabwriter.NewWriter(&rows, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "REVISION\tTIME (UTC)\tKUBERNETES\tOUTCOME") // a Builder never fails
	for _, e := range h.Revisions {
		var marks []string
		if e.Published {
			marks = append(marks, "published")
		}
		if e.LastCompleted {
			marks = append(marks, "last completed")
		}
		if len(marks) > 0 {
			e.Outcome += " (" + strings.Join(marks, ", ") + ")"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", e.Name, e.Time.Format(time.DateTime), cmp.Or(e.Kubernetes, "-"), e.Outcome)
	}
	_ = table.Flush()
	return rows.String()
}
