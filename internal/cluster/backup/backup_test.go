package backup

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/etcd/etcdtest"

	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// fixture is an account with a bucket, and a control plane of the cluster ID "one".
type fixture struct {
	*Job
	account *awstest.AWS
	bucket  *Bucket
	old     *hosttest.Host
	etcd    *member
}

// member implements Etcd.
type member struct {
	etcdtest.Keys
	snapshot []byte
	recorded []etcd.Restore
}

func (m *member) Snapshot(_ context.Context, w io.Writer) error {
	_, err := w.Write(m.snapshot)
	return err
}

func (m *member) OwnSnapshot(ctx context.Context, w io.Writer) error { return m.Snapshot(ctx, w) }

func (m *member) RecordRestore(_ context.Context, r etcd.Restore) error {
	m.recorded = append(m.recorded, r)
	return nil
}

func sampleSettings() Settings { return Settings{"v1.34.3", "192.168.0.0/16", "10.96.0.0/12"} }

func newFixture(t *testing.T) *fixture {
	f := &fixture{account: awstest.New(), old: hosttest.New(t)}
	f.bucket = NewBucket(f.account.Session(), spec.Backup{Bucket: "bucket", Prefix: "team", Owner: awstest.Account}, "demo", "")
	for name, data := range pkitest.New(t) {
		f.old.Put(name, string(data))
	}
	f.etcd = &member{Keys: etcdtest.Cluster("uid", []byte(f.old.Get(pki.CACert)), "")}
	f.write(t, "canary")
	f.Job = &Job{
		Bucket: f.bucket, ClusterID: "one", View: f.old, Retention: Retention{Newest: 2},
		Settings: func(context.Context) (Settings, error) { return sampleSettings(), nil },
		Identity: func() (etcd.Identity, error) { return etcd.Identity{CAHash: must(pki.CAHash(f.old)), UID: "uid"}, nil },
		Etcd:     func() (Etcd, error) { return f.etcd, nil },
	}
	return f
}

// write adds a key to etcd, which raises its revision.
func (f *fixture) write(t *testing.T, key string) {
	f.etcd.Keys[key] = []byte(key)
	f.etcd.snapshot = f.etcd.Keys.Snapshot(t)
	f.old.Put(etcd.DatabasePath, string(f.etcd.Database(t)))
	must(0, os.Chtimes(f.old.Path(etcd.DatabasePath), time.Now(), time.Now()))
}

func (f *fixture) keys() []string { return slices.Sorted(maps.Keys(f.account.Objects())) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error()+"; "+fault.Remedy(err), text) {
		t.Errorf("got %v (%s), want %q", err, fault.Remedy(err), text)
	}
}

// keep runs a schedule as the engine would, for a while, and returns its last error.
func keep(t *testing.T, s *Schedule, m *host.Machine, d time.Duration) (err error) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Minute) {
		if finding := must(s.Check(t.Context(), m)); len(finding.Changes) > 0 {
			err = finding.Apply.Run(t.Context(), nil)
		}
	}
	return err
}

func (f *fixture) schedule() *Schedule {
	return &Schedule{Job: f.Job, Interval: time.Hour}
}

func TestScheduleOutlivesItsStewardAndPrunesOnlyItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		foreign := []string{"bucket/team/demo/one/notes.txt", "bucket/team/demo/one2/19990101T000000Z.zip", "bucket/team/demo2/one/19990101T000000Z.zip"}
		for _, name := range foreign {
			f.account.SetObject(name, nil)
		}
		must(0, keep(t, f.schedule(), f.old.Machine, 90*time.Minute))
		must(0, keep(t, f.schedule(), f.old.Machine, 100*time.Minute))
		want := append([]string{"bucket/team/demo/one/20000101T020000Z.zip", "bucket/team/demo/one/20000101T030000Z.zip"}, foreign...)
		if got := f.keys(); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		if left := must(f.old.ReadDir(host.StateDir)); len(left) > 0 {
			t.Errorf("left %v on the disk", left)
		}
	})
}

func TestBackupsFromAFastClockNeitherDelayNorEvictNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.account.SetObject("bucket/team/demo/one/20300101T000000Z.zip", nil)
		f.account.SetObject("bucket/team/demo/one/20310101T000000Z.zip", nil)
		must(0, keep(t, f.schedule(), f.old.Machine, time.Minute))
		if got := f.keys(); len(got) != 3 || got[0] != "bucket/team/demo/one/20000101T000000Z.zip" {
			t.Errorf("got %q", got)
		}
	})
}

func TestUnverifiedBackupNeverReplacesAGoodOne(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"does not match its SHA-256": func(f *fixture) { f.etcd.snapshot[0] ^= 1 },
		"it is empty":                func(f *fixture) { f.etcd.snapshot = nil },
		"sa.key":                     func(f *fixture) { f.old.Put("/etc/kubernetes/pki/sa.key", "") },
		"allow s3:PutObject":         func(f *fixture) { f.account.Deny("PutObject") },
		"not this cluster's":         func(f *fixture) { f.etcd.snapshot = etcdtest.Empty("other").Snapshot(t) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			s := f.schedule()
			must(0, keep(t, s, f.old.Machine, 2*time.Hour))
			good := f.keys()
			spoil(f)
			wantError(t, keep(t, s, f.old.Machine, 20*time.Minute), want)
			if got := f.keys(); len(got) != 2 || !slices.Equal(got, good) {
				t.Errorf("%s: got %q, want %q", want, got, good)
			}
		})
	}
}

func TestUploadThatCannotBeReadBackIsKeptAndPrunesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		s := f.schedule()
		must(0, keep(t, s, f.old.Machine, 2*time.Hour))
		f.account.Deny("GetObject")
		must(0, keep(t, s, f.old.Machine, 20*time.Minute))
		if warning := must(s.Check(t.Context(), f.old)).Warning; len(f.keys()) != 3 || !strings.Contains(warning, "allow s3:GetObject") {
			t.Errorf("got %q, and the warning %q", f.keys(), warning)
		}
	})
}

func TestUploadThatComesBackChangedIsDeleted(t *testing.T) {
	f := newFixture(t)
	entry := must(f.Take(t.Context()))
	if _, err := f.bucket.readBack(t.Context(), entry, []byte("another hash")); err == nil || len(f.keys()) > 0 {
		t.Errorf("got %v, and %q", err, f.keys())
	}
}

func TestPruningKeepsTheNewestEachDaysLastAndWhatWasRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.Retention = Retention{Newest: 2, Days: 3}
		// The cluster was stopped for half of December.
		for _, stamp := range []string{"1201T01", "1201T02", "1214T01", "1215T01", "1215T02", "1231T01", "1231T02", "1231T03"} {
			f.account.SetObject("bucket/team/demo/one/1999"+stamp+"0000Z.zip", nil)
		}
		f.etcd.Keys["/nodeboot/restores"] = []byte(`{"format":1,"restores":[{"at":"1999-12-02T00:00:00Z","backup":"one/19991201T010000Z"}]}`)
		must(0, writeNote(f.old.Machine, "one/19991231T010000Z", time.Time{}))
		must(f.BackUp(t.Context()))
		var got []string
		for _, e := range must(f.bucket.List(t.Context(), "one")) {
			got = append(got, e.Time.Format("0102T15"))
		}
		if want := []string{"1201T01", "1215T02", "1231T01", "1231T03", "0101T00"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAnotherClustersBackupsAreNeverPruned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newFixture(t), newFixture(t)
		precious := must(first.Take(t.Context()))
		second.Bucket = first.Bucket
		for range 4 {
			time.Sleep(time.Hour)
			must(second.BackUp(t.Context()))
		}
		if got := first.keys(); len(got) != 3 || !strings.Contains(got[0], precious.Name()) {
			t.Errorf("got %q", got)
		}
	})
}

func TestRestoreIsFollowedByABackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		must(f.Take(t.Context()))
		time.Sleep(time.Minute)
		f.etcd.Keys["/nodeboot/restores"] = []byte(`{"format":1,"restores":[{"at":"2000-01-01T00:00:30Z"}]}`)
		for range 2 {
			must(0, keep(t, f.schedule(), f.old.Machine, time.Minute))
		}
		if len(f.keys()) != 2 {
			t.Errorf("got %q", f.keys())
		}
	})
}

func TestShutdownBacksUpOnlyWhatNoBackupHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		stale := f.old.Get(etcd.DatabasePath)
		first := must(f.Take(t.Context()))
		f.write(t, "last words")
		last := must(f.TakeLast(t.Context()))
		if !last.Time.After(first.Time) {
			t.Errorf("the last backup is %s, and the first %s", last.Name(), first.Name())
		}
		time.Sleep(time.Hour)
		for _, data := range []string{f.old.Get(etcd.DatabasePath), stale} {
			f.old.Put(etcd.DatabasePath, data)
			if _, err := f.TakeLast(t.Context()); !errors.Is(err, ErrNothingNew) || len(f.keys()) != 2 {
				t.Errorf("got %v, and %q", err, f.keys())
			}
		}
		h := hosttest.New(t)
		if _, _, err := fetch(t.Context(), h.Machine, f.bucket, last); err != nil || !strings.Contains(h.Get(stagedCopy), "last words") {
			t.Errorf("the last backup lacks the last write: %v", err)
		}
	})
}

func TestWhichKeyEncryptsABackup(t *testing.T) {
	for name, c := range map[string]struct{ spec, region, bucket, cluster, want string }{
		"there is none":                   {},
		"the spec's comes first":          {spec: "spec", bucket: "bucket", cluster: "cluster", want: "spec"},
		"the bucket's default stands":     {bucket: "bucket", cluster: "cluster"},
		"the cluster's replaces S3's own": {cluster: "cluster", want: "cluster"},
		"and the one that AWS manages":    {bucket: "arn:aws:kms:eu-west-1:1:alias/aws/s3", cluster: "cluster", want: "cluster"},
		"but can't serve another region":  {region: "eu-north-1", cluster: "cluster"},
	} {
		f := newFixture(t)
		f.account.SetBucketKey(c.bucket)
		f.Bucket = NewBucket(f.account.Session(), spec.Backup{Bucket: "bucket", KMSKey: c.spec, Region: c.region}, "demo", c.cluster)
		entry := must(f.Take(t.Context()))
		if got := f.account.Objects()["bucket/demo/"+entry.object()]; got.KMSKey != c.want || c.want == "" && got.Encryption != "" {
			t.Errorf("%s: got %q with the key %q", name, got.Encryption, got.KMSKey)
		}
	}
}

func TestOlderBackupsComeUnderTheClustersKey(t *testing.T) {
	f := newFixture(t)
	entry := must(f.Take(t.Context()))
	bucket := NewBucket(f.account.Session(), spec.Backup{Bucket: "bucket", Prefix: "team"}, "demo", "cluster")
	must(0, enginetest.Fix(t, f.old.Machine, bucket.CheckEncrypted))
	if _, _, err := fetch(t.Context(), f.old.Machine, bucket, entry); err != nil || f.account.Objects()[f.keys()[0]].KMSKey != "cluster" {
		t.Errorf("got %v", err)
	}
}

func TestStrangersBucketGetsNothing(t *testing.T) {
	f := newFixture(t)
	f.Bucket = NewBucket(f.account.Session(), spec.Backup{Bucket: "bucket", Owner: "999999999999"}, "demo", "")
	_, err := f.Take(t.Context())
	if wantError(t, err, "backup.owner"); len(f.keys()) > 0 {
		t.Errorf("it holds %q", f.keys())
	}
}

// rewrite returns a valid zip file in which one entry has other content.
func rewrite(archive []byte, name string, edit func([]byte) []byte) []byte {
	var out bytes.Buffer
	r, w := must(zip.NewReader(bytes.NewReader(archive), int64(len(archive)))), zip.NewWriter(&out)
	for _, file := range r.File {
		data := must(readSmall(r, file.Name))
		if file.Name == name {
			data = edit(data)
		}
		must(must(w.Create(file.Name)).Write(data))
	}
	must(0, w.Close())
	return out.Bytes()
}

func TestBucketInAnotherRegionIsAskedThere(t *testing.T) {
	account, signature := awstest.New(), ""
	session := account.Session()
	session.Config.HTTPClient = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
		signature = r.Header.Get("Authorization")
		return account.Do(r)
	})
	must(NewBucket(session, spec.Backup{Bucket: "bucket", Region: "eu-north-1"}, "demo", "").List(t.Context(), ""))
	if !strings.Contains(signature, "/eu-north-1/s3/") {
		t.Errorf("the request was signed %q", signature)
	}
}
