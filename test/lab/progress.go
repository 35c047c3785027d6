package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

const (
	done = "done"
	// lineWidth is what the time and the node's name leave of 100 columns.
	lineWidth = 77
	// briefWait is not worth a line.
	briefWait = 2 * time.Second
)

// step is what the demo shows of a step in the agent's checkpoint.
type step struct {
	Name, State string
	Started     time.Time
	Error       struct{ Message string }
}

// steps reads the checkpoint from outside the node, which takes no time from
// the cluster. There is none until the agent has started.
func (s *session) steps(node vpc.Instance) []step {
	path, err := s.NodePath(node.Name, "/run/nodeboot/checkpoint.json")
	if err != nil {
		return nil
	}
	var checkpoint struct{ Steps, Steward []step }
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &checkpoint) != nil {
		return nil
	}
	return append(checkpoint.Steps, checkpoint.Steward...)
}

// news is what was last said of each of a node's steps.
type news map[string]string

// update returns lines for the steps that have finished, or met new trouble, since the last call.
func (said news) update(steps []step, now time.Time) []string {
	var finished, troubled []string
	for _, s := range steps {
		switch {
		case s.State == done && said[s.Name] != done:
			said[s.Name] = done
			if last := len(finished) - 1; last >= 0 && len(finished[last])+len(s.Name) < lineWidth {
				finished[last] += " " + s.Name
			} else {
				finished = append(finished, "done: "+s.Name)
			}
		case s.State == "failed" || s.State == "waiting" && now.Sub(s.Started) > briefWait:
			message, _, _ := strings.Cut(s.Error.Message, "\n")
			line := fmt.Sprintf("%s: %s: %s", s.State, s.Name, message)
			if len(line) > lineWidth {
				line = fmt.Sprintf("%.*s...", lineWidth-3, line)
			}
			if said[s.Name] != line {
				said[s.Name], troubled = line, append(troubled, line)
			}
		}
	}
	return append(finished, troubled...)
}
