package backup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/etcd/etcdtest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
)

func noQuorum(context.Context) bool { return false }

// saveLocally takes the backup of a cluster that has no bucket.
func (f *fixture) saveLocally(t *testing.T) error {
	local := *f.Job
	local.Bucket = nil
	return local.BeforeUpgrade(t.Context())
}

func TestBackupOfAnOlderMinorRestores(t *testing.T) {
	d := newDisaster(t, "one")
	d.Settings.Kubernetes = "v1.36.1"
	if restored, err := d.automatic().IfLost(t.Context(), d.Machine); !restored || !d.restored() {
		t.Errorf("got %v", err)
	}
}

func TestDataLosesItsVersionOnlyForAnOlderEtcd(t *testing.T) {
	for image, want := range map[string]string{
		"registry.example:5000/etcd:3.5.21-0":  "",
		"registry.k8s.io/etcd:3.5.32@sha256:0": "",
		"registry.k8s.io/etcd:3.6.5-0":         etcdtest.Version,
		"registry.k8s.io/etcd:3.7.0-0":         etcdtest.Version,
		"registry.example/etcd:ours":           etcdtest.Version,
	} {
		d, got := newDisaster(t, "one"), "not restored"
		d.EtcdImage = image
		d.host.Handle("ctr", func(host.Command) (string, error) {
			db := must(etcd.OpenDatabaseAt(d.host.Path(stagedCopy)))
			defer db.Close()
			got = must(db.ClusterVersion())
			d.host.Put(stagedDataDir+"/member/snap/db", "")
			return "", nil
		})
		if err := d.FromBucket(t.Context(), d.bucket, ""); err != nil || got != want {
			t.Errorf("%s was given data of %q: %v", image, got, err)
		}
	}
}

func TestBackupBeforeAnUpgradeOutlastsKeepButNotKeepDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.Retention = Retention{Newest: 1, Days: 2}
		must(0, f.BeforeUpgrade(t.Context()))
		name := f.keys()[0]
		for hours := 12; hours <= 48; hours += 12 {
			time.Sleep(12 * time.Hour)
			if must(f.BackUp(t.Context())); slices.Contains(f.keys(), name) != (hours < 48) {
				t.Errorf("after %d hours the bucket holds %q", hours, f.keys())
			}
		}
	})
}

func TestLocalBackupIsPrivateAndReplacedOnlyByAGoodOne(t *testing.T) {
	f := newFixture(t)
	f.old.Put(etcd.LocalBackupPath+".partial", "left by a crash")
	must(0, f.saveLocally(t))
	first := f.old.Get(etcd.LocalBackupPath)
	f.etcd.snapshot = etcdtest.Empty("other").Snapshot(t)
	if wantError(t, f.saveLocally(t), "not this cluster's"); f.old.Get(etcd.LocalBackupPath) != first {
		t.Error("a bad backup replaced the good one")
	}
	f.write(t, "later")
	must(0, f.saveLocally(t))
	left := must(f.old.ReadDir(host.StateDir))
	if f.old.Get(etcd.LocalBackupPath) == first || len(left) != 1 || must(left[0].Info()).Mode() != 0o600 || len(f.keys()) > 0 {
		t.Errorf("the disk holds %v, and the bucket %q", left, f.keys())
	}
}

func TestFileRestoresOnANewInstanceAndIsResumedFromTheSameFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "/root/copy.zip"
		d := newDisaster(t, "one")
		d.write(t, "only-in-the-file")
		must(0, d.saveLocally(t))
		wantError(t, d.FromFile(t.Context(), name, noQuorum), "copy it to this instance")
		d.host.Put(name, d.old.Get(etcd.LocalBackupPath))
		time.Sleep(time.Hour)
		d.plane.reviveErr = errors.New("power cut")
		wantError(t, d.FromFile(t.Context(), name, noQuorum), "power cut")
		d.plane.reviveErr = nil
		must(0, d.automatic().Resume(t.Context(), d.Machine))
		if !strings.Contains(d.host.Get(etcd.DatabasePath), "only-in-the-file") || d.host.Get(pki.CACert) != d.old.Get(pki.CACert) || !d.plane.revived {
			t.Errorf("the disk holds %q", files(d.host))
		}
		if noted, _ := readNote(d.host); noted.Backup != name || time.Since(noted.Taken) != time.Hour {
			t.Errorf("noted: %s", noted)
		}
	})
}

func TestFileReplacesOwnDataOnlyWithoutQuorumAndOnlyOfTheSameCluster(t *testing.T) {
	d, stranger := newDisaster(t, "one"), newFixture(t)
	must(0, errors.Join(d.saveLocally(t), stranger.saveLocally(t)))
	d.on(d.old)
	d.HasMember, d.Joined = true, true
	d.old.Put(etcd.DatabasePath, "broken by the upgrade")
	d.old.Put("/root/other.zip", stranger.old.Get(etcd.LocalBackupPath))
	wantError(t, d.FromFile(t.Context(), etcd.LocalBackupPath, func(context.Context) bool { return true }), "in use")
	if wantError(t, d.FromFile(t.Context(), "/root/other.zip", noQuorum), "another cluster"); d.plane.stopped {
		t.Fatal("a refused restore stopped the control plane")
	}
	must(0, d.FromFile(t.Context(), etcd.LocalBackupPath, noQuorum))
	kept := slices.ContainsFunc(files(d.old), func(name string) bool { return d.old.Get(name) == "broken by the upgrade" })
	if !d.restored() || !kept || !d.plane.revived {
		t.Errorf("the disk holds %q", files(d.old))
	}
}
