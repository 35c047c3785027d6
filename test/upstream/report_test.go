package upstream

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Ginkgo's names for how a test ended. It has more, and they are all failures.
const (
	passed  = "passed"
	failed  = "failed"
	skipped = "skipped"
)

// A report is part of what Ginkgo writes about one run of a suite.
type report struct {
	SuiteDescription           string
	PreRunStats                struct{ SpecsThatWillRun int }
	SpecialSuiteFailureReasons []string // such as a timeout
	SpecReports                []spec
}

// A spec is a test, or a stage such as the suite's setup.
type spec struct {
	ContainerHierarchyTexts    []string
	LeafNodeText, LeafNodeType string
	State                      string
	NumAttempts                int // zero unless the test was chosen and started
	Failure                    struct{ Message string }
}

func (s spec) isTest() bool { return s.LeafNodeType == "It" }

func (s spec) name() string {
	if !s.isTest() {
		return s.LeafNodeType
	}
	return strings.Join(s.ContainerHierarchyTexts, " ") + " " + s.LeafNodeText
}

// hasResult is false for a test that wasn't started, or that the end of the run cut off.
func (s spec) hasResult() bool {
	return s.isTest() && s.NumAttempts > 0 && slices.Contains([]string{passed, failed, skipped}, s.State)
}

// carryOver adds the results of an earlier part of the run, whose tests this part has left out.
func (r *report) carryOver(earlier report) {
	for _, s := range earlier.SpecReports {
		if !s.hasResult() {
			continue
		}
		if i := slices.IndexFunc(r.SpecReports, func(own spec) bool { return own.LeafNodeText == s.LeafNodeText && own.name() == s.name() }); i >= 0 {
			r.SpecReports[i] = s
			r.PreRunStats.SpecsThatWillRun++
		}
	}
}

// A departure is a test that must not pass, and how it must end instead.
type departure struct {
	test    string // the end of its name
	state   string
	message string // part of what it says
	cause   string
}

// count returns how many tests have the tag in their names, chosen or not.
func (r report) count(tag string) (n int) {
	for _, s := range r.SpecReports {
		if s.isTest() && strings.Contains(s.name(), tag) {
			n++
		}
	}
	return n
}

// totals counts tests by their states.
type totals map[string]int

func (t totals) String() string {
	return fmt.Sprintf("%d passed, %d failed, %d skipped themselves", t[passed], t[failed], t[skipped])
}

// surprises lists every way in which the run differs from one where each chosen test passes but
// the departures, and those end as they say.
func (r report) surprises(departures []departure) (totals, []string) {
	ended, surprises := totals{}, slices.Clone(r.SpecialSuiteFailureReasons)
	ran, unseen := 0, slices.Clone(departures)
	for _, s := range r.SpecReports {
		want := departure{state: passed}
		if s.isTest() {
			if s.NumAttempts == 0 {
				continue
			}
			ran++
			ended[s.State]++
			if i := slices.IndexFunc(unseen, func(d departure) bool { return strings.HasSuffix(s.name(), d.test) }); i >= 0 {
				want = unseen[i]
				unseen = slices.Delete(unseen, i, i+1)
			}
		}
		if s.State != want.state || !strings.Contains(s.Failure.Message, want.message) {
			surprises = append(surprises, fmt.Sprintf("%s: %s, want %s\n%s", s.name(), s.State, strings.TrimSpace(want.state+" "+want.message), s.Failure.Message))
		}
	}
	for _, d := range unseen {
		surprises = append(surprises, d.test+": did not run")
	}
	if chosen := r.PreRunStats.SpecsThatWillRun; ran != chosen || ran == 0 {
		surprises = append(surprises, fmt.Sprintf("%d of %d chosen tests ran", ran, chosen))
	}
	return ended, surprises
}

func TestOnlyTheListedDeparturesAreAccepted(t *testing.T) {
	test := func(name, state, message string) spec {
		s := spec{ContainerHierarchyTexts: []string{"[sig]"}, LeafNodeText: name, LeafNodeType: "It", State: state, NumAttempts: 1}
		s.Failure.Message = message
		return s
	}
	good, departs := test("good", passed, ""), test("odd", failed, "it is off")
	unchosen := spec{LeafNodeText: "slow", LeafNodeType: "It", State: skipped}
	for _, c := range []struct {
		name  string
		specs []spec
		want  string
	}{
		{"as listed", []spec{good, departs, unchosen}, ""},
		{"another test fails", []spec{test("good", failed, "no"), departs}, "[sig] good: failed, want passed\nno"},
		{"another test skips itself", []spec{test("good", skipped, "no"), departs}, "[sig] good: skipped, want passed\nno"},
		{"the departure passes", []spec{good, test("odd", passed, "")}, "[sig] odd: passed, want failed is off\n"},
		{"it fails for another reason", []spec{good, test("odd", failed, "EOF")}, "[sig] odd: failed, want failed is off\nEOF"},
		{"it is gone", []spec{good, good}, "odd: did not run"},
		{"the run is cut short", []spec{departs, unchosen}, "1 of 2 chosen tests ran"},
		{"the cleanup fails", []spec{good, departs, {LeafNodeType: "AfterSuite", State: failed}}, "AfterSuite: failed, want passed\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := report{SpecReports: c.specs}
			r.PreRunStats.SpecsThatWillRun = 2
			_, got := r.surprises([]departure{{test: "odd", state: failed, message: "is off"}})
			if strings.Join(got, "|") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestResumingKeepsFailuresAndRepeatsWhatWasCutOff(t *testing.T) {
	test := func(name, state string, attempts int) spec {
		return spec{ContainerHierarchyTexts: []string{"[sig]"}, LeafNodeText: name, LeafNodeType: "It", State: state, NumAttempts: attempts}
	}
	first := report{SpecReports: []spec{test("a", passed, 1), test("b", failed, 1), test("c", "timedout", 1), test("d", skipped, 0)}}
	second := report{SpecReports: []spec{test("a", skipped, 0), test("b", skipped, 0), test("c", passed, 1), test("d", passed, 1)}}
	second.PreRunStats.SpecsThatWillRun = 2
	second.carryOver(first)
	ended, surprises := second.surprises(nil)
	if ended[passed] != 3 || !slices.Equal(surprises, []string{"[sig] b: failed, want passed\n"}) {
		t.Errorf("got %s, and %q", ended, surprises)
	}
}
