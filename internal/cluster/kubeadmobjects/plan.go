package kubeadmobjects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// plan is the edits to one add-on's objects.
type plan struct {
	objects
	want  values
	edits map[string]edit
	// skipped says that the ConfigMap would have been edited, had it not been taken over.
	skipped bool
}

func inConfigMap(key string) bool { return key != keyInstalled && key != keyImage && key != keyRestart }

func (a Addons) plan(live objects, last ledger, want values) (plan, error) {
	p := plan{objects: live, want: want, edits: map[string]edit{}}
	have, err := a.values(live)
	if err != nil {
		return p, err
	}
	targets := last.targets(want, have)
	if live.workload == nil || !a.enabled(live.name) {
		delete(targets, keyImage)
		delete(targets, keyRestart)
	}
	if !a.enabled(live.name) && !live.madeByKubeadm() {
		delete(targets, keyInstalled)
	}
	if image, changes := targets[keyImage]; changes && live.name == coreDNS {
		haveRepository, haveTag := splitImage(have[keyImage])
		repository, tag := splitImage(image)
		byHand := have[keyImage] != last.Wanted[keyImage] && lastWrite(live.workload, "image") == nil
		if byHand && !a.pinsDNS() && repository == haveRepository && revision.Older(tag, haveTag) {
			delete(targets, keyImage) // an upgrade must not take back a newer CoreDNS
		} else if _, restored := targets[keyCorefile]; !restored {
			targets[keyCorefile] = migrate(have[keyCorefile], haveTag, tag)
		}
	}

	reconfigured := false
	for key, value := range targets {
		switch {
		case have[key] == value, inConfigMap(key) && live.configMap == nil:
		case inConfigMap(key) && addon.Claimed(live.configMap):
			p.skipped = true
		default:
			p.edits[key], reconfigured = edit{have[key], value}, reconfigured || inConfigMap(key)
		}
	}
	// kube-proxy reads its files only as it starts. CoreDNS's change along with its image.
	if _, restarts := p.edits[keyRestart]; reconfigured && !restarts && live.name == kubeProxy && live.workload != nil && a.enabled(kubeProxy) {
		p.edits[keyRestart] = edit{have[keyRestart], engine.Hash(have[keyRestart], engine.HashOf(p.edits))}
	}
	return p, nil
}

func (p plan) change() host.Change {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(p.edits)) {
		switch to := p.edits[key].To; {
		case key == keyInstalled && to == "":
			words = append(words, "remove it")
		case key == keyInstalled:
			words = append(words, "install it")
		case key == keyRestart:
			words = append(words, "replace its pods")
		case key == keyCorefile:
			words = append(words, "adapt the Corefile")
		default:
			field := strings.ReplaceAll(strings.TrimPrefix(key, fieldPrefix), "/", ".")
			words = append(words, fmt.Sprintf("set %s to %s", field, cmp.Or(to, "its default")))
		}
	}
	change := host.Change{Summary: p.name + ": " + strings.Join(words, ", ")}
	if _, installs := p.edits[keyInstalled]; installs || p.workload != nil {
		change.Restarts = p.name
	}
	return change
}
