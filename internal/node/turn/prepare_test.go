package turn

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

func TestScopeOfATurn(t *testing.T) {
	const pods = "etcd kube-apiserver kube-controller-manager kube-scheduler"
	both := func(version string) revision.Order {
		return revision.Order{Versions: revision.Versions{Kubernetes: version, Kubelet: version}}
	}
	restarting := func(programs ...string) revision.Effect { return revision.Effect{Changes: true, Restarts: programs} }
	runtime := revision.Effect{Changes: true, Restarts: []string{revision.Containerd}, Drains: true, Downloads: true}
	for name, c := range map[string]struct {
		order                              revision.Order
		origin                             state.Origin
		effect                             revision.Effect
		plane, adopted, reportOnly, crowds bool

		permits, restarts       string
		drains, downloads, idle bool
	}{
		"no effect":                  {idle: true},
		"a sysctl":                   {effect: restarting()},
		"a kubelet setting":          {effect: restarting("kubelet"), permits: "kubelet", restarts: "kubelet"},
		"too little room":            {effect: restarting("kubelet"), crowds: true, permits: "kubelet", restarts: "kubelet", drains: true},
		"too little, but no restart": {effect: restarting(), crowds: true},
		"an API flag":                {plane: true, effect: restarting("kube-apiserver"), permits: "kube-apiserver"},
		"a new runtime":              {effect: runtime, permits: "containerd", restarts: "containerd", drains: true, downloads: true},
		"a new runtime, as a rescue": {effect: runtime, origin: state.Rescue, permits: "containerd", restarts: "containerd", downloads: true},
		"a patch release":            {order: both("1.33.6"), permits: "containerd kubelet", downloads: true},
		"a minor release":            {order: both("1.34.3"), permits: "containerd kubelet", drains: true, downloads: true},
		"the etcd floor":             {plane: true, order: revision.Order{Versions: revision.Versions{Etcd: "3.5.32"}}, permits: pods, downloads: true},
		"static pods before the kubelet": {
			plane: true, order: revision.Order{Versions: revision.Versions{Kubernetes: "1.34.3"}}, effect: restarting("kubelet"),
			permits: "containerd " + pods, downloads: true,
		},
		"a reboot":                  {order: revision.Order{Reboot: 1}, drains: true},
		"a reboot of the only node": {order: revision.Order{Reboot: 1, Alone: true}},
		"a correction":              {order: revision.Order{Restarts: revision.All}, permits: "containerd " + pods + " kubelet"},
		"no restart is permitted":   {order: revision.Order{Restarts: revision.None}, effect: restarting("kubelet")},
		"adopted":                   {adopted: true, order: both("1.34.3"), effect: runtime, idle: true},
		"report mode":               {reportOnly: true, order: both("1.34.3"), effect: runtime, idle: true},
		"report mode, by hand":      {reportOnly: true, origin: state.ByHand, effect: restarting("kubelet"), permits: "kubelet", restarts: "kubelet"},
	} {
		t.Run(name, func(t *testing.T) {
			self := Self{ControlPlane: c.plane, Adopted: c.adopted, Installed: both("1.33.4").Versions}
			got, changes := scope(state.Turns{Turn: state.Turn{Order: c.order, Origin: c.origin}}, self, Target{Effect: c.effect, ReportOnly: c.reportOnly, Crowds: c.crowds})
			if strings.Join(got.Permits, " ") != c.permits || strings.Join(got.Restarts, " ") != c.restarts ||
				got.Drains != c.drains || got.Downloads != c.downloads || changes == c.idle {
				t.Errorf("got %+v, changes: %t", got, changes)
			}
		})
	}
}

func TestBootLeavesTheKubeletAloneBetweenAControlPlanesTwoTurns(t *testing.T) {
	var record state.Turns
	self := Self{ControlPlane: true, Installed: revision.Versions{Kubernetes: "1.33.4", Kubelet: "1.33.4"}}
	for _, versions := range []revision.Versions{{Kubernetes: "1.34.3"}, {Kubelet: "1.34.3"}} {
		record.Turn, _ = scope(state.Turns{Turn: state.Turn{Order: revision.Order{Versions: versions}}}, self, Target{})
		succeed(&record)
		second := versions.Kubelet != ""
		if record.Leave().NotAtBoot == second || slices.Contains(record.Turn.Restarts, "etcd") != second {
			t.Errorf("after %+v: %+v", versions, record)
		}
	}
}

func TestAControlPlaneDrainsForKubeletSettingsThatCameWithAPatchRelease(t *testing.T) {
	restarts := []string{revision.Kubelet}
	for name, c := range map[string]struct {
		target Target
		drains bool
	}{
		"a harmless setting":  {Target{Effect: revision.Effect{Restarts: restarts}}, false},
		"another CPU manager": {Target{Effect: revision.Effect{Restarts: restarts, Drains: true}}, true},
		"too little room":     {Target{Effect: revision.Effect{Restarts: restarts}, Crowds: true}, true},
	} {
		var record state.Turns
		take := func(versions revision.Versions, target Target) {
			record.Turn = state.Turn{Order: revision.Order{Versions: versions}}
			record.Turn, _ = scope(record, Self{ControlPlane: true, Installed: revision.Versions{Kubelet: "1.33.4"}}, target)
			succeed(&record)
		}
		take(revision.Versions{Kubernetes: "1.33.6"}, c.target)
		take(revision.Versions{Kubelet: "1.33.6"}, Target{}) // the node holds the revision by now
		if record.Turn.Drains != c.drains || record.OwesDrain {
			t.Errorf("%s: got %+v", name, record)
		}
	}
}
