//go:build e2e && full

package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// runSuite runs a suite against the lab's cluster. Each part of a run leaves its log and its report in
// bin/upstream/SUITE, and the result covers all parts.
func runSuite(t *testing.T, suite string, resume bool, ginkgoFlags ...string) report {
	t.Helper()
	bin := filepath.Join(lab.Checkout(t), "bin")
	dir := filepath.Join(bin, "upstream", suite)
	if !resume {
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	earlier := readReports(t, dir)
	part := len(earlier) + 1
	log, err := os.Create(filepath.Join(dir, fmt.Sprintf("part-%d.log", part)))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	t.Logf("the log is %s", log.Name())

	args := []string{"suite", suite, "--", "--seed=1", "--no-color", "--silence-skips", "--output-dir=" + dir, "--json-report=" + reportName(part)}
	args = append(args, skipFlags(earlier)...)
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < time.Hour {
		// Ginkgo stops by itself after an hour. It must be the first to, and have time to write its report.
		args = append(args, "--timeout="+max(time.Until(deadline)-2*time.Minute, time.Second).String())
	}
	cmd := exec.Command(filepath.Join(bin, "lab"), append(args, ginkgoFlags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Ginkgo also fails for the tests that are meant to, so the report decides.
	ended := cmd.Run()

	all := readReports(t, dir)
	if len(all) != part {
		t.Fatalf("%s wrote no report: %v", suite, ended)
	}
	whole := all[part-1]
	for _, r := range earlier {
		whole.carryOver(r)
	}
	return whole
}

func reportName(part int) string { return fmt.Sprintf("part-%d.json", part) }

func readReports(t *testing.T, dir string) (reports []report) {
	t.Helper()
	for {
		path := filepath.Join(dir, reportName(len(reports)+1))
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return reports
		}
		var suites []report
		if err = errors.Join(err, json.Unmarshal(data, &suites)); err != nil || len(suites) != 1 {
			t.Fatalf("%s has the reports of %d suites: %v", path, len(suites), err)
		}
		reports = append(reports, suites[0])
	}
}

// skipFlags leave out every test that has a result. One that has failed gets no second try.
func skipFlags(reports []report) (flags []string) {
	for _, r := range reports {
		for _, s := range r.SpecReports {
			if s.hasResult() {
				flags = append(flags, "--skip=^"+regexp.QuoteMeta(r.SuiteDescription+" "+s.name())+"$")
			}
		}
	}
	return flags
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
