package programs

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	// triesFile is under /run, so a node that boots again before it has joined tries again.
	triesFile   = host.RunDir + "/programs-tries.json"
	triesFormat = 1
	// fairTry is how long a new node tries for the cluster's version, if its image's would also do.
	fairTry = time.Minute
)

// tries is how a new node's attempts to fetch the cluster's version have gone.
type tries struct {
	Format  int       `json:"format"`
	Version string    `json:"version"`
	Since   time.Time `json:"since"`
	// GaveUp is the last error, once the node has stopped trying.
	GaveUp string `json:"gaveUp,omitempty"`
}

// readTries starts afresh if the file is missing, damaged or about another version.
func readTries(v host.View, version string) tries {
	var t tries
	if data, err := v.ReadFile(triesFile); err != nil || json.Unmarshal(data, &t) != nil || t.Format != triesFormat || t.Version != version {
		return tries{Format: triesFormat, Version: version, Since: time.Now()}
	}
	return t
}

// fetchOrGiveUp fetches the programs of Kubernetes for a new node that could do without them. It gives
// up at once if waiting can't help, as when the mirror lacks that version, and otherwise after fairTry.
func (s Set) fetchOrGiveUp(ctx context.Context, m *host.Machine, p plan) (gaveUp bool, err error) {
	t := readTries(m, p.kubernetes)
	failure := s.fetch(ctx, m, slices.DeleteFunc(slices.Clone(p.replace), func(r replacement) bool { return !r.ofKubernetes() }), false)
	if failure == nil || ctx.Err() != nil {
		return false, failure
	}
	if fault.Failed(failure) || time.Since(t.Since) >= fairTry {
		t.GaveUp, failure = failure.Error(), nil
	}
	data, err := json.Marshal(t)
	if err == nil {
		err = m.Write(host.File{Path: triesFile, Data: data, Mode: 0o600})
	}
	return t.GaveUp != "", errors.Join(failure, err)
}
