package backup

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/etcd/etcdtest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/rendezvous/rendezvoustest"
)

type fakePlane struct {
	stopped, revived   bool
	downErr, reviveErr error
}

func (p *fakePlane) CheckDown(context.Context, string) error { return p.downErr }

func (p *fakePlane) Stop(context.Context, *host.Machine) error { p.stopped = true; return nil }

func (p *fakePlane) BeginRestore(*host.Machine) error { return nil }

func (p *fakePlane) Revive(*host.Machine) error { p.revived = p.reviveErr == nil; return p.reviveErr }

// disaster is a cluster that was backed up, and whose control plane i-old is terminated.
type disaster struct {
	*fixture
	*Restore
	host    *hosttest.Host
	plane   *fakePlane
	entry   Entry
	ctrArgs []string // the arguments of the last run of ctr
}

func newDisaster(t *testing.T, restoreUnder string) *disaster {
	d := &disaster{fixture: newFixture(t), host: hosttest.New(t), plane: &fakePlane{}}
	d.entry = must(d.Take(t.Context()))
	store := rendezvous.New(&d.account.Parameters, "/nodeboot/demo")
	must(0, store.Records("one").Register(t.Context(), rendezvous.Member{Instance: "i-old", Address: netip.MustParseAddr("10.0.0.1")}))
	must(store.Records("one").Commit(t.Context(), "i-old", must(pki.CAHash(d.old))))
	d.account.SetInstance(ec2.Instance{ID: "i-old", State: ec2.Terminated})
	d.Restore = &Restore{
		Rendezvous: store.Records(restoreUnder), Plane: d.plane, Settings: sampleSettings(), EtcdImage: "etcd:3", Say: func(string) {},
		Self: rendezvous.Candidate{
			Member:     rendezvous.Member{Instance: "i-new", Address: netip.MustParseAddr("10.0.0.2"), Name: "new"},
			Terminated: ec2.New(d.account.Session()).Terminated,
			Traces:     rendezvoustest.Traces{},
		},
		Identity: d.Job.Identity,
	}
	d.on(d.host)
	return d
}

// on moves the restore to a machine, whose etcdutl copies the snapshot as it is.
func (d *disaster) on(h *hosttest.Host) {
	d.host, d.Machine = h, h.Machine
	h.Handle("ctr", func(c host.Command) (string, error) {
		d.ctrArgs = c.Args
		h.Put(stagedDataDir+"/member/snap/db", "restored "+h.Get(stagedCopy))
		return "", nil
	})
}

func (d *disaster) restored() bool {
	data := d.host.Get(etcd.DatabasePath)
	return strings.HasPrefix(data, "restored ") && strings.Contains(data, "canary")
}

func (d *disaster) damage(edit func([]byte) []byte) {
	name := d.keys()[0]
	d.account.SetObject(name, edit(d.account.Objects()[name].Data))
}

func files(h *hosttest.Host) (names []string) {
	must(0, fs.WalkDir(os.DirFS(h.Path("/")), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, "/"+name)
		}
		return err
	}))
	return names
}

func TestRestoreInstallsTheSameCluster(t *testing.T) {
	for id, name := range map[string]string{"one": "", "after-destroy": "one"} {
		d := newDisaster(t, id)
		must(0, d.FromBucket(t.Context(), d.bucket, name))
		if !d.restored() || !d.plane.revived || d.host.Exists(stage) {
			t.Errorf("%s: the disk holds %q", id, files(d.host))
		}
		const key = pki.Dir + "/ca.key"
		if d.host.Get(key) != d.old.Get(key) || must(d.host.Stat(key)).Mode() != 0o600 {
			t.Errorf("%s: the CA's key differs, or can be read", id)
		}
		if record, _, _ := d.Rendezvous.Record(t.Context()); record.CAHash != must(pki.CAHash(d.old)) {
			t.Errorf("%s: the record is %+v", id, record)
		}
		for _, want := range []string{"--bump-revision", "--mark-compacted", "new=https://10.0.0.2:2380"} {
			if !slices.Contains(d.ctrArgs, want) {
				t.Errorf("%s: etcdutl got %q", id, d.ctrArgs)
			}
		}
	}
}

func TestImageWithoutEtcdutlRestoresByEtcdctl(t *testing.T) {
	d := newDisaster(t, "one")
	d.host.Handle("ctr", func(c host.Command) (string, error) {
		if !slices.Contains(c.Args, "etcdctl") {
			return "", errors.New(`runc create failed: exec: "etcdutl": executable file not found in $PATH`)
		}
		d.host.Put(stagedDataDir+"/member/snap/db", "restored")
		return "", nil
	})
	if err := d.FromBucket(t.Context(), d.bucket, ""); err != nil || d.host.Get(etcd.DatabasePath) != "restored" {
		t.Errorf("got %v", err)
	}
}

func TestRefusedRestoreChangesNothing(t *testing.T) {
	flip := func(b []byte) []byte { b[len(b)/3] ^= 1; return b }
	inEntry := func(name string, edit func([]byte) []byte) func(*disaster) {
		return func(d *disaster) { d.damage(func(b []byte) []byte { return rewrite(b, name, edit) }) }
	}
	under := func(d *disaster, id string) {
		d.Rendezvous = rendezvous.New(&d.account.Parameters, "/nodeboot/demo").Records(id)
	}
	for want, spoil := range map[string]func(*disaster){
		"not a valid zip file":             func(d *disaster) { d.damage(func(b []byte) []byte { return b[:len(b)/2] }) },
		"does not match its SHA-256":       inEntry(snapshotEntry, flip),
		"ca.{crt,key}":                     inEntry("pki/ca.key", func(b []byte) []byte { return b[:20] }),
		"format version 2":                 inEntry(manifestEntry, func(b []byte) []byte { return bytes.Replace(b, []byte(":1,"), []byte(":2,"), 1) }),
		"i-old is not terminated":          func(d *disaster) { d.account.SetInstance(ec2.Instance{ID: "i-old", State: "stopped"}) },
		"still answers":                    func(d *disaster) { d.plane.downErr = errors.New("still answers") },
		"ec2:DescribeInstances":            func(d *disaster) { d.account.Deny("DescribeInstances") },
		"this node has v1.33.9":            func(d *disaster) { d.Settings.Kubernetes = "v1.33.9" },
		"set kubernetes.version to 1.34.3": func(d *disaster) { d.Settings.Kubernetes, d.Unversioned = "v1.36.8", true },
		"the backup's ranges":              func(d *disaster) { d.Settings.PodCIDR = "10.244.0.0/16" },
		"etcd data of its own":             func(d *disaster) { d.host.Put(etcd.DatabasePath, "precious") },
		"agent restore one/2000":           func(d *disaster) { under(d, "two") },
		"not this cluster's":               inEntry(snapshotEntry, func([]byte) []byte { return etcdtest.Empty("other").Snapshot(t) }),
		"i-lost is not terminated": func(d *disaster) {
			d.Self.Traces = rendezvoustest.Traces{Planes: []rendezvous.ControlPlane{{Instance: "i-lost", Stopped: true}}}
		},
		"wrote no database": func(d *disaster) { d.host.Handle("ctr", func(host.Command) (string, error) { return "", nil }) },
		"another CA": func(d *disaster) {
			d.account.Parameters.Delete("/nodeboot/demo/state/one/cluster")
			must(d.Rendezvous.Commit(context.Background(), "i-old", "sha256:"+strings.Repeat("0", 64)))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := newDisaster(t, "one")
			spoil(d)
			before, writes := files(d.host), len(d.account.Parameters.Writes())
			wantError(t, d.FromBucket(t.Context(), d.bucket, ""), want)
			if after := files(d.host); !slices.Equal(after, before) || len(d.account.Parameters.Writes()) != writes || d.plane.stopped {
				t.Errorf("%s: something changed; the disk holds %q", want, after)
			}
		})
	}
}

func TestRestoreGivesUpOnAPlaneThatEC2HasForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisaster(t, "one")
		d.account.Unlist("i-old")
		time.Sleep(2 * time.Hour)
		if err := d.FromBucket(t.Context(), d.bucket, d.bucket.URL(d.entry)); err != nil {
			t.Error(err)
		}
	})
}

func TestRestoreResumesButHappensOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisaster(t, "one")
		d.plane.reviveErr = errors.New("power cut")
		wantError(t, d.FromBucket(t.Context(), d.bucket, ""), "power cut")
		d.plane.reviveErr = nil
		must(0, d.FromBucket(t.Context(), d.bucket, d.entry.Name()))

		d.Joined = true
		wantError(t, d.FromBucket(t.Context(), d.bucket, ""), "etcd data of its own")
		d.on(hosttest.New(t))
		d.Joined, d.Self.Instance = false, "i-third"
		wantError(t, d.FromBucket(t.Context(), d.bucket, ""), "i-new is not terminated")
	})
}

func TestSurvivorIsRevivedOnlyWithoutQuorumAndKeepsItsOldData(t *testing.T) {
	d := newDisaster(t, "one")
	quorum := true
	hasQuorum := func(context.Context) bool { return quorum }
	wantError(t, d.FromLocal(t.Context(), hasQuorum), "no etcd data")
	d.on(d.old)
	d.HasMember = true
	local := d.old.Get(etcd.DatabasePath)
	if wantError(t, d.FromLocal(t.Context(), hasQuorum), "has quorum"); d.plane.stopped {
		t.Error("a healthy control plane was stopped")
	}
	quorum = false
	d.old.Put(etcd.DatabasePath, string(etcdtest.Empty("other").Database(t)))
	wantError(t, d.FromLocal(t.Context(), hasQuorum), "not this cluster's")
	d.old.Put(etcd.DatabasePath, local)
	must(0, d.FromLocal(t.Context(), hasQuorum))
	kept := slices.ContainsFunc(files(d.old), func(name string) bool { return d.old.Get(name) == local })
	// A later reset knows by this certificate whose data was set aside.
	labelled := slices.ContainsFunc(files(d.old), func(name string) bool {
		return strings.Contains(name, "/set-aside/restore-") && strings.HasSuffix(name, "/pki/ca.crt")
	})
	if !d.restored() || !kept || !labelled || !d.plane.revived {
		t.Errorf("the disk holds %q", files(d.old))
	}
}

func TestAfterRestoreRecordsItAndReplacesOnlyKubeProxy(t *testing.T) {
	pod := func(app string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: app, Namespace: "kube-system", Labels: map[string]string{"k8s-app": app}}}
	}
	h, cluster := hosttest.New(t), kubetest.New(t, pod("kube-proxy"), pod("kube-dns"))
	must(0, writeNote(h.Machine, "one/20000101T000000Z", time.Time{}))
	own := &member{}
	must(0, enginetest.Apply(t, nil, CheckAfterRestore(h, h.Records(), cluster.Client, func() (Etcd, error) { return own, nil }), nil))
	left := must(cluster.CoreV1().Pods("kube-system").List(t.Context(), metav1.ListOptions{})).Items
	if len(left) != 1 || left[0].Name != "kube-dns" || h.Exists(NotePath) {
		t.Errorf("left %v", left)
	}
	if len(own.recorded) != 1 || !strings.Contains(own.recorded[0].String(), "the backup one/20000101T000000Z, which was ") {
		t.Errorf("recorded %v", own.recorded)
	}
}

func TestRestoredDataHasNoAlarm(t *testing.T) {
	d := newDisaster(t, "one")
	alarms := -1
	d.host.Handle("ctr", func(host.Command) (string, error) {
		db := must(bbolt.Open(d.host.Path(stagedCopy), 0, nil))
		d.host.Put(stagedDataDir+"/member/snap/db", "")
		return "", errors.Join(db.View(func(tx *bbolt.Tx) error { alarms = tx.Bucket([]byte("alarm")).Stats().KeyN; return nil }), db.Close())
	})
	if err := d.FromBucket(t.Context(), d.bucket, ""); err != nil || alarms != 0 {
		t.Errorf("got %v, and %d alarms", err, alarms)
	}
}

func (d *disaster) automatic() *Automatic {
	return &Automatic{
		Enabled: true, Job: d.Job, Rendezvous: d.Rendezvous, Self: d.Self,
		Prepare: func(context.Context, *host.Machine) (*Restore, error) { return d.Restore, nil },
	}
}

func TestClusterComesBackByItselfOnlyWhenItIsSurelyLost(t *testing.T) {
	inState := func(state string) func(*disaster, *Automatic) {
		return func(d *disaster, _ *Automatic) { d.account.SetInstance(ec2.Instance{ID: "i-old", State: state}) }
	}
	for name, arrange := range map[string]func(*disaster, *Automatic){
		"lost":                       func(*disaster, *Automatic) {},
		"a control plane is stopped": inState("stopped"),
		"or still shutting down":     inState(ec2.ShuttingDown),
		"EC2 doesn't answer":         func(d *disaster, _ *Automatic) { d.account.Deny("DescribeInstances") },
		"the endpoint answers":       func(_ *disaster, a *Automatic) { a.Self.Traces = rendezvoustest.Traces{Endpoint: true} },
		"restores are manual":        func(_ *disaster, a *Automatic) { a.Enabled = false },
		"only another ID has backups": func(d *disaster, a *Automatic) {
			a.Rendezvous = rendezvous.New(&d.account.Parameters, "/nodeboot/demo").Records("two")
		},
	} {
		d := newDisaster(t, "one")
		a := d.automatic()
		arrange(d, a)
		if restored, err := a.IfLost(t.Context(), d.Machine); err != nil || restored != (name == "lost") || restored != d.plane.revived {
			t.Errorf("%s: got %t, %v", name, restored, err)
		}
	}
}

func TestDamagedNewestBackupStopsTheAutomaticRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisaster(t, "one")
		time.Sleep(time.Hour)
		d.account.SetObject("bucket/team/demo/one/20000101T010000Z.zip", []byte("PK"))
		a := d.automatic()
		d.account.Calls()
		for range 3 {
			_, err := a.IfLost(t.Context(), d.Machine)
			wantError(t, err, "one/20000101T010000Z is damaged")
			time.Sleep(time.Minute)
		}
		if calls := strings.Join(d.account.Calls(), " "); d.plane.stopped || strings.Count(calls, "GetObject") != 1 {
			t.Errorf("it called %s", calls)
		}
	})
}

func TestCutOffRestoreResumesFromTheSameBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisaster(t, "one")
		time.Sleep(time.Hour)
		d.write(t, "later")
		must(d.Take(t.Context()))
		d.plane.reviveErr = errors.New("power cut")
		wantError(t, d.FromBucket(t.Context(), d.bucket, d.entry.Name()), "power cut")
		d.plane.reviveErr = nil
		if err := d.automatic().Resume(t.Context(), d.Machine); err != nil || !d.restored() || strings.Contains(d.host.Get(etcd.DatabasePath), "later") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRestoreOfAnEarlierBackupStillGetsALaterRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisaster(t, "one")
		time.Sleep(time.Hour)
		d.write(t, "later")
		var bumps []int64
		for _, e := range []Entry{must(d.Take(t.Context())), d.entry} {
			must(0, d.FromBucket(t.Context(), d.bucket, e.Name()))
			bumps = append(bumps, must(strconv.ParseInt(d.ctrArgs[slices.Index(d.ctrArgs, "--bump-revision")+1], 10, 64)))
			time.Sleep(time.Minute)
		}
		if bumps[1]-bumps[0] < 1_000_000 {
			t.Errorf("the revisions were bumped by %d", bumps)
		}
	})
}

func TestOfMembersThatShutDownTogetherTheFurthestIsRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisaster(t, "one")
		behind := d.etcd.snapshot
		d.write(t, "acknowledged")
		must(d.Take(t.Context()))
		d.etcd.snapshot = behind
		must(d.Take(t.Context()))
		if _, err := d.automatic().IfLost(t.Context(), d.Machine); err != nil || !strings.Contains(d.host.Get(etcd.DatabasePath), "acknowledged") {
			t.Errorf("got %v", err)
		}
	})
}

func TestLearnersDataIsSavedOnceTheClusterIsLost(t *testing.T) {
	d := newDisaster(t, "one")
	d.write(t, "replicated")
	for _, state := range []string{"stopped", ec2.Terminated} {
		d.account.SetInstance(ec2.Instance{ID: "i-old", State: state})
		lost, err := d.automatic().Salvage(t.Context(), func() error { return d.plane.Stop(t.Context(), nil) })
		if want := state == ec2.Terminated; err != nil || lost != want || d.plane.stopped != want || len(d.keys()) > 1 != want {
			t.Errorf("while the voter is %s: %t, %v, %q", state, lost, err, d.keys())
		}
	}
}
