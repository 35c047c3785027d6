package turn

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/imds/imdstest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/validate"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	kubeletDropIn  = kubelet.ConfigDir + "/50-spec.conf"
	registrySecret = "/etc/containerd/conf.d/registry.toml"
	newDropIn      = "/etc/systemd/system/kubelet.service.d/90-new.conf"
)

var (
	kubeadmProgram = artifact.Kubeadm("").Path
	kubeletProgram = artifact.Kubelet("").Path

	before = []host.File{
		{Path: kubeadmProgram, Data: []byte("old kubeadm"), Mode: 0o755},
		{Path: kubeletProgram, Data: []byte("old kubelet"), Mode: 0o755},
		{Path: kubeletDropIn, Data: []byte("maxPods: 50"), Mode: 0o640},
		{Path: containerd.ConfigFile, Data: []byte("version = 3"), Mode: 0o644},
		{Path: registrySecret, Data: []byte("password"), Mode: 0o600, Secret: true},
		{Path: kubeadm.AdminConf, Data: []byte("old endpoint"), Mode: 0o600},
	}
)

// worker is a running node whose files have been saved for a turn.
type worker struct {
	*testing.T
	host  *hosttest.Host
	local *Local
}

func savedWorker(t *testing.T, permits ...string) *worker {
	cluster, _, err := validate.Open("test.yaml", []byte("name: demo"))
	w := &worker{T: t, host: hosttest.New(t)}
	w.must(err)
	w.local = &Local{Machine: w.host.Machine, Site: func() *Site { return &Site{Config: node.Config{Spec: cluster, Instance: imdstest.Sample()}} }}
	for _, name := range []string{kubelet.Unit, containerd.Unit} {
		w.host.SetUnit(name, host.UnitState{Load: "loaded", Active: "active", Sub: "running", File: "enabled"})
	}
	w.must(w.host.Write(before...))
	w.must(w.local.Save(t.Context(), state.Turn{Order: revision.Order{Versions: revision.Versions{Kubernetes: "1.34.3"}}, Permits: permits}))
	return w
}

func (w *worker) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *worker) change(names ...string) {
	for _, name := range names {
		w.host.Put(name, "new")
	}
}

// mustGoBack puts the files back, and fails unless that restarts just some programs.
func (w *worker) mustGoBack(want ...string) {
	w.Helper()
	w.host.Calls()
	w.must(w.local.PutBack(w.Context()))
	var restarted []string
	for _, call := range w.host.Calls() {
		if name, ok := strings.CutPrefix(call, "restart "); ok {
			restarted = append(restarted, name)
		}
	}
	if !slices.Equal(restarted, want) {
		w.Errorf("it restarted %v, want %v", restarted, want)
	}
	if changes, err := host.Diff(w.host, append(slices.Clone(before), host.File{Path: newDropIn, Absent: true})...); err != nil || len(changes) > 0 {
		w.Errorf("still to do: %+v, %v", changes, err)
	}
}

func TestGoingBackRestartsOnlyWhatDiffersAndOnlyOnce(t *testing.T) {
	for name, c := range map[string]struct {
		changed, restarts []string
		removed           string
	}{
		"nothing":           {},
		"tools":             {changed: []string{kubeadmProgram, kubeadm.AdminConf}},
		"a program":         {changed: []string{kubeletProgram}, restarts: []string{kubelet.Unit}},
		"a new drop-in":     {changed: []string{newDropIn}, restarts: []string{kubelet.Unit}},
		"a removed drop-in": {removed: kubeletDropIn, restarts: []string{kubelet.Unit}},
		"a changed secret":  {changed: []string{registrySecret}, restarts: []string{containerd.Unit}},
		"a removed secret":  {removed: registrySecret, restarts: []string{containerd.Unit}},
		"both":              {changed: []string{kubeletDropIn, containerd.ConfigFile}, restarts: []string{containerd.Unit, kubelet.Unit}},
	} {
		t.Run(name, func(t *testing.T) {
			w := savedWorker(t, revision.Programs()...)
			if w.change(c.changed...); c.removed != "" {
				w.must(w.host.Write(host.File{Path: c.removed, Absent: true}))
			}
			w.mustGoBack(c.restarts...)
			w.mustGoBack()
			if !host.HoldsSecret(w.host, registrySecret) || host.HoldsSecret(w.host, kubeletDropIn) {
				t.Error("it has mixed up which files are secret")
			}
		})
	}
}

func TestGoingBackThatIsCutShortStillRestarts(t *testing.T) {
	w := savedWorker(t, revision.Programs()...)
	w.change(containerd.ConfigFile, kubeletProgram)
	w.host.Break("restart "+containerd.Unit, errors.New("cut short"))
	if err := w.local.PutBack(t.Context()); err == nil || w.host.Get(containerd.ConfigFile) == "new" {
		t.Fatalf("want an error after the file is back, got %v", err)
	}
	w.host.Break("restart "+containerd.Unit, nil)
	w.mustGoBack(containerd.Unit, kubelet.Unit)
}

func TestGoingBackLeavesWhatTheTurnMayNotChange(t *testing.T) {
	w := savedWorker(t, revision.Kubelet)
	w.change(containerd.ConfigFile)
	w.must(w.local.PutBack(t.Context()))
	if calls := w.host.Calls(); len(calls) > 0 || w.host.Get(containerd.ConfigFile) != "new" {
		t.Errorf("it called %v, and left %q", calls, w.host.Get(containerd.ConfigFile))
	}
}

func TestSavedFilesAreForRootAloneAndGoWhenDiscarded(t *testing.T) {
	w := savedWorker(t, revision.Programs()...)
	for name, want := range map[string]fs.FileMode{savedDir: 0o700, path.Join(savedDir, "files", registrySecret): 0o600} {
		if info, err := w.host.Stat(name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	if w.must(w.local.Discard(true)); w.host.Exists(savedDir) {
		t.Error("they are still there")
	}
	w.mustGoBack()
}

func TestSavedFilesOfFormat1GoBackAndNewerOnesAreRefused(t *testing.T) {
	const index = `{"format":1,"groups":{"containerd":{"dirs":["/etc/containerd/conf.d"],"files":[
		{"path":"/etc/containerd/conf.d/registry.toml","mode":384,"secret":true},{"path":"/etc/systemd/system/containerd.service","absent":true}]}}}`
	w := savedWorker(t)
	w.host.Put("/var/lib/nodeboot/previous/files"+registrySecret, "password")
	w.change(registrySecret, "/etc/containerd/conf.d/new.toml", "/etc/systemd/system/containerd.service")
	w.host.Put(savedIndex, strings.Replace(index, `"format":1`, `"format":2`, 1))
	if err := w.local.PutBack(t.Context()); !fault.Failed(err) || w.host.Get(registrySecret) != "new" {
		t.Errorf("got %v", err)
	}
	w.host.Put("/var/lib/nodeboot/previous/index.json", index)
	w.mustGoBack(containerd.Unit)
	if w.host.Exists("/etc/containerd/conf.d/new.toml") || w.host.Exists("/etc/systemd/system/containerd.service") {
		t.Error("the turn's new files are still there")
	}
}
