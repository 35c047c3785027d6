package rendezvous_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const prefix = "/nodeboot/demo"

func newStore() (*awstest.AWS, *rendezvous.Store) {
	account := awstest.New()
	return account, rendezvous.New(ssm.New(account.Session()), prefix)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, failed bool, text string) {
	t.Helper()
	if err == nil || fault.Failed(err) != failed || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (failed: %t), want %q (failed: %t)", err, fault.Failed(err), text, failed)
	}
}

// noise doesn't compress.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{seed}).Read(data))
	return data
}

func base64gzip(text []byte) string {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write(text))
	must(0, w.Close())
	return base64.StdEncoding.EncodeToString(zipped.Bytes())
}

func TestSpecComesBackByteForByte(t *testing.T) {
	for name, c := range map[string]struct{ text, storedAs string }{
		"plain":             {"name: démo\n", "name:"},
		"JSON":              {`{"name": "demo"}`, `{"name"`},
		"a template":        {"name: '{{ x }}'\n", "H4sI"},
		"UTF-16":            {"\xff\xfen\x00", "H4sI"},
		"like base64gzip":   {"H4sI: 1\n", "H4sIAAAA"},
		"like an index":     {`{"parts": 1}`, "H4sI"},
		"over 4 KB":         {strings.Repeat("# filler\n", 1000), "H4sI"},
		"1 MiB, and random": {string(noise(0, 1<<20)), `{"format":1,"parts":342,`},
	} {
		t.Run(name, func(t *testing.T) {
			params := &awstest.New().Parameters
			store := rendezvous.New(params, prefix)
			id := must(store.PublishSpec(t.Context(), []byte(c.text), ""))
			if got := must(store.ReadSpec(t.Context(), rendezvous.Spec{})); string(got.Text) != c.text || got.ID != id {
				t.Errorf("got %.40q under %s", got.Text, got.ID)
			}
			if stored := must(params.Get(t.Context(), prefix+"/spec"))[prefix+"/spec"].Value; !strings.HasPrefix(stored, c.storedAs) {
				t.Errorf("stored as %.40q", stored)
			}
		})
	}
}

func TestRereadOfAnUnchangedSpecIsOneCall(t *testing.T) {
	account, store := newStore()
	must(store.PublishSpec(t.Context(), noise(0, 40<<10), ""))
	first := must(store.ReadSpec(t.Context(), rendezvous.Spec{}))
	account.Calls()
	again := must(store.ReadSpec(t.Context(), first))
	if calls := account.Calls(); len(calls) != 1 || !bytes.Equal(again.Text, noise(0, 40<<10)) {
		t.Errorf("calls: %v", calls)
	}
	must(store.PublishSpec(t.Context(), noise(1, 9<<10), ""))
	if next := must(store.ReadSpec(t.Context(), first)); !bytes.Equal(next.Text, noise(1, 9<<10)) || next.ID != first.ID {
		t.Error("an edit was missed, or changed the ID")
	}
	if id := must(store.PublishSpec(t.Context(), []byte("name: demo"), rendezvous.NewID())); id == first.ID {
		t.Error("a new cluster kept the ID")
	}
}

func TestWronglyStoredSpecIsNamed(t *testing.T) {
	for _, c := range []struct {
		stored string
		failed bool
		want   string
	}{
		{base64gzip(make([]byte, 1<<20+1)), true, "limit of 1 MiB"},
		{base64gzip([]byte("name: demo"))[:20], true, "damaged base64gzip"},
		{`{"format":2,"parts":1}`, true, "format 2"},
		{`{"format":1,"parts":1000000000}`, true, "1000000000 parts"},
		{`{"format":1,"parts":"x"}`, true, "unreadable index"},
		{`{"format":1,"parts":2,"sha256":"00"}`, false, "no " + prefix + "/spec-parts/1"},
		{`{"format":1,"parts":1,"sha256":"00"}`, false, "do not match their index"},
	} {
		account, store := newStore()
		account.Parameters.Set(prefix+"/id", "7f3a")
		account.Parameters.Set(prefix+"/spec", c.stored)
		account.Parameters.Set(prefix+"/spec-parts/0", base64gzip([]byte("name: older")))
		_, err := store.ReadSpec(t.Context(), rendezvous.Spec{})
		wantError(t, err, c.failed, c.want)
	}
}

func TestSpecWithoutAUsableIDIsNotRead(t *testing.T) {
	account, store := newStore()
	account.Parameters.Set(prefix+"/spec", "name: demo")
	if _, err := store.ReadSpec(t.Context(), rendezvous.Spec{}); !errors.Is(err, rendezvous.ErrNoSpec) {
		t.Errorf("got %v", err)
	}
	account.Parameters.Set(prefix+"/id", "../other")
	_, err := store.ReadSpec(t.Context(), rendezvous.Spec{})
	wantError(t, err, true, "not a cluster ID")
}

func TestPublishOutlastsThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account, store := newStore()
		calls := 0
		account.Intercept(func(string) *awstest.Error {
			if calls++; calls%10 != 0 {
				return &awstest.Error{Code: "ThrottlingException"}
			}
			return nil
		})
		must(store.PublishSpec(t.Context(), noise(0, 9<<10), ""))
		account.Intercept(nil)
		if got := must(store.ReadSpec(t.Context(), rendezvous.Spec{})); !bytes.Equal(got.Text, noise(0, 9<<10)) {
			t.Error("the spec differs")
		}
	})
}

func TestSecretsNameWhatIsMissing(t *testing.T) {
	account, store := newStore()
	account.Parameters.Set("/shop/a", "hunter2")
	if got := must(store.Secrets(t.Context(), "/shop/a", "/shop/a")); len(got) != 1 || got["/shop/a"] != "hunter2" {
		t.Errorf("got %v", got)
	}
	_, err := store.Secrets(t.Context(), "/shop/c", "/shop/a", "/shop/b")
	wantError(t, err, false, "no parameter /shop/b, /shop/c")
}

func TestCheckPrefix(t *testing.T) {
	for prefix, ok := range map[string]bool{
		"/nodeboot/demo": true, "/a/": true, "": false, "a/b": false, "/a b": false, "/a//b": false,
		"/AWS-prod/x": false, strings.Repeat("/a", 12): false,
	} {
		if err := rendezvous.CheckPrefix(prefix); (err == nil) != ok {
			t.Errorf("%q: %v", prefix, err)
		}
	}
}

func TestFactsFromTerraformArePartOfTheRevision(t *testing.T) {
	account, store := newStore()
	must(store.PublishSpec(t.Context(), []byte("name: demo"), ""))
	set := func(fields string) { account.Parameters.Set(prefix+"/infrastructure", `{"format":1`+fields+"}") }

	plain := must(store.ReadSpec(t.Context(), rendezvous.Spec{}))
	set(`,"backupBucket":"a"`)
	if same := must(store.ReadSpec(t.Context(), plain)); same.Digest != plain.Digest || string(same.Text) != "name: demo" {
		t.Errorf("a bucket for backups gives the revision %q", same.Text)
	}

	set(`,"irsa":{"bucket":"keys","issuer":"https://a.example.com"},"certSANs":["203.0.113.7"]`)
	with := must(store.ReadSpec(t.Context(), plain))
	if c := must(spec.Parse("a", with.Text)); c.Issuer() != "https://a.example.com" || len(c.Kubernetes.CertSANs) != 1 {
		t.Errorf("got %q", with.Text)
	}
	must(store.PublishSpec(t.Context(), with.Text, ""))
	if stored := must(account.Parameters.Get(t.Context(), prefix+"/spec"))[prefix+"/spec"].Value; stored != "name: demo" {
		t.Errorf("the spec is stored as %q", stored)
	}

	// Neither damage nor loss may pass for the facts' removal.
	set(`,"irsa":{"bucket":"keys","issuer":"a b"}`)
	_, err := store.ReadSpec(t.Context(), with)
	wantError(t, err, true, "infrastructure: the record is damaged")
	account.Parameters.Delete(prefix + "/infrastructure")
	if kept := must(store.ReadSpec(t.Context(), rendezvous.Spec{Infrastructure: with.Infrastructure})); !bytes.Equal(kept.Text, with.Text) {
		t.Errorf("without the parameter: %q", kept.Text)
	}
}
