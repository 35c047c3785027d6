package rendezvous

import (
	"context"
	"errors"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// Missing returns the names of the records that a member of the cluster should put back.
func (c *Records) Missing(ctx context.Context, self Member, caHash string) ([]string, error) {
	recordName, memberName := c.state("cluster"), c.state("members/"+self.Instance)
	found, err := c.store.params.Get(ctx, recordName, memberName)
	if err != nil {
		return nil, err
	}
	var missing []string
	if member, ok := found[memberName]; !ok || isEmpty(member) {
		missing = append(missing, memberName)
	}
	stored, ok := found[recordName]
	if !ok {
		return append(missing, recordName), nil
	}
	const hint = "delete that parameter, and this control plane writes it again"
	switch record, err := decode[ClusterRecord](recordName, stored); {
	case errors.Is(err, ErrDamaged):
		return nil, fault.Fail("%w", err).Hint(hint)
	case err != nil:
		return nil, err
	case record.CAHash != caHash:
		return nil, fault.Fail("%s names another CA than this control plane has, from %s", recordName, record.Founder).
			Hint("if this is the cluster to keep, terminate %s; then %s", record.Founder, hint)
	}
	return missing, nil
}

// PutBack writes a member's records again. The member comes first: it is what blocks a restore.
func (c *Records) PutBack(ctx context.Context, self Member, caHash string) error {
	if err := c.Register(ctx, self); err != nil {
		return err
	}
	_, err := c.Commit(ctx, self.Instance, caHash)
	return err
}
