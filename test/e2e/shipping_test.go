//go:build e2e && full

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/kubeadm"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// shippingSpec has the worker's proxy run on the control plane, as one of its commands.
const shippingSpec = `
name: shipping
argocd: {enabled: false}
reconcile: {interval: 5s}
artifacts: {mirror: "http://mirror.lab.test:8080"} # by name: an address in the VPC bypasses the proxy
profiles:
  worker:
    proxy: {http: "http://10.0.9.9:3128", https: "http://10.0.9.9:3128"}
    containerd:
      mirrors: {registry.k8s.io: ["http://registry.lab.test:5000"]}
  control-plane:
    timezone: Asia/Seoul
    files:
      - {path: /etc/apt/sources.list, content: "deb [trusted=yes] file:/srv/debs ./\n", mode: "0640"}
    commands:
      - name: proxy
        run: [systemd-run, --unit=proxy, python3, /srv/proxy.py]
        check: [systemctl, is-active, proxy]
      - name: once
        when: after-join
        run: test -s /etc/kubernetes/kubelet.conf && echo ran >>/var/tmp/once
        check: test -s /var/tmp/once
`

// TestShipping starts from stock images: a control plane that gets the deb by the stock user-data,
// and a worker behind a proxy, with containerd 1.7.
func TestShipping(t *testing.T) {
	checkout := lab.Checkout(t)
	deb, sha256 := buildDeb(t, "v0.0.1")
	upgrade, _ := buildDeb(t, "v0.0.2")
	old := t.TempDir()
	runOnHost(t, filepath.Join(checkout, "test/e2e/testdata/containerd-1.7"), []string{"CGO_ENABLED=0"},
		"go", "build", "-ldflags", "-s -w", "-tags", "no_btrfs,no_aufs,no_zfs,no_devmapper", "-o", old, "tool")

	l := lab.Start(t)
	l.Publish(t, shippingSpec)
	mend := l.Fault(t, "corrupt", "/kubelet")
	node := l.Launch(t, "control-plane", "--stock", "--no-agent", "--address", "10.0.9.9", "--user-data", stockUserData(t, "shipping", sha256),
		"--file", "/srv/first.deb="+deb, "--file", "/srv/upgrade.deb="+upgrade,
		"--file", "/srv/proxy.py="+filepath.Join(checkout, "test/e2e/testdata/proxy.py"))

	awaitStatus(t, node, "/kubelet: its SHA-256 is")
	mendCut := l.Fault(t, "cut", "/kubelet")
	mend()
	awaitStatus(t, node, "/kubelet: cut off after")
	node.Shell(t, "test ! -e /usr/local/bin/kubelet")
	mendCut()
	worker := l.Launch(t, "worker", "--stock",
		"--file", "/usr/bin/containerd="+old+"/containerd", "--file", "/usr/bin/containerd-shim-runc-v2="+old+"/containerd-shim-runc-v2")
	l.WaitReady(t)
	l.WaitDone(t)

	t.Run("downloads and pulls go through the proxy, and nothing else does", func(t *testing.T) {
		log := node.Journal(t, "proxy")
		for text, want := range map[string]bool{"/kubeadm HTTP": true, "/pause/manifests/": true, "/latest/": false, "CONNECT": false} {
			if strings.Contains(log, text) != want {
				t.Errorf("%q in the proxy's log: want %t\n%s", text, want, log)
			}
		}
		worker.Shell(t, `grep -qz ^HTTPS_PROXY= /proc/$(pidof kubelet)/environ`)
	})
	t.Run("containerd 2 is what kubeadm expects", func(t *testing.T) { shippingRuntime(t, node, "containerd-2.toml") })
	t.Run("containerd 1.7 is kept, and is what kubeadm expects", func(t *testing.T) {
		worker.Shell(t, "crictl version | grep 'RuntimeVersion: *1.7'")
		shippingRuntime(t, worker, "containerd-1.7.toml")
	})
	t.Run("user-data and units pass their own tools' checks", func(t *testing.T) {
		for _, name := range []string{"baked.yaml", "stock.yaml"} {
			node.WriteFile(t, "/srv/"+name, readOnHost(t, checkout, "cloud-init", name))
			node.Exec(t, "cloud-init", "schema", "--config-file", "/srv/"+name)
		}
		if out := node.Shell(t, "systemd-analyze verify nodeboot.service containerd.service kubelet.service nodeboot-stop-pods.service 2>&1"); out != "" {
			t.Error(out)
		}
	})
	t.Run("a package waits for the dpkg lock", func(t *testing.T) { shippingPackage(t, l, node) })
	t.Run("a second boot finishes, under the same name", func(t *testing.T) {
		node.Reboot(t)
		l.WaitDone(t, node)
		node.Shell(t, `timeout 60 systemctl is-system-running --wait || test $? = 1
			systemctl is-active cloud-final.service
			journalctl --no-pager >/tmp/journal; ! grep -i 'ordering cycle' /tmp/journal`)
		want := node.PrivateDNS + "\n" + node.Address + "\nKST\n640\nran\n"
		if got := node.Shell(t, "hostname; hostname -i; date +%Z; stat -c %a /etc/apt/sources.list; cat /var/tmp/once"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
	t.Run("upgrading and removing the package leave the node running", func(t *testing.T) { shippingUpgrade(t, l, node) })
}

func shippingRuntime(t *testing.T, node *lab.Node, golden string) {
	version := strings.TrimSpace(node.Exec(t, "kubeadm", "version", "-o", "short"))
	list := func(flags ...string) []string {
		return strings.Fields(node.Exec(t, append([]string{"kubeadm", "config", "images", "list", "--kubernetes-version", version}, flags...)...))
	}
	defaults, want := list(), list("--image-repository", "registry.example/k8s")
	if got, err := kubeadm.ResolveImages(defaults, kubeadm.Settings{ImageRepository: "registry.example/k8s"}); !slices.Equal(got.ControlPlane, want) {
		t.Errorf("resolved %q, %v; kubeadm says %q", got.ControlPlane, err, want)
	}
	pause := kubeadm.KnownPause(version)
	if !slices.Contains(defaults, pause) || !strings.Contains(node.Exec(t, "crictl", "inspecti", pause), `"pinned": true`) {
		t.Errorf("%s is not pinned, or not among %q", pause, defaults)
	}
	// The golden files name a pause image of their own, whatever version the node runs.
	node.WriteFile(t, "/srv/config.toml", readOnHost(t, lab.Checkout(t), "internal/node/containerd/testdata", golden))
	dump := node.Exec(t, "containerd", "--config", "/srv/config.toml", "config", "dump")
	for _, setting := range []string{"SystemdCgroup = true", "max_concurrent_downloads = 5", "pause:3.10.1"} {
		if !strings.Contains(dump, setting) {
			t.Errorf("containerd lost %q from %s", setting, golden)
		}
	}
}

func shippingPackage(t *testing.T, l *lab.Lab, node *lab.Node) {
	node.WriteFile(t, "/srv/greeting/DEBIAN/control", "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: a test\n")
	node.Shell(t, `rm -f /etc/apt/sources.list.d/*; mkdir /srv/debs; cd /srv/debs
		dpkg-deb --build ../greeting greeting.deb
		{ cat ../greeting/DEBIAN/control; echo "Filename: ./greeting.deb"; echo "Size: $(stat -c %s greeting.deb)"; } >Packages
		echo "SHA256: $(sha256sum greeting.deb | cut -c-64)" >>Packages
		systemd-run --unit=upgrades --service-type=notify --property=NotifyAccess=all python3 -c '
import fcntl, os, signal
lock = open("/var/lib/dpkg/lock-frontend", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
os.system("systemd-notify --ready")
signal.pause()'`)
	l.Publish(t, shippingSpec+"    packages: [greeting]\n")
	awaitStatus(t, node, "(python3) to release /var/lib/dpkg/lock-frontend")
	node.Exec(t, "systemctl", "stop", "upgrades")
	lab.Eventually(t, "the package", func() error {
		_, err := node.TryExec("sh", "-c", "dpkg --status greeting | grep 'ok installed'")
		return err
	})
	l.Rollouts(t, "shipping").Done(t)
}

func shippingUpgrade(t *testing.T, l *lab.Lab, node *lab.Node) {
	const processes = "pidof containerd kubelet etcd kube-apiserver"
	before := node.Shell(t, processes)
	node.Exec(t, "dpkg", "--install", "/srv/upgrade.deb")
	awaitStatus(t, node, "v0.0.2")
	l.WaitDone(t, node)
	node.Shell(t, `dpkg --purge nodeboot; test ! -e /usr/bin/agent; test -z "$(pidof agent)"`)
	if after := node.Shell(t, processes); after != before {
		t.Errorf("the node's processes were %s, and are %s", before, after)
	}
	// Nothing that the agent wrote may need the agent.
	node.Shell(t, "systemctl restart kubelet.service; systemctl is-active kubelet.service")
	l.WaitReady(t)
}
