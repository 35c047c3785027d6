package validate

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	cliflag "k8s.io/component-base/cli/flag"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// These checks work on a value's text, so that they serve both a field and a command-line flag.
// Each passes a value that isn't given.

// given reports whether the spec sets v, if only to the empty text.
func given(v *yamldoc.Value) bool { return v.Kind != yamldoc.Absent && !v.Null() }

func isTrue(v *yamldoc.Value) bool {
	return slices.Contains([]string{"true", "yes", "on", "t", "1"}, strings.ToLower(v.Text()))
}

func isFalse(v *yamldoc.Value) bool { return meansFalse(v.Text()) }

func meansFalse(text string) bool {
	return slices.Contains([]string{"false", "no", "off", "f", "0"}, strings.ToLower(text))
}

// words returns a list's entries, or a flag's comma-separated values.
func words(v *yamldoc.Value) []string {
	var all []string
	for _, item := range v.Items() {
		for word := range strings.SplitSeq(item.Text(), ",") {
			all = append(all, strings.TrimSpace(word))
		}
	}
	return all
}

// number returns v's value, or standard if it has none.
func number(v *yamldoc.Value, standard float64) float64 {
	if n, err := strconv.ParseFloat(v.Text(), 64); err == nil {
		return n
	}
	return standard
}

// duration returns v's value, or 0 if it has none.
func duration(v *yamldoc.Value) time.Duration {
	d, _ := time.ParseDuration(v.Text())
	return d
}

// checkFixed refuses any value but want.
func (c checker) checkFixed(v *yamldoc.Value, want, format string, args ...any) {
	if !v.Empty() && v.Text() != want {
		c.refuse(v, format, args...)
	}
}

func (c checker) checkChoice(v *yamldoc.Value, choices ...string) {
	if !v.Empty() && !slices.Contains(choices, v.Text()) {
		c.refuse(v, "unknown value %s; want %s", yamldoc.Quote(v.Text()), yamldoc.OneOf(choices))
	}
}

func (c checker) checkRange(v *yamldoc.Value, least, most float64) {
	switch n := number(v, least); {
	case n < least && math.IsInf(most, 1):
		c.refuse(v, "must be at least %v", least)
	case n < least || n > most:
		c.refuse(v, "must be from %v to %v", least, most)
	}
}

func (c checker) checkAtLeast(v *yamldoc.Value, least float64) { c.checkRange(v, least, math.Inf(1)) }

func (c checker) checkQuantity(v *yamldoc.Value, text string) {
	if !quantity.MatchString(text) {
		c.refuse(v, "%s is not a quantity such as 500m, 512Mi or 2Gi", yamldoc.Quote(text))
	}
}

// quantity is the form of a Kubernetes quantity that is not negative.
var quantity = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$`)

// flagTypes names a program's flags by the type of their values, with spaces between the names.
type flagTypes struct{ integers, booleans, durations string }

// checkFlagTypes refuses a value that the program can't parse. flag finds a flag's value by its name.
func (c checker) checkFlagTypes(flag func(name string) *yamldoc.Value, types flagTypes) {
	for _, t := range []struct {
		names, want string
		parse       func(string) error
	}{
		{types.integers, "a whole number with no unit", func(text string) error { _, err := strconv.ParseInt(text, 0, 64); return err }},
		{types.booleans, "true or false", func(text string) error { _, err := strconv.ParseBool(text); return err }},
		{types.durations, "a duration such as 90s", func(text string) error { _, err := time.ParseDuration(text); return err }},
	} {
		for name := range strings.FieldsSeq(t.names) {
			if v := flag(name); given(v) && t.parse(v.Text()) != nil {
				c.refuse(v, "--%s takes %s, and the program exits on %s", name, t.want, yamldoc.Quote(v.Text()))
			}
		}
	}
}

func firstGiven(a, b *yamldoc.Value) *yamldoc.Value {
	if given(a) {
		return a
	}
	return b
}

func (c checker) checkTLS(minVersion *yamldoc.Value, cipherSuites ...*yamldoc.Value) {
	c.checkChoice(minVersion, cliflag.TLSPossibleVersions()...)
	for _, v := range cipherSuites {
		for _, suite := range words(v) {
			if _, err := cliflag.TLSCipherSuites([]string{suite}); err != nil {
				c.refuse(v, "unknown cipher suite %s%s", yamldoc.Quote(suite), yamldoc.DidYouMean(suite, cliflag.TLSCipherPossibleValues()))
			}
		}
	}
}
