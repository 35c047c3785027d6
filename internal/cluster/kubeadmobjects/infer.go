package kubeadmobjects

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/revision"
)

// infer works out what was last asked of an add-on that has no record. Where the objects differ from what
// is wanted, either a person has edited them, or the spec has changed and they were never updated. The
// result differs from want only in the second case, so a person's edit stays.
func (a Addons) infer(ctx context.Context, installed program, live objects, want values) (values, error) {
	had := maps.Clone(want)
	if live.takenOver() {
		return had, nil
	}
	have, err := a.values(live)
	if err != nil {
		return nil, err
	}
	switch enabled := a.enabled(live.name); {
	case live.workload == nil && enabled:
		// Somebody who deletes the workload, to run something else in its place, leaves its account.
		account, err := a.get(ctx, "v1", "ServiceAccount", live.name)
		if account == nil {
			had[keyInstalled] = ""
		}
		return had, err
	case !enabled:
		if live.madeByKubeadm() {
			had[keyInstalled] = "true"
		}
		return had, nil
	}

	stale, err := a.staleImage(ctx, installed, live, want[keyImage])
	if stale {
		had[keyImage] = have[keyImage]
	}
	if live.name == kubeProxy && live.configMap != nil {
		if want[keyServer] != "" && lastWrite(live.configMap, proxyAccessKey) != nil {
			had[keyServer] = have[keyServer]
		}
		// A field that the spec doesn't name came from an earlier spec if the file is as it was made.
		written := lastWrite(live.configMap, proxyConfigKey)
		untouched := written != nil && written.Time != nil && written.Time.Sub(live.configMap.GetCreationTimestamp().Time) <= time.Second
		for key := range want {
			if strings.HasPrefix(key, fieldPrefix) {
				had[key] = have[key]
			}
		}
		for key, value := range have {
			if strings.HasPrefix(key, fieldPrefix) && untouched && value != "" {
				had[key] = value
			}
		}
	}
	return had, err
}

// staleImage reports whether a workload's image differs from the wanted one because the spec has changed.
// Control planes that were upgraded or replaced by hand may have another patch release than their add-ons.
func (a Addons) staleImage(ctx context.Context, installed program, live objects, want string) (bool, error) {
	haveRepository, haveTag := splitImage(live.image())
	wantRepository, wantTag := splitImage(want)
	switch {
	case live.image() == want:
		return false, nil
	case live.name == coreDNS && a.pinsDNS():
		return true, nil
	case lastWrite(live.workload, "image") == nil:
		return false, nil
	case haveRepository != wantRepository:
		return true, nil
	case live.name == kubeProxy:
		return revision.MinorSteps(haveTag, wantTag) > 0, nil
	}
	// If this very kubeadm made the add-ons, another CoreDNS than its own was named by an earlier spec.
	version, err := installed.version(ctx)
	if err != nil {
		return false, err
	}
	proxy, err := a.read(ctx, kubeProxy)
	_, proxyTag := splitImage(proxy.image())
	return version == revision.Plain(a.Settings.Version) && version == revision.Plain(proxyTag), err
}
