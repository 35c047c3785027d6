// Package facts builds a line such as "revision 52be4d10, Kubernetes 1.36.8", and leaves out what is unknown.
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

// Line joins the facts that aren't empty, with commas.
func Line(known ...string) string {
	return strings.Join(slices.DeleteFunc(known, func(fact string) bool { return fact == "" }), ", ")
}
