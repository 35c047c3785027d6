package rendezvous

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
)

var idPattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,63}$`)

// NewID returns an ID for a new cluster.
func NewID() string { return randomHex(8) }

// CheckID refuses what can't be a cluster's ID.
func CheckID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("%q is not a cluster ID: want up to 64 letters, digits, _ and -", id)
	}
	return nil
}

func parseID(name string, p ssm.Parameter) (string, error) {
	id := strings.TrimSpace(p.Value)
	if !idPattern.MatchString(id) {
		return "", fault.Fail("%s is not a cluster ID: want up to 64 letters, digits, _ and -", name).
			Hint("put the earlier value back; the parameter's history has it")
	}
	return id, nil
}

// ReadID returns the published cluster ID, and whether the read found one.
func (s *Store) ReadID(ctx context.Context) (string, bool, error) {
	p, ok, err := s.get(ctx, s.prefix+"/id")
	if !ok {
		return "", false, err
	}
	id, err := parseID(s.prefix+"/id", p)
	return id, err == nil, err
}

// FoundedIDs returns the IDs under which a cluster has been founded, sorted.
func (s *Store) FoundedIDs(ctx context.Context) (ids []string, err error) {
	state, err := s.params.List(ctx, s.prefix+"/state")
	for name := range state {
		if id, ok := strings.CutSuffix(strings.TrimPrefix(name, s.prefix+"/state/"), "/cluster"); ok && idPattern.MatchString(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	_, _ = rand.Read(b) // never fails
	return hex.EncodeToString(b)
}
