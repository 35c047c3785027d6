package kubeadmobjects

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The add-ons' names. Each has a workload, a container, a ConfigMap and an account of that name.
const (
	kubeProxy = "kube-proxy"
	coreDNS   = "coredns"
)

// Names lists kubeadm's add-ons, as host.Change.Restarts names them.
func Names() []string { return []string{kubeProxy, coreDNS} }

// Addons keeps kube-proxy and CoreDNS.
//
// kubeadm's own phases overwrite these objects, and with them all that people have patched in. So they
// serve only to install an add-on that was disabled. Otherwise single fields are edited.
type Addons struct {
	Kube *kube.Client
	// Host is this control plane.
	Host kubeadm.Host
	// Settings, with their version, are what the add-ons follow. It may be older than the installed kubeadm.
	Settings kubeadm.Settings
	// CoreDNSPatch is a JSON patch for CoreDNS's Deployment, as that is made.
	CoreDNSPatch []byte
}

// Gating returns the workloads of the named add-ons that are the agent's to judge.
func (a Addons) Gating(ctx context.Context, names []string) ([]kube.Workload, error) {
	var workloads []kube.Workload
	for _, name := range Names() {
		if !slices.Contains(names, name) || !a.enabled(name) {
			continue
		}
		live, err := a.read(ctx, name)
		if err != nil {
			return nil, err
		}
		if live.workload != nil && !live.takenOver() {
			workloads = append(workloads, workloadOf(name))
		}
	}
	return workloads, nil
}

func (a Addons) enabled(name string) bool {
	return name == kubeProxy && a.Settings.HasKubeProxy() || name == coreDNS && a.Settings.HasCoreDNS()
}

// Check finds what the spec and the version have changed since the record was written.
func (a Addons) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	var finding engine.Finding
	r, err := loadRecord(ctx, a.Kube)
	if err != nil {
		return finding, err
	}
	installed := program{v, a.Host}
	dnsTag, err := a.dnsTag(ctx, installed, r)
	if err != nil {
		return finding, err
	}
	// A first record is written alone, so that it isn't held back with the differences that it shows.
	first := len(r.Addons) == 0
	var plans []plan
	var notes []string
	for _, name := range Names() {
		want, err := a.wanted(name, dnsTag)
		if err != nil {
			return finding, err
		}
		last := r.Addons[name]
		if maps.Equal(want, last.Wanted) && !last.Unfinished {
			continue
		}
		live, err := a.read(ctx, name)
		if err != nil {
			return finding, err
		}
		switch {
		case first:
			last.Wanted, err = a.infer(ctx, installed, live, want)
			r.Addons[name] = last
		case live.takenOver():
			notes = append(notes, name+" has been taken over, and is left alone")
		default:
			var p plan
			p, err = a.plan(live, last, want)
			r.Addons[name] = last.next(want, p.edits)
			if len(p.edits) > 0 {
				plans, finding.Changes = append(plans, p), append(finding.Changes, p.change())
			}
			if p.skipped {
				finding.Warning = "the ConfigMap kube-system/" + name + " has been taken over, so the spec's change to it is not made"
			}
		}
		if err != nil {
			return engine.Finding{}, err
		}
	}
	finding.Note = strings.Join(notes, "; ")
	if len(plans) == 0 && !r.saved() {
		finding.Changes = []host.Change{{Summary: "bring the ConfigMap kube-system/" + recordName + " up to date", Initial: true}}
	}
	finding.Apply = engine.OnCluster(func(ctx context.Context) error { return a.apply(ctx, installed, r, plans) })
	return finding, nil
}

func (a Addons) apply(ctx context.Context, installed program, r *record, plans []plan) error {
	if err := r.save(ctx, a.Kube); err != nil {
		return err
	}
	for _, p := range plans {
		if err := a.carryOut(ctx, installed, p); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		done := r.Addons[p.name]
		done.Unfinished = false
		r.Addons[p.name] = done
	}
	return r.save(ctx, a.Kube)
}

// dnsTag returns kubeadm's choice of CoreDNS for the version, and notes it in the record.
func (a Addons) dnsTag(ctx context.Context, installed program, r *record) (string, error) {
	version := revision.Plain(a.Settings.Version)
	if tag := r.DNSTags[version]; tag != "" {
		return tag, nil
	}
	have, err := installed.version(ctx)
	if err != nil {
		return "", err
	}
	switch steps := revision.MinorSteps(have, version); {
	case steps > 0:
		return "", otherMinor(have, version)
	case steps < 0: // that version's kubeadm has been replaced, so take the tag that ran before
		live, err := a.read(ctx, coreDNS)
		if err != nil {
			return "", err
		}
		if _, tag := splitImage(cmp.Or(r.Addons[coreDNS].Edits[keyImage].From, live.image())); tag != "" {
			r.DNSTags[version] = tag
			return tag, nil
		}
	}
	r.DNSTags[version], err = installed.dnsTag(ctx)
	return r.DNSTags[version], err
}

// wanted returns what the spec and the version ask of an add-on.
func (a Addons) wanted(name, dnsTag string) (want values, err error) {
	want = values{}
	if name == kubeProxy {
		if want, err = a.namedProxyFields(); err != nil {
			return nil, err
		}
		want[keyServer] = endpointServer(a.Settings)
	}
	want[keyInstalled] = ""
	images, err := kubeadm.ResolveImages([]string{"pause:any", kubeProxy + ":v" + revision.Plain(a.Settings.Version), coreDNS + ":" + dnsTag}, a.Settings)
	for _, image := range images.ControlPlane { // it lacks those that are disabled
		if repository, _ := splitImage(image); path.Base(repository) == name {
			want[keyInstalled], want[keyImage] = "true", image
		}
	}
	return want, err
}

// pinsDNS reports whether the spec names CoreDNS's version.
func (a Addons) pinsDNS() bool {
	tag, _, _ := unstructured.NestedString(a.Settings.Extra, "dns", "imageTag")
	return tag != ""
}
