package backup

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// FromFile restores the backup at an absolute path. Unlike FromBucket, it also works on a control plane
// whose own etcd has no quorum, since the file may exist on no other disk. hasQuorum asks that etcd.
func (r *Restore) FromFile(ctx context.Context, name string, hasQuorum func(context.Context) bool) error {
	if !r.hasOwnData() {
		return r.fileOnNewInstance(ctx, name)
	}
	m := r.Machine
	if !r.HasMember || hasQuorum(ctx) {
		return fault.Fail("this control plane has etcd data that is in use, which a restore would replace").
			Hint("copy %s to a new instance, terminate every other control plane, and restore there", name)
	}
	identity, err := r.asLastSurvivor(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = clearStage(m) }()
	about, _, err := openFile(ctx, m, name)
	if err != nil {
		return err
	}
	if about.CAHash != identity.CAHash || checkStaged(ctx, m, identity) != nil {
		return fault.Fail("%s is a backup of another cluster than this control plane's", name).Hint("restore it on a new instance")
	}
	if err := r.accepts(about); err != nil {
		return err
	}
	if err := r.prepare(ctx, about.CAHash); err != nil {
		return err
	}
	return r.install(name, about.Created, nil)
}

func (r *Restore) fileOnNewInstance(ctx context.Context, name string) error {
	if err := r.awaitOthersTerminated(ctx); err != nil {
		return err
	}
	defer func() { _ = clearStage(r.Machine) }()
	about, files, err := openFile(ctx, r.Machine, name)
	if err != nil {
		return err
	}
	return r.asNewMember(ctx, name, about, files)
}
