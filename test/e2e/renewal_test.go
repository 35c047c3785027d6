//go:build e2e && full

package e2e

import (
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const renewalSpec = `name: renewal
argocd: {enabled: false}
kubernetes:
  endpoint: ` + lab.Endpoint + `
  clusterConfiguration: {certificateValidityPeriod: 6m}
`

// renewalClient never retries. Twice a second it prints the time, whether the balancer served a read
// from etcd, and how many control planes are not ready. cloud-init has put Python on every node.
const renewalClient = `import ssl, sys, time, urllib.request
tls = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
tls.load_cert_chain("/root/client.pem")
def served(host, path):
    try:
        return urllib.request.urlopen("https://" + host + path, context=tls, timeout=5).status == 200
    except OSError:
        return False
while True:
    ok = served(sys.argv[1], "/api/v1/namespaces/default")
    print(time.time(), ok, sum(not served(a + ":6443", "/readyz") for a in sys.argv[2:]), flush=True)
    time.sleep(0.5)
`

type renewalCluster struct {
	*lab.Lab
	planes []*lab.Node
	worker *lab.Node
	// ca holds the cluster's authorities, with which the test ages certificates.
	ca pkitest.Files
}

// TestRenewal runs three control planes whose certificates last six minutes.
func TestRenewal(t *testing.T) {
	l := lab.Up(t, renewalSpec, "control-plane=3", "worker=1")
	r := renewalCluster{Lab: l, planes: l.Nodes(t)[:3], worker: l.Node(t, "worker-1"), ca: pkitest.Files{}}
	l.WaitDone(t)
	for _, name := range pki.SharedFiles() {
		r.ca[pki.Dir+"/"+name] = []byte(r.planes[0].Exec(t, "cat", pki.Dir+"/"+name))
	}
	t.Run("control planes renew in turn while a client is served", r.inTurn)
	t.Run("a worker and a control plane recover from expiry", r.pastExpiry)
	t.Run("a terminating control plane leaves etcd", r.leavesEtcd)
}

func readCertificate(t *testing.T, node *lab.Node, file string) *x509.Certificate {
	t.Helper()
	certs, err := certutil.ParseCertsPEM([]byte(node.Exec(t, "cat", file)))
	if err != nil {
		t.Fatal(err)
	}
	return certs[0]
}

func (r renewalCluster) inTurn(t *testing.T) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(r.planes[0].Exec(t, "agent", "kubeconfig")))
	if err != nil {
		t.Fatal(err)
	}
	r.worker.WriteFile(t, "/root/client.pem", string(config.CertData)+string(config.KeyData))
	r.worker.WriteFile(t, "/root/client.py", renewalClient)
	command := []string{"systemd-run", "--unit=client", "--property=StandardOutput=file:/root/client.log", "python3", "/root/client.py", lab.Endpoint}
	var first []*x509.Certificate
	for _, node := range r.planes {
		command, first = append(command, node.Address), append(first, readCertificate(t, node, pki.Dir+"/apiserver.crt"))
	}
	began := time.Now()
	r.worker.Exec(t, command...)

	for i, node := range r.planes {
		lab.Within(t, time.Until(first[i].NotAfter), node.Name+" to renew before its expiry", func() error {
			if readCertificate(t, node, pki.Dir+"/apiserver.crt").Equal(first[i]) {
				return errors.New("it has its first certificate")
			}
			return nil
		})
	}
	r.WaitDone(t, r.planes...)
	r.worker.Exec(t, "systemctl", "stop", "client")
	renewalJudge(t, r.worker.Exec(t, "cat", "/root/client.log"))

	lab.Eventually(t, "every static pod but etcd to have restarted", func() error {
		out, err := r.TryKubectl("get", "pods", "--namespace", "kube-system", "--selector", "tier=control-plane",
			"--output", "jsonpath={.items[*].status.containerStatuses[0].state.running.startedAt}")
		restarted := 0
		for _, text := range strings.Fields(out) {
			if started, err := time.Parse(time.RFC3339, text); err == nil && started.After(began) {
				restarted++
			}
		}
		if restarted != 9 {
			return errors.Join(err, fmt.Errorf("%d have, want 9", restarted))
		}
		return nil
	})
	for _, node := range r.planes {
		checkEtcdServesItsFiles(t, node)
	}
	awaitStatusWithin(t, time.Minute, r.planes[0], "expires "+readCertificate(t, r.planes[0], pki.Dir+"/apiserver.crt").NotAfter.Format(time.DateOnly))
}

// checkEtcdServesItsFiles checks that etcd presents the certificates that are on disk now, to
// clients and to peers.
func checkEtcdServesItsFiles(t *testing.T, node *lab.Node) {
	t.Helper()
	for name, port := range map[string]string{"server": "2379", "peer": "2380"} {
		served := node.Shell(t, "cd "+pki.Dir+"/etcd; openssl s_client -connect "+node.Address+":"+port+" -cert peer.crt -key peer.key </dev/null | openssl x509")
		if served != node.Exec(t, "openssl", "x509", "-in", pki.Dir+"/etcd/"+name+".crt") {
			t.Errorf("etcd on %s still presents its old %s.crt", node.Name, name)
		}
	}
}

// renewalJudge allows single failures: a request that is in flight when its server stops is lost.
func renewalJudge(t *testing.T, log string) {
	var polls, failures, inARow, mostInARow, mostDown int
	for line := range strings.Lines(log) {
		var at float64
		var served bool
		var down int
		if _, err := fmt.Sscan(line, &at, &served, &down); err != nil {
			t.Fatalf("the client said %q", line)
		}
		if polls++; served {
			inARow = 0
		} else {
			failures, inARow = failures+1, inARow+1
		}
		mostInARow, mostDown = max(mostInARow, inARow), max(mostDown, down)
	}
	t.Logf("%d of %d requests failed, at most %d in a row; at most %d control planes were down at once", failures, polls, mostInARow, mostDown)
	if polls < 20 || mostInARow > 2 || mostDown != 1 {
		t.Errorf("the client saw:\n%s", log)
	}
}

// expire returns a certificate as it would be had its node been stopped for too long.
func (r renewalCluster) expire(t *testing.T, authority string, cert *x509.Certificate) []byte {
	ca, err := pki.LoadAuthority(r.ca, authority)
	if err != nil {
		t.Fatal(err)
	}
	expired, err := ca.Reissue(cert, -time.Second)
	if err != nil {
		t.Fatal(err)
	}
	return expired
}

func (r renewalCluster) expireKubeconfig(t *testing.T, node *lab.Node, file string) {
	config, err := clientcmd.Load([]byte(node.Exec(t, "cat", file)))
	if err != nil {
		t.Fatal(err)
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	certs, err := certutil.ParseCertsPEM(user.ClientCertificateData)
	if err != nil {
		t.Fatal(err)
	}
	user.ClientCertificateData = r.expire(t, pki.ClusterCA, certs[0])
	data, err := clientcmd.Write(*config)
	if err != nil {
		t.Fatal(err)
	}
	node.WriteFile(t, file, string(data))
}

func (r renewalCluster) pastExpiry(t *testing.T) {
	const kubeletCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	plane := r.planes[2]
	uid := []string{"get", "node", r.worker.PrivateDNS, "--output", "jsonpath={.metadata.uid}"}
	before := r.Kubectl(t, uid...)
	for _, node := range []*lab.Node{r.worker, plane} {
		node.Exec(t, "systemctl", "stop", "nodeboot", "kubelet")
		key := node.Exec(t, "sed", "-n", "/BEGIN.*PRIVATE/,/END.*PRIVATE/p", kubeletCert)
		node.WriteFile(t, kubeletCert, string(r.expire(t, pki.ClusterCA, readCertificate(t, node, kubeletCert)))+key)
	}
	for _, leaf := range pki.Leaves() {
		file := pki.Dir + "/" + leaf.Name + ".crt"
		plane.WriteFile(t, file, string(r.expire(t, leaf.Authority, readCertificate(t, plane, file))))
	}
	for _, name := range []string{"admin", "controller-manager", "scheduler"} {
		r.expireKubeconfig(t, plane, "/etc/kubernetes/"+name+".conf")
	}
	for _, node := range []*lab.Node{r.worker, plane} {
		node.PowerOff(t)
		node.Start(t)
	}

	for _, node := range []*lab.Node{r.worker, plane} {
		lab.Within(t, 2*lab.Patience, "the kubelet of "+node.Name+" to be let in", func() error {
			_, err := node.TryExec("kubectl", "--kubeconfig=/etc/kubernetes/kubelet.conf", "get", "node", node.PrivateDNS)
			return err
		})
	}
	r.WaitDone(t, r.worker, plane)
	r.WaitReady(t)
	r.WaitKubectl(t, before, uid...)
}

func (r renewalCluster) leavesEtcd(t *testing.T) {
	r.planes[2].Notice(t, "Terminated")
	lab.Eventually(t, "the steward to count two voters while the third still runs", func() error {
		for _, node := range r.planes[:2] {
			if strings.Contains(node.Status("--json"), `"2 voting"`) {
				return nil
			}
		}
		return errors.New(r.planes[2].Status())
	})
}
