//go:build e2e && full

package upstream

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// runSuite runs a suite against the lab's cluster, and keeps its log and report in bin/upstream/SUITE.
func runSuite(t *testing.T, suite string, ginkgoFlags ...string) report {
	t.Helper()
	bin := filepath.Join(lab.Checkout(t), "bin")
	dir := filepath.Join(bin, "upstream", suite)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	t.Logf("the log is %s", log.Name())

	args := []string{"suite", suite, "--", "--seed=1", "--no-color", "--silence-skips", "--output-dir=" + dir, "--json-report=report.json"}
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < time.Hour {
		// Ginkgo stops by itself after an hour. It must be the first to, and have time to write its report.
		args = append(args, "--timeout="+max(time.Until(deadline)-time.Minute, time.Second).String())
	}
	cmd := exec.Command(filepath.Join(bin, "lab"), append(args, ginkgoFlags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Ginkgo also fails for the tests that are meant to, so the report decides.
	ended := cmd.Run()

	var reports []report
	data, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err == nil {
		err = json.Unmarshal(data, &reports)
	}
	if err != nil || len(reports) != 1 {
		t.Fatalf("%s left %d reports: %v", suite, len(reports), errors.Join(ended, err))
	}
	return reports[0]
}

// judge fails the test for each surprise in the report.
func (r report) judge(t *testing.T, departures []departure) totals {
	t.Helper()
	ended, surprises := r.surprises(departures)
	for _, surprise := range surprises {
		t.Error(surprise)
	}
	for _, d := range departures {
		t.Logf("expected not to pass, because %s: %s", d.cause, d.test)
	}
	return ended
}
