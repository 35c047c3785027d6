// Package undo lets the agent take back what has left the spec. It records what the agent sets on a
// machine, and what was there before. A record is always written before the change that it describes.
package undo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	// Dir is private, since an earlier file may hold a secret. It stays in a baked image.
	Dir = host.StateDir + "/undo"

	formatVersion = 1
)

// Record names one step's entries. Steps run at the same time, so no two share a record.
type Record[Entry any] string

type stored[Entry any] struct {
	FormatVersion int              `json:"formatVersion"`
	Entries       map[string]Entry `json:"entries"`
}

func (r Record[Entry]) path() string { return path.Join(Dir, string(r)+".json") }

// Read returns the entries. There are none if the machine has no record.
func (r Record[Entry]) Read(v host.View) (map[string]Entry, error) {
	data, err := v.ReadFile(r.path())
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]Entry{}, nil
	} else if err != nil {
		return nil, err
	}
	var s stored[Entry]
	switch err = json.Unmarshal(data, &s); {
	case err != nil:
	case s.FormatVersion != formatVersion:
		err = fmt.Errorf("it has format version %d, and this agent reads version %d", s.FormatVersion, formatVersion)
	case s.Entries == nil:
		err = errors.New("it has no entries")
	default:
		return s.Entries, nil
	}
	return nil, fault.Fail("read %s: %w", r.path(), err).
		Hint("install the agent that wrote it, or remove it; what it lists can then no longer be taken back")
}

// Write durably replaces the entries.
func (r Record[Entry]) Write(m *host.Machine, entries map[string]Entry) error {
	if len(entries) == 0 {
		return m.Remove(r.path())
	}
	data, err := json.MarshalIndent(stored[Entry]{formatVersion, entries}, "", "  ")
	if err != nil {
		return err
	}
	if err := m.MkdirAll(Dir, 0o700); err != nil {
		return err
	}
	return m.Write(host.File{Path: r.path(), Data: append(data, '\n'), Mode: 0o600})
}
