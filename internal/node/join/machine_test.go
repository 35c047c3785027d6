package join

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

var errPowerLost = errors.New("the power is lost")

// machine is one instance, with real files and a stand-in kubeadm and kubelet.
type machine struct {
	*world
	*hosttest.Host
	node *Joiner

	etcdRuns, registeredOnce bool
	// asksOnlyItself says that the last etcd client was given no other member's address.
	asksOnlyItself bool
	// etcdBroken keeps etcd from starting, and spoil edits what kubeadm writes.
	etcdBroken bool
	podError   error
	etcdTag    string
	spoil      func(pkitest.Files) error
	// initialCluster has the peer URLs that etcd's manifest lists, if it was written for a joining member.
	initialCluster []string

	mu sync.Mutex
	// calls lists what has had an effect beyond the agent. Power is lost just after call cutAt.
	calls []string
	cutAt int
	// A termination notice arrives just after call noticeAt.
	noticeAt int
	// Another control plane leaves etcd just after call leaveAt.
	leaveAt int
}

func (w *world) launch(controlPlane bool) *machine {
	m := &machine{world: w, Host: hosttest.New(w.t)}
	m.Units = systemd{m.Units, m}
	m.Handle("kubeadm", m.kubeadm)
	w.kube.Typed.PrependReactor("get", "certificatesigningrequests", m.sign)
	m.node = &Joiner{
		Host:     kubeadm.Host{Name: "me", Address: address(2)},
		Instance: "i-me", ProviderID: "aws:///z/i-me", ClusterID: "c1", ControlPlane: controlPlane,
		Cluster:    kubeadm.Settings{Version: "1.34.3", Endpoint: w.endpoint, PodCIDR: "192.168.0.0/16"},
		Rendezvous: m, Network: m, Staying: m.staying, Prove: awstest.New().STS("").Prove,
		WhyNoAPI: func(context.Context, host.View) error { return m.podError },
		Evidence: Evidence{
			OtherControlPlanes: func(context.Context) (ec2.Census, error) { return w.census, nil },
			Census:             func(context.Context, map[string]time.Time) (ec2.Census, error) { return w.census, nil },
		},
		EtcdTag:        func(context.Context, host.View) (string, error) { return m.etcdTag, nil },
		KubeadmVersion: func(context.Context) (string, error) { return m.node.Cluster.Version, nil },
		StopPods:       func(context.Context, *host.Machine) error { return m.call("stop pods", func() { m.etcdRuns = false }) },
	}
	m.Put(kubelet.DropIn, "")
	return m
}

// call has an effect, and may then lose the power before the agent hears of it.
func (m *machine) call(name string, effect func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dark() {
		return errPowerLost
	}
	m.calls = append(m.calls, name)
	if effect(); m.dark() {
		return errPowerLost
	}
	if len(m.calls) == m.leaveAt {
		m.members = m.members[1:]
	}
	return nil
}

func (m *machine) staying(context.Context) error {
	if m.noticeAt > 0 && len(m.calls) >= m.noticeAt {
		return fault.Wait("Spot will terminate it")
	}
	return nil
}

func (m *machine) dark() bool { return m.cutAt > 0 && len(m.calls) >= m.cutAt }

func (m *machine) called(prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(m.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) }))
}

// attempt is one round of the engine.
func (m *machine) attempt() error {
	ctx := m.t.Context()
	finding, err := m.node.Check(ctx, m.View())
	if err == nil && len(finding.Changes) > 0 {
		if err = finding.Apply.Run(ctx, m.Machine); err == nil {
			finding, err = m.node.Check(ctx, m.View())
		}
	}
	if m.dark() {
		m.cutAt, m.etcdRuns, m.node.learner = 0, false, etcd.LearnerTimer{}
		return errors.Join(errPowerLost, os.RemoveAll(m.Path(host.RunDir)))
	}
	if err == nil && len(finding.Changes) > 0 {
		return errors.New("still to do: " + finding.Changes[0].Summary)
	}
	return err
}

func (m *machine) try(attempts int) (err error) {
	for range attempts {
		if err = m.attempt(); err == nil || fault.Failed(err) {
			break
		}
		time.Sleep(backoff)
	}
	return err
}

func (m *machine) converge() *machine {
	m.t.Helper()
	if err := m.try(6); err != nil {
		m.t.Fatalf("%v, after %q", err, m.calls)
	}
	return m
}

// stuck requires that attempts end in an error with some words in it.
func (m *machine) stuck(words ...string) error {
	m.t.Helper()
	err := m.try(2)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error()+fault.Remedy(err), word) {
			m.t.Fatalf("got %v (%s), want %q in it", err, fault.Remedy(err), word)
		}
	}
	return err
}

// files returns the machine's files by name.
func (m *machine) files() map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(m.Path("/"), func(name string, entry fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(name); err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(name, m.Path("/"))] = string(data)
		}
		return nil
	})
	return files
}

// put writes as kubeadm does, with no sync.
func (m *machine) put(files pkitest.Files) {
	for name, data := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(m.Path(name)), 0o755), os.WriteFile(m.Path(name), data, 0o600)); err != nil {
			m.t.Error(err)
		}
	}
}

const staticPod = "spec: {containers: [{name: a}]}"

func controlPlaneFiles(files pkitest.Files, server string) pkitest.Files {
	files = maps.Clone(files)
	pair := must(must(pki.LoadAuthority(files, pki.ClusterCA)).Client("admin", nil, time.Hour))
	for _, name := range kubeconfigs() {
		user := api.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}
		files[name] = must(kubelet.Kubeconfig(name, "https://"+server, files[pki.CACert], user)).Data
	}
	for _, name := range manifests() {
		files[name] = []byte(staticPod)
	}
	return files
}

func (m *machine) kubeadm(c host.Command) (_ string, err error) {
	if line := c.String(); strings.Contains(line, "reset") || strings.Contains(line, token) || strings.Contains(line, certificateKey) {
		m.t.Errorf("ran %s", line)
	}
	if !slices.Contains(c.Env, "HTTPS_PROXY=") {
		m.t.Error("kubeadm inherits the agent's proxy")
	}
	if info, err := m.Stat(kubeadmConfig); err != nil || info.Mode().Perm() != 0o600 {
		m.t.Errorf("kubeadm's configuration is %v, %v", info, err)
	}
	command, _, _ := strings.Cut(strings.Join(c.Args, " "), " --")
	files := pkitest.Files{}
	switch command {
	case "init":
		if m.Exists(pki.CACert) {
			files = controlPlaneFiles(m.pki, m.endpoint)
			maps.DeleteFunc(files, func(name string, _ []byte) bool { return m.Exists(name) }) // kubeadm keeps them
		} else {
			files = controlPlaneFiles(pkitest.New(m.t), m.endpoint)
		}
		files[kubeadm.Etcd.Manifest()], files[kubeadm.KubeletConfigFile] = []byte(staticPod), []byte(kubeletConfig)
	case "join phase control-plane-prepare all":
		files = controlPlaneFiles(m.pki, m.endpoint)
	case "init phase etcd local":
		files[kubeadm.Etcd.Manifest()] = []byte(staticPod)
		m.initialCluster = regexp.MustCompile(`https://[\d.]+:2380`).FindAllString(m.Get(kubeadmConfig), -1)
	case "join":
		if m.hasNode("me") {
			return "", errors.New("a Node with that name is Ready")
		}
		files[kubeadm.KubeletConfigFile], files[kubeadm.BootstrapKubeletConf] = []byte(kubeletConfig), []byte(token)
	}
	if (command == "init" || command == "join phase preflight") && m.Exists(kubeadm.APIServer.Manifest()) {
		return "", errors.New("[ERROR FileAvailable--etc-kubernetes-manifests-kube-apiserver.yaml]: exists")
	}
	if m.spoil != nil {
		if err := m.spoil(files); err != nil {
			return "", err
		}
	}
	return "", m.call("kubeadm "+command, func() {
		if m.put(files); command == "join" {
			m.runKubelet()
		}
		if m.dark() {
			for name := range files {
				m.put(pkitest.Files{name: nil})
			}
		}
	})
}

// runKubelet does what a kubelet does at its start.
func (m *machine) runKubelet() {
	if !m.Exists(kubeadm.KubeletConf) || kubelet.CheckConfig(m) != nil {
		return
	}
	m.addNode("me", m.node.ProviderID)
	m.registeredOnce = true
	if manifest, _ := m.ReadFile(kubeadm.Etcd.Manifest()); len(manifest) == 0 || m.etcdBroken {
		return
	}
	// The data names the CA that it was made under, so that a test can tell whose it is.
	if !m.Exists(kubeadm.EtcdMemberDir) {
		if m.initialCluster != nil && len(m.initialCluster) != len(m.members) {
			return // "member count is unequal"
		}
		if m.put(pkitest.Files{kubeadm.EtcdMemberDir + "/db": []byte(must(pki.CAHash(m))), kubeadm.EtcdLogDir + "/0.wal": nil}); m.dark() {
			m.put(pkitest.Files{kubeadm.EtcdMemberDir + "/db": nil}) // etcd never recovers from a first start that was cut off
		}
	}
	if m.etcdRuns = m.Get(kubeadm.EtcdMemberDir+"/db") != ""; !m.etcdRuns {
		return
	}
	for i, member := range m.members {
		if member.Address() == m.node.Address {
			m.members[i].Name = "me"
		}
	}
}

type systemd struct {
	host.Units
	m *machine
}

func (s systemd) Start(context.Context, string) error   { return s.m.call("start", s.m.runKubelet) }
func (s systemd) Restart(context.Context, string) error { return s.m.call("restart", s.m.runKubelet) }

// certify signs a kubelet's key.
func certify(files pkitest.Files, keyPEM []byte, node string) []byte {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: kubelet.UserPrefix + node}, NotAfter: time.Now().AddDate(1, 0, 0)}
	public := must(keyutil.ParsePrivateKeyPEM(keyPEM)).(crypto.Signer).Public()
	caKey := must(keyutil.ParsePrivateKeyPEM(files[pki.Dir+"/ca.key"]))
	der := must(x509.CreateCertificate(rand.Reader, template, must(pki.ReadCert(files, pki.CACert)), public, caKey))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// requireMember checks all that must hold of a machine that has joined.
func (m *machine) requireMember() {
	m.t.Helper()
	errs := []error{kubelet.CheckCredentials(m), kubelet.CheckConfig(m)}
	if hash, _ := pki.CAHash(m); hash != m.published || !m.hasNode("me") {
		errs = append(errs, fmt.Errorf("it trusts %s, not %s, or has no Node", hash, m.published))
	}
	if m.node.ControlPlane {
		if errs = append(errs, verify(m, kubeadm.Etcd.Manifest())); m.Get(kubeadm.EtcdMemberDir+"/db") != m.published {
			errs = append(errs, errors.New("etcd's data is not the published cluster's"))
		}
	}
	for name, text := range m.files() {
		if strings.Contains(text, token) || strings.Contains(text, certificateKey) {
			errs = append(errs, errors.New(name+" keeps a secret"))
		}
	}
	if err := errors.Join(errs...); err != nil {
		m.t.Errorf("%v\nafter %q", err, m.calls)
	}
}

func (m *machine) requireMembers(want ...string) {
	m.t.Helper()
	var got []string
	for _, member := range m.members.Voters() {
		got = append(got, member.Name)
	}
	if !slices.Equal(got, want) || len(m.members) != len(want) {
		m.t.Errorf("etcd's members are %+v, want the voters %q", m.members, want)
	}
}
