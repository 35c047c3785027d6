//go:build e2e && full

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// adoptionCNI gives a node a pod network of its own, which is all that being Ready takes.
const adoptionCNI = `{"cniVersion": "1.0.0", "name": "old", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "192.168.7.0/24"}}]}`

const adoptionSpec = `
name: old
adopt: true
defaults:
  files: [{path: /etc/cni/net.d/10-old.conflist, content: '` + adoptionCNI + `'}]
`

// adoptionPlaybook prepares a machine as a playbook does, with the packages' own kubelet unit.
const adoptionPlaybook = `
echo 1 >/proc/sys/net/ipv4/ip_forward
echo net.ipv4.ip_forward=1 >/etc/sysctl.d/k8s.conf
mkdir -p /etc/cni/net.d /etc/systemd/system/kubelet.service.d
echo '` + adoptionCNI + `' >/etc/cni/net.d/10-old.conflist
sed -i '1i # Ansible managed' /etc/containerd/config.toml
cat >/usr/lib/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
  --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
END
printf '[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--node-labels=built=by-hand\n' >/etc/systemd/system/kubelet.service.d/20-labels.conf
systemctl daemon-reload
systemctl enable kubelet
systemctl enable --now containerd
`

const adoptionInit = `
cat >/root/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
networking: {podSubnet: 192.168.0.0/16}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failCgroupV1: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%}
END
kubeadm init --config /root/kubeadm.yaml --ignore-preflight-errors SystemVerification >&2
# This cluster's CNI doesn't route between nodes, so its DNS runs where every node can reach it.
kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system patch deployment coredns >&2 \
  --patch '{"spec": {"replicas": 1, "template": {"spec": {"hostNetwork": true, "securityContext": {"runAsUser": 0}}}}}'
kubeadm token create --print-join-command
`

const (
	adoptionFiles = `cd /etc; sha256sum containerd/config.toml hosts cni/net.d/* systemd/system/kubelet.service.d/* kubernetes/kubelet.conf /var/lib/kubelet/config.yaml
		find kubernetes/manifests kubernetes/pki -type f | sort | xargs sha256sum`
	adoptionRunning = `systemctl show kubelet containerd -p InvocationID
		crictl ps --all --quiet --name 'etcd|kube-apiserver|kube-controller-manager|kube-scheduler' | sort`
)

func TestAdoption(t *testing.T) {
	l := lab.Up(t, adoptionSpec)
	plane, worker := l.Launch(t, "control-plane", "--no-agent"), l.Launch(t, "worker", "--no-agent")
	empty := l.Launch(t, "control-plane")
	old := []*lab.Node{plane, worker}
	for _, node := range old {
		// Until systemd listens, even asking it to wait fails.
		lab.Eventually(t, node.Name+" to boot", func() error {
			_, err := node.TryExec("sh", "-c", "systemctl is-system-running --wait | grep -xE 'running|degraded'")
			return err
		})
		node.Shell(t, adoptionPlaybook)
	}
	worker.Shell(t, strings.TrimSpace(plane.Shell(t, adoptionInit))+" --ignore-preflight-errors SystemVerification")
	const nodes = `--output=jsonpath={range .items[*]}{.metadata.labels.built}{.spec.providerID}={.status.conditions[?(@.type=="Ready")].status} {end}`
	l.WaitKubectl(t, "by-hand=True by-hand=True", "get", "nodes", nodes)

	files, running := map[*lab.Node]string{}, map[*lab.Node]string{}
	for _, node := range old {
		files[node], running[node] = node.Shell(t, adoptionFiles), node.Shell(t, adoptionRunning)
	}
	unchanged := func(t *testing.T, script string, before map[*lab.Node]string) {
		t.Helper()
		for _, node := range old {
			if after := node.Shell(t, script); after != before[node] {
				t.Errorf("%s had:\n%s\nand has:\n%s", node.Name, before[node], after)
			}
		}
	}

	t.Run("a new, empty control plane never inits", func(t *testing.T) {
		awaitStatus(t, empty, "adopt: true")
		empty.Exec(t, "test", "!", "-e", "/etc/kubernetes/pki/ca.crt")
		empty.Terminate(t)
	})
	t.Run("plan shows beforehand what would be touched", func(t *testing.T) {
		out, err := plane.TryExec("agent", "plan")
		if lab.ExitCode(err) != 3 || !strings.Contains(out, "adopt this control plane") || !strings.Contains(out, "provider ID") {
			t.Errorf("got %v:\n%s", err, out)
		}
		plane.Exec(t, "test", "!", "-e", "/etc/kubernetes/nodeboot")
	})
	t.Run("the nodes get their provider IDs, and nothing restarts", func(t *testing.T) {
		for _, node := range old {
			node.Exec(t, "systemctl", "enable", "--now", "nodeboot")
		}
		l.WaitReady(t, old...)
		l.WaitDone(t, old...)
		unchanged(t, adoptionRunning, running)
		unchanged(t, adoptionFiles, files)
	})
	t.Run("a new worker joins, and the cluster gets no add-on", func(t *testing.T) {
		l.WaitReady(t, l.Launch(t, "worker"))
		if all := l.Kubectl(t, "get", "namespaces,daemonsets", "--all-namespaces", "--output=name"); strings.Contains(all, "calico") || strings.Contains(all, "argocd") {
			t.Errorf("the cluster has:\n%s", all)
		}
	})
	t.Run("the playbook's files outlast a reboot", func(t *testing.T) {
		for _, node := range old {
			node.Reboot(t)
		}
		l.WaitDone(t, old...)
		unchanged(t, adoptionFiles, files)
		l.WaitKubectl(t, fmt.Sprint(plane.ProviderID(), " ", worker.ProviderID()), "get", "nodes", "--selector=built=by-hand",
			"--sort-by=.metadata.creationTimestamp", "--output=jsonpath={.items[*].spec.providerID}")
	})
}
