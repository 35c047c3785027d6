package publish

import (
	"cmp"
	"context"
	"errors"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Standing is what a cluster runs, by its steward's account. The published spec may be one that the steward
// has refused, so a new spec is judged against this. The zero value is a cluster without an account.
type Standing struct {
	Account rendezvous.Rollout
	// Specs holds the account's target and baselines, by revision, as far as SSM has their texts.
	Specs map[string]*spec.Cluster
	// Unknown is a lasting reason for which the account or one of those texts can't be read.
	Unknown error
}

// ReadStanding reads a cluster's account, and the revisions that its nodes may run. published is the text
// of the published spec. It fails only where another try may succeed.
func ReadStanding(ctx context.Context, records *rendezvous.Records, published []byte) (Standing, error) {
	var s Standing
	tolerate := func(err error) error {
		if fault.Failed(err) || aws.Denied(err) || errors.Is(err, rendezvous.ErrNotKept) {
			s.Unknown, err = cmp.Or(s.Unknown, err), nil
		}
		return err
	}
	account, found, err := records.Rollout(ctx)
	if !found {
		err = tolerate(err)
		return s, err
	}
	s.Account, s.Specs = account, map[string]*spec.Cluster{}
	for _, name := range []string{account.ControlPlanes.Revision, account.Workers.Revision, account.Target} {
		if _, read := s.Specs[name]; read {
			continue
		}
		text, err := published, error(nil)
		if entry, kept := account.Find(name); name != revision.Name(published) {
			if err = rendezvous.ErrNotKept; kept {
				text, err = records.ReadRevision(ctx, entry)
			}
		}
		var opened *spec.Cluster
		if err == nil {
			if opened, _, err = spec.Open("revision "+name, text); err != nil {
				err = fault.Fail("%w", err)
			}
		}
		if s.Specs[name] = opened; tolerate(err) != nil {
			return Standing{}, err
		}
	}
	return s, nil
}

// InForce returns the spec that the control planes run, or nil if that is unknown.
func (s Standing) InForce() *spec.Cluster { return s.Specs[s.Account.ControlPlanes.Revision] }
