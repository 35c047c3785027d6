// Package facts words a line of facts, some of which may be unknown.
package facts

import (
	"slices"
	"strings"
)

// Labelled returns a fact after its label, or "" if it is unknown.
func Labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + " " + text
}

// Line joins those that are known.
func Line(known ...string) string {
	return strings.Join(slices.DeleteFunc(known, func(fact string) bool { return fact == "" }), ", ")
}
