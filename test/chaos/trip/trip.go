// Package trip is what the chaos tests and the tripwire on a node say to each other.
package trip

import "time"

// Armed is the file that the agent's unit waits for at each boot, so that no point passes unseen.
const Armed = "/run/tripwire.armed"

// Point is a moment in a bootstrap: all of its conditions that are set have held for After.
type Point struct {
	Name string
	// Stage is that of the mark, Command part of a child's command line, and File one that exists.
	Stage, Command, File string
	After                time.Duration
}

// Order has the tripwire wait for the first of some points.
type Order struct {
	// Kill sends SIGKILL to the frozen agent first.
	Kill   bool
	Points []Point
}

// Landing is where the agent was frozen. It is empty if the node became ready first.
type Landing struct {
	Point, Stage string
	// Seen describes the machine once frozen, which may be a little past the point.
	Seen string
}
