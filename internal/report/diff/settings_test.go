package diff

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestDisksAndStartupTaintsSayWhichNodesTheyReach(t *testing.T) {
	var old, next spec.ProfileSpec
	old.Disks.Volumes = []spec.Volume{{Device: "/dev/sdf", Path: "/data"}}
	next.Disks = spec.Disks{InstanceStore: new(true), Volumes: []spec.Volume{{Device: "/dev/sdg", Path: "/var/lib/etcd"}}}
	next.StartupTaints = []spec.Taint{{Key: "a", Effect: "NoSchedule"}}
	got := settings(old, next)
	for _, want := range []string{
		"disks.instanceStore counts only for nodes that join from now on.",
		"A volume at /var/lib/etcd counts only for nodes that join from now on.",
		"A volume that leaves the spec stays mounted until the node reboots, and keeps its data.",
		"startupTaints counts only for nodes that join from now on.",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}

func TestWhatIsEmptyIsAChangeOnlyWhereItMeansSomething(t *testing.T) {
	const app = "argocd: {rootApp: {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: root}, spec: {project: default, " +
		"source: {repoURL: 'https://example.com/r.git', path: apps}, destination: {name: in-cluster}, syncPolicy: {retry: {limit: 1}%s}}}}"
	for _, c := range []struct{ old, next, want string }{
		{fmt.Sprintf(app, ""), fmt.Sprintf(app, ", automated: {}"), "+ argocd.rootApp.spec.syncPolicy.automated: {}"},
		{fmt.Sprintf(app, ""), fmt.Sprintf(app, ", syncOptions: []"), "+ argocd.rootApp.spec.syncPolicy.syncOptions: []"},
		{fmt.Sprintf(app, ", automated: null"), fmt.Sprintf(app, ""), "- argocd.rootApp.spec.syncPolicy.automated: null"},
		{"argocd: {projects: [dev]}", "argocd: {projects: [dev, ops]}", "+ argocd.projects[ops].name: ops"},
		{"", "argocd: {config: {}, projects: []}", ""},
	} {
		old, errOld := spec.Parse("old.yaml", []byte("name: demo\n"+c.old))
		next, errNext := spec.Parse("next.yaml", []byte("name: demo\n"+c.next))
		if err := errors.Join(errOld, errNext); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(clusterSettings(old, next), "\n"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
