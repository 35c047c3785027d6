//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// This file checks the hardened and the roomy defaults on the running programs.

// adminCurl is curl with the rights of a cluster's administrator, on a control plane.
const adminCurl = `for part in certificate key; do
  awk "/client-$part-data/ {print \$2}" /etc/kubernetes/admin.conf | base64 -d
done >/run/admin.pem
curl -ks --cert /run/admin.pem `

func httpStatus(t *testing.T, node *lab.Node, curl, url string) string {
	t.Helper()
	return node.Shell(t, curl+"-o /dev/null -w '%{http_code}' "+url)
}

// wantHardened checks a cluster whose spec has no settings of its own for any of this.
func wantHardened(t *testing.T, l *lab.Lab, plane, worker *lab.Node) {
	servers := map[string]string{
		"kube-apiserver":          "https://127.0.0.1:6443",
		"kube-controller-manager": "https://127.0.0.1:10257",
		"kube-scheduler":          "https://127.0.0.1:10259",
		"kubelet":                 "https://" + worker.Address + ":10250",
	}

	t.Run("no program serves profiles, even to an administrator", func(t *testing.T) {
		for name, server := range servers {
			health, profile := httpStatus(t, plane, adminCurl, server+"/healthz"), httpStatus(t, plane, adminCurl, server+"/debug/pprof/heap")
			if health != "200" || profile != "404" && profile != "405" {
				t.Errorf("%s answers %s for its health, and %s for a profile", name, health, profile)
			}
		}
	})

	t.Run("only strong ciphers are accepted", func(t *testing.T) {
		const handshakeFailed = 35
		for name, server := range servers {
			offer := func(ciphers string) int {
				_, err := plane.TryExec("curl", "-ks", "--tls-max", "1.2", "--ciphers", ciphers, server+"/healthz")
				return lab.ExitCode(err)
			}
			if strong, weak := offer("ECDHE+AESGCM"), offer("ALL:!AESGCM:!CHACHA20"); strong != 0 || weak != handshakeFailed {
				t.Errorf("%s: curl exits %d with strong ciphers, and %d with the others", name, strong, weak)
			}
		}
	})

	t.Run("anonymous requests get only health and discovery", func(t *testing.T) {
		closed := "401"
		if revision.Older(plane.Exec(t, "kubeadm", "version", "--output=short"), "1.32.0") {
			closed = "403"
		}
		for path, want := range map[string]string{
			"/healthz": "200", "/livez": "200", "/readyz?verbose": "200",
			"/api/v1/namespaces/kube-public/configmaps/cluster-info": "200",
			"/api/v1/namespaces/kube-system/secrets":                 closed, "/apis": closed,
		} {
			if got := httpStatus(t, plane, "curl -ks ", "'"+servers["kube-apiserver"]+path+"'"); got != want {
				t.Errorf("%s answers %s, want %s", path, got, want)
			}
		}
	})

	t.Run("the audit log is capped, and names a Secret without its body", func(t *testing.T) {
		const value = "not-for-the-audit-log"
		l.Kubectl(t, "create", "secret", "generic", "audited", "--from-literal=password="+value)
		l.Kubectl(t, "get", "secret", "audited", "--output=yaml")
		l.Kubectl(t, "delete", "secret", "audited")
		lab.Eventually(t, "the audit log to show the deletion", func() error {
			_, err := plane.TryExec("grep", `secrets/audited.*"verb":"delete"`, kubeadm.AuditLog)
			return err
		})
		found, err := plane.TryExec("grep", "-E", "-m1", value+"|"+base64.StdEncoding.EncodeToString([]byte(value))+`|"(request|response)Object"`, kubeadm.AuditLog)
		if lab.ExitCode(err) != 1 {
			t.Errorf("the audit log has a body: %s %v", found, err)
		}

		flags := strings.Split(plane.Shell(t, `cat /proc/$(pidof kube-apiserver)/cmdline`), "\x00")
		for _, flag := range []string{"--audit-log-maxsize=100", "--audit-log-maxbackup=10", "--audit-log-maxage=30"} {
			if !slices.Contains(flags, flag) {
				t.Errorf("the API server runs without %s", flag)
			}
		}
	})

	t.Run("only root reads the kubelet's settings and the audit log", func(t *testing.T) {
		const files = kubeadm.KubeletConfigFile + " /etc/systemd/system/kubelet.service /etc/systemd/system/kubelet.service.d/20-nodeboot.conf " +
			"/etc/kubernetes/nodeboot/kubelet.conf.d/50-nodeboot.conf " + kubeadm.KubeletConf
		for node, names := range map[*lab.Node]string{worker: files, plane: files + " " + kubeadm.AuditLog + " " + kubeadm.ManifestDir + "/*"} {
			if open := node.Shell(t, "find "+names+" -perm /077"); open != "" {
				t.Errorf("on %s, others have rights to:\n%s", node.Name, open)
			}
		}
	})

	t.Run("the kubelet pulls images in parallel", func(t *testing.T) {
		config := l.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+worker.PrivateDNS+"/proxy/configz")
		for _, want := range []string{`"serializeImagePulls":false`, `"maxParallelImagePulls":5`} {
			if !strings.Contains(config, want) {
				t.Errorf("the kubelet runs without %s: %s", want, config)
			}
		}
	})

	t.Run("CoreDNS runs on two nodes, with a budget", func(t *testing.T) {
		l.WaitKubectl(t, "1", "get", "poddisruptionbudget", "nodeboot-coredns", "--namespace=kube-system", "--output=jsonpath={.status.disruptionsAllowed}")
		lab.Eventually(t, "CoreDNS to be spread", func() error {
			text, err := l.TryKubectl("get", "pods", "--namespace=kube-system", "--selector=k8s-app=kube-dns", "--output=jsonpath={.items[*].spec.nodeName}")
			if nodes := strings.Fields(text); err == nil && (len(nodes) != 2 || nodes[0] == nodes[1]) {
				return fmt.Errorf("it runs on %q", nodes)
			}
			return err
		})
	})
}
