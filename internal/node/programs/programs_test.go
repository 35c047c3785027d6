package programs

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// scene is a machine with programs from packages. Each program prints its own content.
type scene struct {
	*host.Machine
	t       *testing.T
	systemd *hosttest.Host

	mu              sync.Mutex
	runs, downloads int
	// serve returns what the mirror has for a program.
	serve func(artifact.Program) (string, error)
	// noexec is a directory from which nothing runs.
	noexec string
}

func newScene(t *testing.T, kubernetes, containerd string) *scene {
	s := &scene{t: t, systemd: hosttest.New(t), serve: func(p artifact.Program) (string, error) { return p.ID.Version, nil }}
	s.Machine = host.New(s.systemd.Path("/"), s.run, s.systemd.Units)
	for name, version := range map[string]string{"kubeadm": kubernetes, "kubelet": kubernetes, "kubectl": kubernetes, "containerd": containerd, "runc": "1.1.5"} {
		s.put("/usr/bin/"+name, version)
	}
	for _, p := range artifact.Accessories() {
		s.put(p.Path, "")
	}
	s.must(s.Write(ecr.Config()))
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) put(name, content string) {
	s.must(errors.Join(os.MkdirAll(path.Dir(s.Path(name)), 0o755), os.WriteFile(s.Path(name), []byte(content), 0o755)))
}

func (s *scene) join() *scene {
	s.put(kubeadm.KubeletConf, "")
	for _, name := range []string{"kubelet.service", "containerd.service"} {
		s.systemd.SetUnit(name, host.UnitState{Load: "loaded", Active: "active", Sub: "running", File: "enabled"})
	}
	return s
}

func (s *scene) run(_ context.Context, c host.Command) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runs++; s.noexec != "" && strings.HasPrefix(c.Name, s.Path(s.noexec)) {
		return nil, fs.ErrPermission
	}
	file, err := os.Open(c.Name)
	if err != nil {
		return nil, err
	}
	content := make([]byte, 64)
	n, _ := file.Read(content)
	return content[:n], file.Close()
}

func (s *scene) install(_ context.Context, m *host.Machine, programs ...artifact.Program) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range programs {
		s.downloads++
		content, err := s.serve(p)
		if err != nil {
			return err
		}
		names := []string{p.Name()}
		if p.Name() == "containerd" {
			names = append(names, "ctr", "containerd-shim-runc-v2", "containerd-stress")
		}
		for _, name := range names {
			if err := m.WriteFrom(path.Join(path.Dir(p.Path), name), 0o755, strings.NewReader(content)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scene) check(set Set) engine.Finding {
	s.t.Helper()
	set.Install = s.install
	finding, err := set.Check(s.t.Context(), s.View())
	s.must(err)
	return finding
}

func (s *scene) apply(set Set) error { return s.check(set).Apply.Run(s.t.Context(), s.Machine) }

func (s *scene) fetch(set Set) error {
	set.Install = s.install
	return set.Fetch(s.t.Context(), s.Machine)
}

// due returns each change as PROGRAM, or as PROGRAM:RESTARTS.
func (s *scene) due(set Set) string {
	var due []string
	for _, change := range s.check(set).Changes {
		name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(strings.Fields(change.Summary)[1]), ".", "-"), "-")
		due = append(due, strings.TrimSuffix(name+":"+change.Restarts, ":"))
	}
	return strings.Join(due, " ")
}

func (s *scene) wantVersions(want Versions) {
	s.t.Helper()
	if got, err := Installed(s.t.Context(), s.View()); got != want || err != nil {
		s.t.Errorf("installed: %v, %v; want %v", got, err, want)
	}
}

func (s *scene) restartDue(name string) bool {
	finding, err := unit.Service{Unit: name + ".service", IfStarted: true}.Check(s.t.Context(), s.View())
	s.must(err)
	return slices.ContainsFunc(finding.Changes, host.Change.Disruptive)
}

// files returns the content of every file below a directory.
func (s *scene) files(dir string) map[string]string {
	found := map[string]string{}
	s.must(filepath.WalkDir(s.Path(dir), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		found[strings.TrimPrefix(name, s.Path("/"))] = string(data)
		return err
	}))
	return found
}

func both(version string) revision.Versions {
	return revision.Versions{Kubernetes: version, Kubelet: version}
}

func TestWhatDecidesTheVersions(t *testing.T) {
	const older, all = "1.33.4", "kubectl kubeadm kubelet"
	for name, c := range map[string]struct {
		set        Set
		containerd string
		joined     bool
		want       string
	}{
		"matching versions are left alone":      {set: Set{Kubernetes: "1.35.1", Containerd: "1.7.24", Runc: "1.1.5"}, containerd: "1.7.24~ds1"},
		"the image decides by default":          {containerd: "v2.0.5"},
		"the spec decides for a new node":       {set: Set{Kubernetes: older}, containerd: "1.6.20", want: all + " containerd"},
		"the cluster overrules the spec":        {set: Set{Kubernetes: older, Wanted: both("1.35.1")}, containerd: "2.0.5"},
		"the cluster overrules the image":       {set: Set{Wanted: revision.Versions{Kubernetes: older}}, containerd: "2.0.5", want: all},
		"a new node gets the spec's runtime":    {set: Set{Containerd: "2.1.5", Runc: "1.4.1"}, containerd: "2.0.5", want: "runc containerd"},
		"the spec never changes a node's":       {set: Set{Kubernetes: older}, containerd: "1.6.20", joined: true},
		"nor does what it was to join with":     {set: Set{Wanted: both(older), Joining: true}, containerd: "2.0.5", joined: true},
		"an order for the control plane":        {set: Set{Wanted: revision.Versions{Kubernetes: "1.35.2"}}, containerd: "2.0.5", joined: true, want: "kubectl kubeadm"},
		"an order for the kubelet":              {set: Set{Wanted: revision.Versions{Kubelet: "1.35.2"}}, containerd: "2.0.5", joined: true, want: "kubelet:kubelet"},
		"another runtime takes a restart":       {set: Set{Containerd: "2.1.5", Runc: "1.4.1"}, containerd: "2.0.5", joined: true, want: "runc:containerd containerd:containerd"},
		"what isn't permitted holds up nothing": {set: Set{Wanted: both("1.35.2"), Containerd: "2.1.5", Permits: []string{"kubelet"}}, containerd: "2.0.5", joined: true, want: all + ":kubelet"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "v1.35.1", c.containerd)
			if c.joined {
				s.join()
			}
			if got, warning := s.due(c.set), s.check(c.set).Warning; got != c.want || warning != "" {
				t.Errorf("due: %q, want %q; warning: %q", got, c.want, warning)
			}
		})
	}
}

func TestPinsReachOnlyAMachineThatHasNothingElseToGoBy(t *testing.T) {
	const previous = "1.34.3"
	running := newScene(t, previous, "2.3.7").join()
	running.put("/usr/bin/runc", "1.4.1")
	for _, set := range []Set{{}, {Permits: revision.Programs()}, {Wanted: both(previous), Permits: revision.Programs()}} {
		if due := running.due(set); due != "" {
			t.Errorf("a running node with %+v has due: %s", set, due)
		}
	}
	for want, set := range map[string]Set{previous: {Wanted: both(previous)}, spec.KubernetesVersion: {}} {
		stock := newScene(t, "", "")
		stock.must(os.RemoveAll(stock.Path("/usr/bin")))
		stock.must(stock.apply(set))
		stock.wantVersions(Versions{Kubernetes: want, Kubelet: want, Containerd: spec.ContainerdVersion})
	}
}

func TestUpgradeFetchesFirstThenSwapsOfflineAndLeavesTheRestartsDue(t *testing.T) {
	s := newScene(t, "v1.33.4", "1.7.24").join()
	s.put("/usr/local/sbin/runc", "1.2.0") // comes before /usr/local/bin in the search path
	set := Set{Wanted: both("1.34.3"), Containerd: "2.3.7", Runc: "1.4.1", Permits: revision.Programs()}
	before, swappable := s.files("/usr"), slices.Concat(slices.Collect(maps.Values(Files(s)))...)

	s.must(errors.Join(s.fetch(set), s.fetch(set)))
	if !maps.Equal(before, s.files("/usr")) || s.downloads != 5 || s.restartDue("kubelet") {
		t.Fatalf("after %d downloads: %v", s.downloads, s.files("/"))
	}
	if got := s.systemd.Get(set.Kubeadm(s)); got != "v1.34.3" {
		t.Errorf("the next kubeadm is %s", got)
	}

	s.must(s.apply(set))
	s.wantVersions(Versions{"1.34.3", "1.34.3", "2.3.7"})
	if due, calls := s.due(set), s.systemd.Calls(); due != "" || s.downloads != 5 || len(calls) > 0 || !s.restartDue("kubelet") || !s.restartDue("containerd") {
		t.Errorf("due: %q; downloads: %d; asked of systemd: %q; files: %v", due, s.downloads, calls, s.files("/run"))
	}
	var changed []string
	for name, content := range s.files("/usr") {
		if old, ok := before[name]; (!ok || old != content) && !strings.HasSuffix(name, ".json") {
			changed = append(changed, name)
		}
	}
	if slices.Sort(swappable); !slices.Equal(slices.Sorted(slices.Values(changed)), swappable) {
		t.Errorf("changed %q, and Files names %q", changed, swappable)
	}

	s.must(ClearStore(s.Machine))
	if s.Exists(storeDir) || set.Kubeadm(s) != "/usr/local/bin/kubeadm" {
		t.Errorf("without the store, kubeadm is %s", set.Kubeadm(s))
	}
	// Going back uncovers the packages' programs, whose versions no record holds.
	for _, name := range swappable {
		s.must(s.Remove(name))
	}
	s.wantVersions(Versions{"1.33.4", "1.33.4", "1.7.24"})
	s.runs = 0
	if s.wantVersions(Versions{"1.33.4", "1.33.4", "1.7.24"}); s.runs > 0 {
		t.Errorf("asking again ran %d programs", s.runs)
	}
}

func TestProgramOfTheSameSizeAndTimeIsNotTakenForTheOldOne(t *testing.T) {
	s := newScene(t, "v1.34.0", "2.3.7").join()
	for _, version := range []string{"1.34.1", "1.34.2", "1.34.3"} {
		s.must(s.apply(Set{Wanted: both(version), Permits: revision.Programs()}))
		s.wantVersions(Versions{version, version, "2.3.7"})
	}
}

func TestOneBadProgramReplacesNone(t *testing.T) {
	for content, want := range map[string]string{"exec format error": "kubelet does not run on this machine", "v1.33.9": "kubelet says that it is v1.33.9"} {
		s, set := newScene(t, "v1.33.4", "2.3.7").join(), Set{Wanted: both("1.34.3"), Permits: revision.Programs()}
		good := s.serve
		s.serve = func(p artifact.Program) (string, error) {
			if p.Name() == "kubelet" {
				return content, nil
			}
			return good(p)
		}
		if err := s.apply(set); !fault.Failed(err) || !strings.Contains(err.Error(), want) || s.restartDue("kubelet") {
			t.Errorf("got %v, want %q", err, want)
		}
		s.wantVersions(Versions{"1.33.4", "1.33.4", "2.3.7"})
		s.serve = good
		s.must(s.apply(set))
		s.wantVersions(Versions{"1.34.3", "1.34.3", "2.3.7"})
	}
}

func TestRestartIsDueBeforeTheFirstRename(t *testing.T) {
	s, set := newScene(t, "v1.34.3", "2.0.5").join(), Set{Containerd: "2.3.7"}
	s.put("/usr/local/bin/containerd-shim-runc-v2/in-the-way", "")
	if err := s.apply(set); err == nil || !s.restartDue("containerd") || s.due(set) != "containerd:containerd" {
		t.Errorf("cut off between two files: %v; due: %q", err, s.due(set))
	}
}

func TestNewPinIsNotSatisfiedByTheStore(t *testing.T) {
	s, set := newScene(t, "v1.34.3", "2.0.5").join(), Set{Containerd: "2.3.7"}
	s.must(s.fetch(set))
	set.Pins = map[string]string{artifact.ContainerdOf("2.3.7").ID.String(): strings.Repeat("a", 64)}
	if s.must(s.fetch(set)); s.downloads != 2 {
		t.Errorf("%d downloads", s.downloads)
	}
}

func TestFetchRefusesADiskThatIsTooSmall(t *testing.T) {
	s := newScene(t, "v1.33.4", "2.3.7").join()
	s.must(os.Truncate(s.Path("/usr/bin/kubelet"), 8<<40)) // sparse
	if err := s.fetch(Set{Wanted: both("1.34.3")}); !fault.Failed(err) || !strings.Contains(err.Error(), "need 33554689 MiB") || s.downloads > 0 {
		t.Errorf("after %d downloads: %v", s.downloads, err)
	}
}

func TestNewNodeNeedsNoRestartAndKeepsNoStore(t *testing.T) {
	s := newScene(t, "v1.35.1", "2.3.7")
	s.noexec = "/var"
	s.must(s.apply(Set{Wanted: revision.Versions{Kubernetes: "1.34.3", Kubelet: "1.33.4"}}))
	s.wantVersions(Versions{"1.34.3", "1.33.4", "2.3.7"})
	if s.join(); s.restartDue("kubelet") || s.Exists(storeDir) {
		t.Errorf("left behind: %v", s.files("/"))
	}
}

func TestNewNodeThatCannotDownloadKeepsItsImageOnlyWithinSkew(t *testing.T) {
	const never = -1
	silent, lacking := fault.Wait("no route"), fault.Fail("HTTP 404")
	cluster := Set{Wanted: both("1.34.3"), Joining: true}
	controlPlane := cluster
	controlPlane.ControlPlane = true
	for name, c := range map[string]struct {
		set     Set
		image   string
		failure error
		after   time.Duration
	}{
		"no route":                           {cluster, "1.33.4", silent, time.Minute},
		"the mirror lacks it":                {cluster, "1.33.4", lacking, 0},
		"a newer minor":                      {cluster, "1.35.1", lacking, never},
		"four minors behind":                 {cluster, "1.30.1", lacking, never},
		"a control plane a patch behind":     {controlPlane, "1.34.0", lacking, 0},
		"a control plane a minor behind":     {controlPlane, "1.33.4", lacking, never},
		"a founder needs the spec's version": {Set{Kubernetes: "1.34.3"}, "1.34.0", lacking, never},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, start := newScene(t, c.image, "2.3.7"), time.Now()
				s.serve = func(p artifact.Program) (string, error) {
					if p.Name() == "kubelet" {
						return "", c.failure
					}
					return p.ID.Version, nil
				}
				after := time.Duration(never)
				for ; after == never && time.Since(start) < 3*time.Minute; time.Sleep(30 * time.Second) {
					if err := s.apply(c.set); err == nil {
						after = time.Since(start)
					} else if !errors.Is(err, c.failure) {
						t.Fatal(err)
					}
				}
				s.wantVersions(Versions{c.image, c.image, "2.3.7"})
				finding, kept := s.check(c.set), c.after != never
				if after != c.after || (len(finding.Changes) == 0) != kept || strings.Contains(finding.Warning, c.failure.Error()) != kept {
					t.Errorf("went on after %s, with %v and the warning %q", after, finding.Changes, finding.Warning)
				}
			})
		})
	}
}
