//go:build e2e && full

package chaos

import (
	"slices"

	"github.com/nodeboot/nodeboot/test/chaos/trip"
)

const (
	programs = "/usr/local/bin/"
	// The stages of a turn in which files change.
	applying  = "applying"
	goingBack = "going-back"
)

// plan is where one node is cut during one upgrade.
//
// A turn gives up once the agent has started five times within it. The plans use that to reach the
// points of a going-back with a good spec. Every other turn has at most three points, and must succeed.
type plan struct {
	// first has the points of the first attempt. If pivot names one of them, the agent is killed again
	// and again from there, until the turn gives up.
	first []trip.Point
	pivot string
	// second has those of the attempt after agent rollout resume.
	second []trip.Point
}

func replaced(name, stage, file string) trip.Point {
	return trip.Point{Name: name, Turn: stage, Replaced: file}
}

func entered(stage string) trip.Point { return trip.Point{Name: stage, Enters: stage} }

func goingBackPoints(restored ...trip.Point) []trip.Point {
	return append(restored, entered(goingBack), entered("recovering"), entered("failed"))
}

// The agent runs each program that it has downloaded, to see its version.
func downloaded() trip.Point {
	return trip.Point{Name: "downloaded", Turn: "fetching", Command: "/var/lib/nodeboot/programs"}
}

func saving() trip.Point { return replaced("saving", "", "/var/lib/nodeboot/previous") }

func kubeletPoints() []trip.Point {
	return []trip.Point{
		replaced("kubelet-restart-due", applying, "/run/nodeboot/restart/kubelet.service"),
		replaced("kubelet", applying, programs+"kubelet"),
	}
}

func planePlan() plan {
	return plan{
		first: append([]trip.Point{
			downloaded(),
			replaced("pulling", "fetching", "/var/lib/containerd/io.containerd.content.v1.content/ingest"),
			saving(),
			entered(applying),
			replaced("kubeadm", applying, programs+"kubeadm"),
			replaced("api-server", applying, manifests+"kube-apiserver.yaml"),
		}, goingBackPoints(
			replaced("kubeadm-restored", goingBack, programs+"kubeadm"),
			replaced("api-server-restored", goingBack, manifests+"kube-apiserver.yaml"),
		)...),
		pivot: "api-server",
		// The kubelet has a turn of its own.
		second: append([]trip.Point{
			{Name: "rendering", Turn: applying, Command: "--dry-run"},
			replaced("controller-manager", applying, manifests+"kube-controller-manager.yaml"),
			replaced("scheduler", applying, manifests+"kube-scheduler.yaml"),
			{Name: "healthy", Leaves: applying, Enters: "done"},
		}, kubeletPoints()...),
	}
}

func workerPlan() plan {
	return plan{
		first: slices.Concat([]trip.Point{entered("fetching"), downloaded(), saving()}, kubeletPoints(),
			goingBackPoints(replaced("kubelet-restored", goingBack, programs+"kubelet"))),
		pivot: "kubelet",
		second: []trip.Point{
			entered(applying),
			replaced("kubeadm", applying, programs+"kubeadm"),
			{Name: "healthy", Leaves: applying, Enters: "done"},
		},
	}
}

// stewardPlan adds the steward's own work to a control plane's plan.
func stewardPlan(p plan) plan {
	p.first = append(p.first, replaced("backup", "", "/var/lib/nodeboot/before-upgrade.zip"))
	p.second = append(p.second, addonPoints()...)
	return p
}

// addonPoints come after the control planes' turns, when any of those may be the steward.
func addonPoints() []trip.Point {
	return []trip.Point{
		{Name: "kubeadm-config", Command: "phase upload-config"},
		{Name: "kubeadm-addons", Applies: "kubeadm-addons"},
	}
}

// minorPlanePlan has the points that only a minor upgrade passes.
func minorPlanePlan() plan {
	const etcd = manifests + "etcd.yaml"
	return plan{first: []trip.Point{
		{Name: "etcd-floor", Replaced: etcd, Text: "etcd:3.5.32"},
		{Name: "etcd-minor", Replaced: etcd, Text: "etcd:3.6."},
		entered("draining"),
		replaced("kubelet", applying, programs+"kubelet"), // the static pods have yet to be stopped for it
	}}
}

// minorWorkerPlan goes back after a drain, which must be undone too.
func minorWorkerPlan() plan {
	return plan{
		first:  []trip.Point{entered("draining"), replaced("kubelet", applying, programs+"kubelet"), entered(goingBack)},
		pivot:  "kubelet",
		second: []trip.Point{{Name: "drained", Leaves: "draining"}},
	}
}
