package secret_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/secret"
	"github.com/nodeboot/nodeboot/internal/spec"
)

type fakeSSM struct {
	values map[string]string
	down   bool
	reads  int
}

func (s *fakeSSM) read(ctx context.Context, names ...string) (found map[string]string, err error) {
	if s.reads++; s.down {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	for _, name := range names {
		if _, ok := s.values[name]; !ok {
			err = errors.New("SSM has no parameter " + name)
		}
	}
	return maps.Clone(s.values), err
}

func (s *fakeSSM) files() *secret.Files {
	return &secret.Files{Read: s.read, Interval: time.Minute, Templates: secret.FromSpec([]spec.File{
		{Path: "/etc/token", Content: spec.Text{SSM: "/token"}, Mode: 0o644},
		{Path: "/etc/motd", Content: spec.Text{Plain: "hello"}},
	})}
}

func apply(t *testing.T, m *host.Machine, files *secret.Files) (token string, resolved secret.Resolved) {
	t.Helper()
	resolved = files.Resolve(t.Context(), m)
	if err := m.Write(resolved.Files...); err != nil {
		t.Fatal(err)
	}
	data, _ := m.ReadFile("/etc/token")
	return string(data), resolved
}

func TestChangedValueIsFollowedAtTheReconcilePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, ssm := hosttest.New(t).Machine, &fakeSSM{values: map[string]string{"/token": "one"}}
		files := ssm.files()
		apply(t, m, files)
		ssm.values["/token"] = "two"
		if token, _ := apply(t, m, files); token != "one" || ssm.reads != 1 {
			t.Errorf("within the interval: %q after %d reads", token, ssm.reads)
		}
		time.Sleep(time.Minute)
		if token, _ := apply(t, m, files); token != "two" || ssm.reads != 2 {
			t.Errorf("after the interval: %q after %d reads", token, ssm.reads)
		}
	})
}

func TestMissingParameterIsNamedAndHoldsUpOnlyItsOwnFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, ssm := hosttest.New(t).Machine, &fakeSSM{values: map[string]string{}}
		files := ssm.files()
		if _, got := apply(t, m, files); !strings.Contains(fmt.Sprint(got.Waiting), "/token") || m.Exists("/etc/token") || !m.Exists("/etc/motd") {
			t.Errorf("got %+v", got)
		}
		ssm.values["/token"] = "late"
		if apply(t, m, files); ssm.reads != 1 {
			t.Errorf("%d reads with no pause", ssm.reads)
		}
		time.Sleep(5 * time.Second)
		if token, got := apply(t, m, files); token != "late" || got.Waiting != nil {
			t.Errorf("once it exists: %q, %v", token, got.Waiting)
		}
	})
}

func TestRebootWithoutSSMKeepsTheFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, ssm := hosttest.New(t).Machine, &fakeSSM{values: map[string]string{"/token": "one"}}
		apply(t, m, ssm.files())
		ssm.down = true
		afterReboot, start := ssm.files(), time.Now()
		for range 3 {
			if token, got := apply(t, m, afterReboot); token != "one" || got.Waiting != nil || !strings.Contains(got.Warning, "keeping /etc/token") {
				t.Errorf("got %q, %+v", token, got)
			}
		}
		if waited := time.Since(start); waited > 5*time.Second {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestNoDiffShowsASecretWhateverItsMode(t *testing.T) {
	m, ssm := hosttest.New(t).Machine, &fakeSSM{values: map[string]string{"/token": "hunter2"}}
	wantHidden := func(when string, files ...host.File) {
		if changes, err := host.Diff(m, files...); err != nil || len(changes) == 0 || strings.Contains(fmt.Sprint(changes), "hunter2") {
			t.Errorf("%s: %v, %v", when, changes, err)
		}
	}
	wantHidden("creating it", ssm.files().Resolve(t.Context(), m).Files...)
	apply(t, m, ssm.files())
	plain := host.File{Path: "/etc/token", Data: []byte("none")}
	wantHidden("replacing it with plain text", plain)
	if err := m.Write(plain); err != nil || host.HoldsSecret(m, plain.Path) {
		t.Errorf("the plain file still counts as a secret: %v", err)
	}

	apply(t, m, ssm.files())
	if err := m.Symlink("motd", plain.Path); err != nil || host.HoldsSecret(m, plain.Path) {
		t.Errorf("a link in its place still counts as a secret: %v", err)
	}

	apply(t, m, ssm.files())
	if err := m.RemoveSecrets(); err != nil || m.Exists("/etc/token") || !m.Exists("/etc/motd") {
		t.Errorf("removing the secrets: %v", err)
	}
}
