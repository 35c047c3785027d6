package join

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const datedKubeletKey = kubeadm.KubeletDir + "/pki/kubelet-client-2026-01-01-00-00-00.pem"

// putAside leaves an earlier attempt on the disk, with a PKI and etcd's data.
func (m *machine) putAside(attempt string, files pkitest.Files) {
	for name, data := range controlPlaneFiles(files, m.endpoint) {
		m.Put(path.Join(kubeadm.Dir, asideDir, attempt, strings.TrimPrefix(name, kubeadm.Dir)), string(data))
	}
	m.Put(path.Join(kubeadm.EtcdDataDir, asideDir, attempt, "member/db"), "data")
}

// valuables returns the content of each key, kubeconfig and etcd database, by its path.
func (m *machine) valuables() map[string]string {
	files := m.files()
	maps.DeleteFunc(files, func(name, _ string) bool {
		return path.Ext(name) != ".key" && path.Base(name) != "db" && path.Base(name) != path.Base(datedKubeletKey) && !strings.HasSuffix(name, "admin.conf")
	})
	return files
}

func (m *machine) loseData() {
	if err := os.RemoveAll(m.Path(kubeadm.EtcdMemberDir)); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) reset(force bool) {
	m.t.Helper()
	if _, err := m.node.Reset(m.t.Context(), m.Machine, force); err != nil {
		m.t.Fatal(err)
	}
}

func TestResetLeavesNoKeyOfAClusterThatGoesOn(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*machine)
		force  bool
	}{
		"a member":                           {before: func(*machine) {}},
		"a member, with a needless --force":  {before: func(*machine) {}, force: true},
		"a member behind a broken balancer":  {before: func(m *machine) { m.endpointDown = true }},
		"a member that etcd removed earlier": {before: func(m *machine) { m.members = m.members[:1] }},
		"a copy of a member's disk":          {before: func(m *machine) { m.node.Instance = "i-copy" }},
		"a reset that was cut off while it deleted": {before: func(m *machine) {
			m.members = m.members[:1]
			m.loseData()
		}},
		"and later, without etcd's CA": {before: func(m *machine) {
			m.members = m.members[:1]
			m.loseData()
			_ = m.Machine.Remove(pki.Dir + "/etcd/ca.key")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(true).converge()
				m.Put(datedKubeletKey, "key")
				m.putAside("restore-20260102-000000.000", w.pki)
				m.putAside("unstarted", pkitest.New(w.t))
				m.putAside("abandoned-20260103-000000.000", pkitest.New(w.t))
				c.before(m)
				m.reset(c.force)
				if left := m.valuables(); len(left) > 0 {
					w.t.Errorf("%d files are left, such as %s", len(left), slices.Min(slices.Collect(maps.Keys(left))))
				}
			})
		})
	}
}

func TestResetDropsTheRevisionThatTheNodeHeld(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(false).converge()
		m.Put(state.TurnPath, "{}")
		if m.reset(false); m.Exists(state.TurnPath) {
			w.t.Error("the record of turns outlasts the join state")
		}
	})
}

func TestResetDeletesNothingThatMayBeTheOnlyCopy(t *testing.T) {
	for name, before := range map[string]func(*machine){
		"the last member":     func(m *machine) { m.members = m.members[1:] },
		"a member, no quorum": func(m *machine) { m.etcdRuns = false },
		"a copied disk, and the original doesn't answer": func(m *machine) { m.node.Instance, m.endpointDown = "i-copy", true },
		"the only member, under another address": func(m *machine) {
			m.members, m.endpointDown = m.members[:1], true
		},
		"an adopted member": func(m *machine) {
			joinState := must(state.ReadJoin(m))
			joinState.Adopted = true
			_ = joinState.Write(m.Machine)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(true).converge()
				m.putAside("20260101-000000.000", w.pki)
				m.Put(datedKubeletKey, "key")
				before(m)
				had := slices.Sorted(maps.Values(m.valuables()))
				m.reset(true)
				if has := slices.Sorted(maps.Values(m.valuables())); !slices.Equal(has, had) || len(kubeadmFiles(m)) > 0 || m.Exists(datedKubeletKey) {
					w.t.Errorf("%d of %d files are left, and %q were not set aside", len(has), len(had), kubeadmFiles(m))
				}
			})
		})
	}
}

func TestResetSparesWhatIsLeftOfAnEarlierCluster(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(true).converge()
		others := m.valuables()
		m.putAside("20260101-000000.000", pkitest.New(w.t))
		want := m.valuables()
		maps.DeleteFunc(want, func(name, _ string) bool { return others[name] != "" })
		if m.reset(false); !maps.Equal(m.valuables(), want) {
			w.t.Errorf("got %q", slices.Sorted(maps.Keys(m.valuables())))
		}
	})
}

func TestResetKeepsTheDataButNotTheKeysThatAnEarlierResetSetAside(t *testing.T) {
	inWorld(t, func(w *world) {
		const attempt = "20260101-000000.000"
		m := w.withCluster().launch(true).converge()
		m.putAside(attempt, w.pki)
		m.reset(false)
		data := path.Join(kubeadm.EtcdDataDir, asideDir, attempt)
		if left := slices.Sorted(maps.Keys(m.valuables())); !slices.Equal(left, []string{data + "/member/db"}) || !slices.Equal(SetAside(m), []string{data}) {
			w.t.Errorf("%q are left, and %q are listed", left, SetAside(m))
		}
	})
}

func TestRootDiskFollowsAJoinAndAResetOnInstanceStore(t *testing.T) {
	const onRoot = "/run/nodeboot-disks/kubelet-on-root"
	for name, controlPlane := range map[string]bool{"a worker": false, "a control plane": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(controlPlane)
				m.Put(onRoot+"/mounted", "")
				if m.converge(); !m.Exists(onRoot + "/config.yaml") {
					w.t.Error("a stop would lose the kubelet's configuration")
				}
				if m.reset(false); m.Exists(onRoot + "/config.yaml") {
					w.t.Error("a stop would bring the kubelet's configuration back")
				}
				if !controlPlane && !slices.ContainsFunc(SetAside(m), func(dir string) bool { return strings.Contains(dir, "/pki/") }) {
					w.t.Errorf("the key has left its mount: %q", SetAside(m))
				}
			})
		})
	}
}
