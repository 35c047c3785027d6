package fleet

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// particulars matches what differs between two nodes that have the same trouble, or between two
// tries on one node. Other numbers stay, since an HTTP status or an exit code tells causes apart.
var particulars = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`\b(?:i|eni|vol|subnet)-[0-9a-f]+\b`,
		`\bip-\d+-\d+-\d+-\d+(?:\.[a-z][\w-]*)*`,
		`\b\d+\.\d+\.\d+\.\d+(?::\d+)?`,
		`\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`,
		`\b[0-9a-f]{12,}\b`,
		`\b\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?`,
		`\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?`,
		`\b(?:\d+(?:\.\d+)?(?:ms|s|m|h|d))+\b`,
		// The suffix of a pod's name, in the alphabet that Kubernetes draws it from.
		`-[bcdfghjklmnpqrstvwxz2456789]{5}\b`,
	}, "|"))
})

// word matches a whole name, so that a node called "a" changes no other word.
var word = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\w(?:[\w.-]*\w)?`) })

// gist is a tag's troubles without their particulars.
type gist []gistPart

type gistPart struct {
	text string
	cut  bool
}

// gistOf also leaves out the given names, which are the node's own.
func gistOf(troubles string, names ...string) gist {
	var g gist
	for text := range strings.SplitSeq(troubles, separator) {
		text, cut := strings.CutSuffix(text, "...")
		if cut {
			text = text[:strings.LastIndex(text, " ")+1] // half an address would not be recognised
		}
		text = word().ReplaceAllStringFunc(text, func(w string) string {
			if slices.Contains(names, w) {
				return "*"
			}
			return w
		})
		text = particulars().ReplaceAllString(text, "*")
		g = append(g, gistPart{text, cut})
	}
	return g
}

// same compares texts that were cut only as far as both go: a longer name moves the cut.
func (g gist) same(other gist) bool {
	return slices.EqualFunc(g, other, func(a, b gistPart) bool {
		return a.text == b.text || a.cut && strings.HasPrefix(b.text, a.text) || b.cut && strings.HasPrefix(a.text, b.text)
	})
}
