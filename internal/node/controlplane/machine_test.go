package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const kubeadmPath = "/usr/local/bin/kubeadm"

var errKilled = errors.New("the agent is killed")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func address(last byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, last}) }

// machine is a control plane that has joined. It has real files, and stands in for kubeadm, the kubelet,
// containerd and etcd.
type machine struct {
	*hosttest.Host
	t      *testing.T
	config node.Config
	keeper *Keeper

	renders int
	// runs holds each component's newest container, and from the manifest that it was started from.
	runs map[kubeadm.Component]containerd.Container
	from map[kubeadm.Component]string
	// members is etcd's membership, down the addresses that don't answer, and cluster its version.
	members etcd.Members
	down    []netip.Addr
	cluster string
	pullErr error

	// events lists what has been stopped and started. Nothing has an effect after event killAt.
	events    []string
	killAt    int
	peersEtcd string
	advanced  int
}

func newMachine(t *testing.T) *machine {
	m := &machine{Host: hosttest.New(t), t: t, runs: map[kubeadm.Component]containerd.Container{}, from: map[kubeadm.Component]string{}}
	m.Units = systemd{m.Units, m}
	m.config = node.Config{
		Spec:    &spec.Cluster{Name: "shop", Kubernetes: spec.Kubernetes{PodCIDR: "192.168.0.0/16", ServiceCIDR: "10.96.0.0/12"}},
		Profile: spec.Profile{Role: spec.ControlPlane}, Name: "me", Instance: imds.Instance{PrivateIP: address(1)},
	}
	m.members = etcd.Members{{Name: "me", PeerURL: etcd.PeerURL(address(1))}}
	m.Handle("env", m.dryRun)
	m.install(kubeadmPath, "1.33.4")
	for name, data := range pkitest.New(t) {
		m.Put(name, string(data))
	}
	pair := must(must(pki.LoadAuthority(m, pki.ClusterCA)).Client("system:node:me", nil, time.Hour))
	m.setClusterVersion("3.5.0")
	m.ok(errors.Join(kubelet.Install(m.Machine, "https://10.0.0.1:6443", pair), state.Join{Format: 1, ControlPlane: true, Stage: state.Joined}.Write(m.Machine)))
	m.ok(m.turn().fix())
	m.config.Permits = nil
	m.restartAgent().events = nil
	return m
}

func (m *machine) ok(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("%v, after %q", err, m.events)
	}
}

func (m *machine) withPeers() *machine {
	m.members = append(m.members, etcd.Member{Name: "b", PeerURL: etcd.PeerURL(address(2))}, etcd.Member{Name: "c", PeerURL: etcd.PeerURL(address(3))})
	return m
}

func (m *machine) restartAgent() *machine {
	m.killAt, m.keeper = 0, New(m.config, m.View())
	m.keeper.runtime, m.keeper.judge = m, m.judge
	m.keeper.connect = func(host.View) (etcdClient, error) { return m, nil }
	m.keeper.pull = func(context.Context, *host.Machine, []string) error { return m.pullErr }
	return m
}

// turn permits some restarts, or all.
func (m *machine) turn(permits ...string) *machine {
	if m.config.Permits = permits; len(permits) == 0 {
		m.config.Permits = revision.StaticPods()
	}
	return m.restartAgent()
}

// configure sets the spec's clusterConfiguration.
func (m *machine) configure(text string) *machine {
	m.config.Spec.Kubernetes.ClusterConfiguration = nil
	m.ok(yaml.Unmarshal([]byte(text), &m.config.Spec.Kubernetes.ClusterConfiguration))
	return m.restartAgent()
}

func (m *machine) upgrade() *machine {
	m.install(kubeadmPath, "1.34.3")
	m.config.Versions.Kubernetes = "1.34.3"
	return m.turn()
}

func (m *machine) check() (engine.Finding, error) { return m.keeper.Check(m.t.Context(), m.View()) }
func (m *machine) fix() error                     { return enginetest.Fix(m.t, m.Machine, m.keeper.Check) }

// drift returns the changes that a check finds, in words.
func (m *machine) drift() string {
	m.t.Helper()
	finding, err := m.check()
	m.ok(err)
	return strings.Join(append(enginetest.Summaries(finding), finding.Warning), "\n")
}

func (m *machine) requireSettled() {
	m.t.Helper()
	if drift := m.drift(); drift != "" {
		m.t.Errorf("drift: %s", drift)
	}
	for _, c := range components() {
		if !m.runs[c].Running || m.from[c] != m.Get(c.Manifest()) {
			m.t.Errorf("%s does not run from its manifest, after %q", c, m.events)
		}
	}
	if entries := must(m.ReadDir(kubeadm.ManifestDir)); len(entries) != 4 {
		m.t.Errorf("the kubelet finds %v", entries)
	}
}

func (m *machine) edit(c kubeadm.Component, change func(manifest) manifest) {
	m.ok(m.Write(must(change(must(readManifest(m, c))).file())))
}

func (m *machine) save() map[string][]byte {
	saved := map[string][]byte{}
	for _, name := range Files() {
		saved[name], _ = m.ReadFile(name)
	}
	return saved
}

func etcdOf(version string) string {
	if strings.Contains(version, "1.33") {
		return "3.5.24-0"
	}
	return "3.6.5-0"
}

func (m *machine) install(path, version string) {
	m.ok(m.Write(host.File{Path: path, Data: []byte(version), Mode: 0o755}))
	m.Handle(m.Path(path), func(c host.Command) (string, error) {
		if c.Args[0] == "version" {
			return "v" + version, nil
		}
		return fmt.Sprintf("k/kube-apiserver:v%s k/kube-proxy:v%[1]s k/pause:3.10 k/etcd:%s", version, etcdOf(version)), nil
	})
}

// dryRun renders as kubeadm 1.31 does: into a directory of its own, and with every flag sorted.
func (m *machine) dryRun(c host.Command) (string, error) {
	at := slices.IndexFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "KUBEADM_INIT_DRYRUN_DIR=") })
	if !slices.Contains(c.Args, "--dry-run") || !slices.Contains(c.Args[:at], "HTTPS_PROXY=") {
		m.t.Errorf("ran %s", c)
	}
	m.renders++
	_, output, _ := strings.Cut(c.Args[at], "=")
	documents := bytes.Split(must(os.ReadFile(c.Args[slices.Index(c.Args, "--config")+1])), []byte("---\n"))
	var init v1beta4.InitConfiguration
	m.ok(yaml.Unmarshal(documents[0], &init))
	cluster := must(kubeadm.ParseCluster(documents[1]))
	local := cmp.Or(cluster.Etcd.Local, &v1beta4.LocalEtcd{})
	pods := map[kubeadm.Component]v1beta4.ControlPlaneComponent{
		kubeadm.APIServer: cluster.APIServer.ControlPlaneComponent, kubeadm.ControllerManager: cluster.ControllerManager, kubeadm.Scheduler: cluster.Scheduler,
	}
	tag := cluster.KubernetesVersion
	if slices.Contains(c.Args, "etcd") {
		args := append(local.ExtraArgs, v1beta4.Arg{Name: "initial-cluster", Value: "me=here"})
		pods, tag = map[kubeadm.Component]v1beta4.ControlPlaneComponent{kubeadm.Etcd: {ExtraArgs: args}}, cmp.Or(local.ImageTag, etcdOf(tag))
	}
	dir := must(os.MkdirTemp(output, "kubeadm-init-dryrun"))
	for component, settings := range pods {
		pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: string(component), Image: "registry.k8s.io/" + string(component) + ":" + tag}}}}
		container := &pod.Spec.Containers[0]
		for _, arg := range settings.ExtraArgs {
			container.Command = append(container.Command, "--"+arg.Name+"="+arg.Value)
		}
		slices.Sort(container.Command)
		for _, volume := range settings.ExtraVolumes {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: volume.MountPath})
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: volume.HostPath}}})
		}
		for _, patch := range must(filepath.Glob(filepath.Join(init.Patches.Directory, string(component)+"*"))) {
			if err := yaml.Unmarshal(must(os.ReadFile(patch)), &pod); err != nil {
				return "", errors.New("could not parse " + filepath.Base(patch))
			}
		}
		m.ok(os.WriteFile(filepath.Join(dir, string(component)+".yaml"), must(yaml.Marshal(pod)), 0o600))
	}
	return "", nil
}

func (m *machine) happen(event string, effect func() error) error {
	if m.killAt > 0 && len(m.events) >= m.killAt {
		return errKilled
	}
	if m.events = append(m.events, event); len(m.events) == m.killAt {
		return errors.Join(effect(), errKilled)
	}
	return effect()
}

// runKubelet starts the pods that have no running container. One with the flag --bad exits at once.
func (m *machine) runKubelet() {
	for _, c := range components() {
		if m.runs[c].Running {
			continue
		}
		m.from[c] = m.Get(c.Manifest())
		bad := strings.Contains(m.from[c], "--bad")
		m.runs[c] = containerd.Container{
			ID: m.runs[c].ID + "i", Name: string(c), Pod: c.Pod("me"), Namespace: "kube-system", Running: !bad, Exited: bad, Created: time.Now(),
		}
		if c == kubeadm.Etcd && !bad && len(m.members) == 1 && InstalledEtcd(m) == "3.6.5" {
			m.setClusterVersion("3.6.0")
		}
	}
}

func (m *machine) setClusterVersion(version string) {
	m.cluster = version
	m.ok(m.MkdirAll(filepath.Dir(etcd.DatabasePath), 0o700))
	database := must(bbolt.Open(m.Path(etcd.DatabasePath), 0o600, &bbolt.Options{NoSync: true}))
	m.ok(errors.Join(database.Update(func(tx *bbolt.Tx) error {
		return must(tx.CreateBucketIfNotExists([]byte("cluster"))).Put([]byte("clusterVersion"), []byte(version))
	}), database.Close()))
}

type systemd struct {
	host.Units
	m *machine
}

func (s systemd) Stop(ctx context.Context, unit string) error {
	return s.m.happen("stop", func() error { return s.Units.Stop(ctx, unit) })
}

func (s systemd) Start(ctx context.Context, unit string) error {
	return s.m.happen("start", func() error {
		s.m.runKubelet()
		return s.Units.Start(ctx, unit)
	})
}

func (m *machine) Containers(context.Context) (all []containerd.Container, _ error) {
	for _, container := range m.runs {
		all = append(all, container)
	}
	return all, nil
}

// Stop is how an API server is told to leave the load balancer.
func (m *machine) Stop(ctx context.Context, id string, grace time.Duration) error {
	deadline, _ := ctx.Deadline()
	if id != m.runs[kubeadm.APIServer].ID || !must(m.Unit(ctx, kubelet.Unit)).Started() || time.Until(deadline) >= grace {
		m.t.Errorf("%s was stopped without a running kubelet, or could have been killed within its delay", id)
	}
	return m.happen(fmt.Sprint("leave-", time.Until(deadline).Round(5*time.Second)), func() error { return nil })
}

func (m *machine) RemovePod(ctx context.Context, _, name string, _ time.Duration) error {
	c := kubeadm.Component(strings.TrimSuffix(name, "-me"))
	return m.happen(string(c), func() error {
		if must(m.Unit(ctx, kubelet.Unit)).Started() {
			m.t.Errorf("%s was removed under a running kubelet", name)
		}
		delete(m.runs, c)
		return nil
	})
}

func (m *machine) judge(_ context.Context, _ host.View, c kubeadm.Component) error {
	if !m.runs[c].Running {
		return fmt.Errorf("%s exits: unknown flag: --bad", c)
	}
	return nil
}

func (m *machine) Members(ctx context.Context) (etcd.Members, error) {
	return m.members, m.Healthy(ctx, address(1))
}

func (m *machine) Healthy(_ context.Context, at netip.Addr) error {
	if slices.Contains(m.down, at) || at == address(1) && !m.runs[kubeadm.Etcd].Running {
		return errors.New("it does not answer")
	}
	return nil
}

func (m *machine) ClusterVersion(ctx context.Context) (string, error) {
	return m.cluster, m.Healthy(ctx, address(1))
}

// Versions gives the peers the version in peersEtcd.
func (m *machine) Versions(ctx context.Context) ([]etcd.MemberVersion, error) {
	return []etcd.MemberVersion{{Version: InstalledEtcd(m)}, {Version: m.peersEtcd}}, m.Healthy(ctx, address(1))
}

func (m *machine) Advance(_ context.Context, entries int) error {
	m.advanced += entries
	return nil
}
