package fleet

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/pins"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// EndOfLife is the oldest minor version of Kubernetes in a cluster, once it gets no more fixes.
type EndOfLife struct {
	Kubernetes string `json:"kubernetes"`
	// Date is the last day of its support. It is empty for a version that is older than any that the agent runs.
	Date string `json:"date,omitempty"`
	// Nodes counts the running instances that have that version.
	Nodes int `json:"nodes"`
}

// endOfLife goes by the nodes' tags, so it knows nothing of those whose agent is too old to say.
func endOfLife(nodes []Instance, now time.Time) *EndOfLife {
	var oldest string
	count := map[string]int{}
	for _, n := range nodes {
		// A kubelet is never newer than the rest of its node.
		runs, err := version.ParseGeneric(cmp.Or(n.Kubelet, n.Kubernetes))
		if err != nil || !n.expected {
			continue
		}
		minor := fmt.Sprintf("%d.%d", runs.Major(), runs.Minor())
		count[minor]++
		if oldest == "" || revision.Older(minor, oldest) {
			oldest = minor
		}
	}
	switch day, known := pins.EndOfLife(oldest); {
	case known && !now.Before(day.AddDate(0, 0, 1)):
		return &EndOfLife{oldest, day.Format(time.DateOnly), count[oldest]}
	case revision.Older(oldest, fmt.Sprintf("1.%d", spec.OldestMinor)):
		return &EndOfLife{oldest, "", count[oldest]}
	}
	return nil
}

func (s *screen) endOfLife(e *EndOfLife) {
	if e == nil {
		return
	}
	headline, runs := "Kubernetes "+e.Kubernetes+" is past its end of life", fmt.Sprintf("%d nodes run", e.Nodes)
	if e.Date != "" {
		headline += ", which was on " + e.Date
	}
	if e.Nodes == 1 {
		runs = "1 node runs"
	}
	s.WriteString("\n")
	s.text("", headline)
	s.text("  ", runs+" it, and it gets no more security fixes")
	s.text("  fix: ", "raise kubernetes.version in the spec, one minor version at a time")
}
