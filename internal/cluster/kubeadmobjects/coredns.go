package kubeadmobjects

import (
	"context"
	"slices"

	"github.com/coredns/corefile-migration/migration"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// migrate returns a Corefile as a later CoreDNS needs it, by the library that kubeadm uses. That drops
// comments, so it runs only if it must. Between versions that it doesn't know the Corefile stays, and a
// CoreDNS that refuses it never becomes ready.
func migrate(corefile, fromTag, toTag string) string {
	from, to := revision.Plain(fromTag), revision.Plain(toTag)
	notices, err := migration.Deprecated(from, to, corefile)
	if err != nil || !slices.ContainsFunc(notices, func(n migration.Notice) bool {
		return n.Severity == migration.SevRemoved || n.Severity == migration.SevNewDefault
	}) {
		return corefile
	}
	migrated, err := migration.Migrate(from, to, corefile, false)
	if err != nil {
		return corefile
	}
	return migrated
}

func (a Addons) patchCoreDNS(ctx context.Context, deployment []manifest.Object) ([]manifest.Object, error) {
	if len(a.CoreDNSPatch) == 0 {
		return deployment, nil
	}
	return manifest.Patch(ctx, deployment, []spec.Patch{{Target: &spec.Target{}, Patch: string(a.CoreDNSPatch)}}, "the agent's patch to CoreDNS")
}
