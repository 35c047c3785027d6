package main

import (
	"strings"
	"testing"
)

func TestProgressIsPlainLines(t *testing.T) {
	var out strings.Builder
	log := progressLogger(&out).With("step", "kubelet")
	log.Debug("a retry")
	log.Info("restart kubelet.service")
	log.Warn("the clock is off")
	log.With("hint", "correct the spec").Error("failed: exit 1:\nbad flag")
	want := `kubelet: restart kubelet.service
kubelet: warning: the clock is off
kubelet: failed: exit 1:
  bad flag
  hint: correct the spec
`
	if out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
	log.Info("\x1b[2Jget https://user:hunter2@example.com")
	if strings.Contains(out.String(), "\x1b") || strings.Contains(out.String(), "hunter2") {
		t.Errorf("got %q", out.String())
	}
}
