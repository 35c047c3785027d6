package lab

import (
	"fmt"
	"time"
)

// Tally is how the requests of a Writer or a Prober went.
type Tally struct {
	Succeeded int
	Failures  []Failure
	// LongestGap is the longest time for which no request succeeded.
	LongestGap time.Duration

	lastSuccess time.Time
}

// Failure is one request that failed, and when it ended.
type Failure struct {
	Time    time.Time
	Problem string
}

// add counts a request, which succeeded if there is no problem.
func (t *Tally) add(ended time.Time, problem string) {
	if t.lastSuccess.IsZero() {
		t.lastSuccess = ended
	}
	t.LongestGap = max(t.LongestGap, ended.Sub(t.lastSuccess))
	if problem != "" {
		t.Failures = append(t.Failures, Failure{ended, problem})
		return
	}
	t.Succeeded++
	t.lastSuccess = ended
}

// String gives the counts, and the first failure of each burst. Times are in UTC, as in nodes' journals.
func (t Tally) String() string {
	text := fmt.Sprintf("%d succeeded, %d failed, longest gap %s", t.Succeeded, len(t.Failures), t.LongestGap.Round(time.Millisecond))
	for i, f := range t.Failures {
		if i == 0 || f.Time.Sub(t.Failures[i-1].Time) > 6*time.Second {
			text += fmt.Sprintf("\n  from %s: %s", f.Time.UTC().Format("15:04:05.000"), f.Problem)
		}
	}
	return text
}
