package main

import (
	"encoding/json"
	"strings"
	"syscall"

	"github.com/nodeboot/nodeboot/test/chaos/trip"
)

const (
	checkpoint = "/run/nodeboot/checkpoint.json"
	turnRecord = "/var/lib/nodeboot/turn.json"
)

// stamp differs once a file has been written or replaced. It is zero if there is no such file.
type stamp struct {
	inode   uint64
	changed syscall.Timespec
}

func stampOf(name string) stamp {
	var info syscall.Stat_t
	if syscall.Lstat(name, &info) != nil {
		return stamp{}
	}
	return stamp{info.Ino, info.Ctim}
}

// traces are what one look saw. An event is a difference between those of two looks.
type traces struct {
	turn    string
	files   map[string]stamp
	applies map[string]int
}

func turnStage() string {
	var turn struct{ Turn struct{ Stage string } }
	_ = json.Unmarshal([]byte(read(turnRecord)), &turn) // there is none before the first turn
	return turn.Turn.Stage
}

// next looks again. It parses the checkpoint only if that has changed.
func (before traces) next(points []trip.Point) traces {
	now := traces{turn: turnStage(), files: map[string]stamp{}, applies: before.applies}
	for _, p := range points {
		if p.Replaced != "" {
			now.files[p.Replaced] = stampOf(p.Replaced)
		}
		if p.Applies != "" {
			now.files[checkpoint] = stampOf(checkpoint)
		}
	}
	if now.files[checkpoint] != before.files[checkpoint] {
		var record struct {
			Steward []struct {
				Name    string
				Applies int
			}
		}
		_ = json.Unmarshal([]byte(read(checkpoint)), &record) // there is none early in a boot
		now.applies = map[string]int{}
		for _, step := range record.Steward {
			now.applies[step.Name] = step.Applies
		}
	}
	return now
}

// happened reports whether all of a point's conditions on the turn, and all of its events, hold.
func happened(p trip.Point, before, now traces) bool {
	switch file := now.files[p.Replaced]; {
	case p.Turn != "" && now.turn != p.Turn,
		p.Enters != "" && (now.turn != p.Enters || before.turn == p.Enters),
		p.Leaves != "" && (before.turn != p.Leaves || now.turn == p.Leaves),
		p.Replaced != "" && (file == stamp{} || file == before.files[p.Replaced]),
		p.Applies != "" && now.applies[p.Applies] <= before.applies[p.Applies]:
		return false
	}
	return p.Text == "" || strings.Contains(read(p.Replaced), p.Text)
}
