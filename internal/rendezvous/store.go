// Package rendezvous is how nodes that know nothing of each other meet in SSM Parameter Store:
// they read the spec there, elect one founder, and find the data to join with.
//
// Parameter Store has no compare-and-swap, its reads may be stale, and its replies may be lost.
// So every decision is made by creating a parameter that can't be overwritten and reading it back.
// A parameter that a read doesn't find may still exist.
// docs/contributing/protocols.md has the protocol, and formats.md beside it the stored forms.
package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// Store reads and writes the parameters under one prefix. It keeps no state.
type Store struct {
	params ssm.Parameters
	prefix string
}

// New returns the store under prefix, which should have passed CheckPrefix.
func New(params ssm.Parameters, prefix string) *Store {
	return &Store{params, strings.TrimSuffix(prefix, "/")}
}

// Prefix returns the path that all of the store's names begin with.
func (s *Store) Prefix() string { return s.prefix }

// DefaultPrefix is where a cluster's parameters live unless the user says otherwise.
func DefaultPrefix(cluster string) string { return "/nodeboot/" + cluster }

// The deepest name is four levels below the prefix, and SSM allows fifteen.
var prefixPattern = regexp.MustCompile(`^(/[a-zA-Z0-9_.-]+){1,11}/?$`)

// CheckPrefix refuses a prefix under which SSM would not take every name.
func CheckPrefix(prefix string) error {
	lower := strings.ToLower(prefix)
	switch {
	case !prefixPattern.MatchString(prefix) || len(prefix) > 700:
		return fmt.Errorf("prefix %q: want a path such as /nodeboot/demo, of up to 11 levels of letters, digits and _ . -", prefix)
	case strings.HasPrefix(lower, "/aws") || strings.HasPrefix(lower, "/ssm"):
		return fmt.Errorf("prefix %q: SSM reserves names that begin with aws or ssm", prefix)
	}
	return nil
}

// Secrets returns the values of the parameters that the spec refers to, by name. They may lie
// outside the prefix. If some are missing, the error names them, and the rest are still returned.
func (s *Store) Secrets(ctx context.Context, names ...string) (map[string]string, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	found, err := s.params.Get(ctx, names...)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	var missing []string
	for _, name := range names {
		if p, ok := found[name]; ok {
			values[name] = p.Value
			redact.RememberContent(p.Value)
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return values, fault.Wait("SSM has no parameter %s", strings.Join(missing, ", ")).
			Hint("aws ssm put-parameter --type SecureString --name %s --value file://FILE", missing[0])
	}
	return values, nil
}

// get returns one parameter, and whether the read found it.
func (s *Store) get(ctx context.Context, name string) (ssm.Parameter, bool, error) {
	found, err := s.params.Get(ctx, name)
	p, ok := found[name]
	return p, ok, err
}

// createOnce creates a parameter unless it exists, and returns the value that it then holds.
// Only reading back tells who won: a lost reply looks like ssm.ErrExists, and AWS doesn't promise that
// simultaneous creates have a single winner.
func (s *Store) createOnce(ctx context.Context, w ssm.Write) (ssm.Parameter, error) {
	if err := s.params.Put(ctx, w); err != nil && !errors.Is(err, ssm.ErrExists) {
		return ssm.Parameter{}, err
	}
	p, ok, err := s.get(ctx, w.Name)
	if err == nil && !ok {
		err = fault.Wait("%s exists, but SSM does not show it yet", w.Name)
	}
	return p, err
}
