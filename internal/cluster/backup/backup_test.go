package backup

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// fixture is an account with a bucket, and a control plane of the cluster ID "one".
type fixture struct {
	account  *awstest.AWS
	bucket   *Bucket
	old      *hosttest.Host
	snapshot []byte
}

func sampleSettings() Settings { return Settings{"v1.34.3", "192.168.0.0/16", "10.96.0.0/12"} }

func newFixture(t *testing.T) *fixture {
	f := &fixture{account: awstest.New(), old: hosttest.New(t)}
	f.bucket = NewBucket(f.account.Session(), spec.Backup{Bucket: "bucket", Prefix: "team"}, "demo")
	for name, data := range pkitest.New(t) {
		f.old.Put(name, string(data))
	}
	f.old.Put(database, "local data")
	sum := sha256.Sum256([]byte("canary"))
	f.snapshot = append([]byte("canary"), sum[:]...)
	return f
}

func (f *fixture) take(ctx context.Context) (Entry, error) {
	job := &Job{
		Bucket: f.bucket, ClusterID: "one", View: f.old,
		Settings: func(context.Context) (Settings, error) { return sampleSettings(), nil },
		Snapshot: func(_ context.Context, w io.Writer) error {
			_, err := w.Write(f.snapshot)
			return err
		},
	}
	return job.Take(ctx)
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
	return &Schedule{Bucket: f.bucket, ClusterID: "one", Interval: time.Hour, Keep: 2, Take: f.take}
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
		if got := f.keys(); len(got) != 2 || got[0] != "bucket/team/demo/one/20000101T000000Z.zip" {
			t.Errorf("got %q", got)
		}
	})
}

func TestUnverifiedBackupNeverReplacesAGoodOne(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"does not match its SHA-256": func(f *fixture) { f.snapshot[0] ^= 1 },
		"it is empty":                func(f *fixture) { f.snapshot = nil },
		"sa.key":                     func(f *fixture) { f.old.Put("/etc/kubernetes/pki/sa.key", "") },
		"allow s3:PutObject":         func(f *fixture) { f.account.Deny("PutObject") },
		"allow s3:GetObject":         func(f *fixture) { f.account.Deny("GetObject") },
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

func TestUploadsAskForEncryption(t *testing.T) {
	for key, want := range map[string]string{"": "AES256", "alias/backups": "aws:kms"} {
		f := newFixture(t)
		f.bucket = NewBucket(f.account.Session(), spec.Backup{Bucket: "bucket", KMSKey: key}, "demo")
		entry := must(f.take(t.Context()))
		if got := f.account.Objects()["bucket/demo/"+entry.Name()+".zip"]; got.Encryption != want || got.KMSKey != key {
			t.Errorf("got %s with the key %q", got.Encryption, got.KMSKey)
		}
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
	must(NewBucket(session, spec.Backup{Bucket: "bucket", Region: "eu-north-1"}, "demo").List(t.Context(), ""))
	if !strings.Contains(signature, "/eu-north-1/s3/") {
		t.Errorf("the request was signed %q", signature)
	}
}
