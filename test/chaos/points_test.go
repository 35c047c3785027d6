//go:build e2e

package chaos

import (
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/test/chaos/trip"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// The spec differs from the baked image, so that the steps before kubeadm have work to do.
const spec = `
name: chaos
kubernetes: {endpoint: "` + lab.Endpoint + `"}
argocd: {enabled: false}
defaults:
  sysctls: {net.core.somaxconn: 2048}
  files: [{path: /etc/chaos, content: hello}]
  containerd: {config: {debug: {level: warn}}}
`

const (
	pki       = "/etc/kubernetes/pki/"
	manifests = "/etc/kubernetes/manifests/"
)

func machinePoints() []trip.Point {
	return []trip.Point{
		{Name: "spec", File: "/var/lib/nodeboot/node.json"},
		{Name: "os", File: "/etc/chaos"},
		{Name: "containerd", File: "/run/nodeboot/restart/containerd.service", After: 30 * time.Millisecond},
		{Name: "kubelet-unit", File: "/etc/systemd/system/kubelet.service.d/20-nodeboot.conf"},
	}
}

func founderPoints() []trip.Point {
	const prepare = "kubeadm init --skip-phases"
	return append(machinePoints(), []trip.Point{
		{Name: "preflight", Command: prepare},
		{Name: "ca-key", Command: prepare, File: pki + "ca.key"},
		{Name: "kubeconfig", Command: prepare, File: "/etc/kubernetes/admin.conf"},
		{Name: "manifests", Command: prepare, File: manifests + "etcd.yaml"},
		{Name: "sealed", Stage: "founding"},
		{Name: "etcd-starting", Stage: "founding", File: "/var/lib/etcd/member"},
		{Name: "commit", Stage: "committing"},
		{Name: "committed", Stage: "seeding"},
		{Name: "uploads", Command: "kubeadm init phase", After: 40 * time.Millisecond},
		{Name: "joined", Stage: "joined"},
		{Name: "steward", Stage: "joined", After: 2 * time.Second},
	}...)
}

func etcdPoints() []trip.Point {
	return []trip.Point{
		{Name: "queuing", Stage: "queuing"},
		{Name: "learner-added", Stage: "admitted"},
		{Name: "etcd-manifest", Stage: "admitted", File: manifests + "etcd.yaml"},
		{Name: "learner-starting", Stage: "learning", File: "/var/lib/etcd/member"},
		{Name: "promoted", Stage: "voting"},
		{Name: "joined", Stage: "joined"},
	}
}

func joinerPoints() []trip.Point {
	const prepare = "control-plane-prepare"
	return append([]trip.Point{
		{Name: "preflight", Command: "join phase preflight"},
		{Name: "download-certs", Command: prepare, File: pki + "ca.key"},
		{Name: "kubeconfig", Command: prepare, File: "/etc/kubernetes/admin.conf"},
	}, etcdPoints()...)
}

func workerPoints() []trip.Point {
	return append(machinePoints(), []trip.Point{
		{Name: "request", File: "/var/lib/kubelet/pki/nodeboot-request.key", After: 30 * time.Millisecond},
		{Name: "certificate", Stage: "preparing", File: "/var/lib/kubelet/pki/kubelet-client-current.pem"},
		{Name: "preflight", Command: "kubeadm join"},
		{Name: "kubelet-start", Command: "kubeadm join", File: "/var/lib/kubelet/config.yaml"},
		{Name: "joined", Stage: "joined"},
		{Name: "serving-certificate", File: "/var/lib/kubelet/pki/kubelet-server-current.pem"},
	}...)
}

func only(points []trip.Point, names ...string) []trip.Point {
	return slices.DeleteFunc(points, func(p trip.Point) bool { return !slices.Contains(names, p.Name) })
}
