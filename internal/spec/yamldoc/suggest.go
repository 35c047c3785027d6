package yamldoc

import (
	"strings"

	"github.com/hbollon/go-edlib"
)

// DidYouMean returns " (did you mean X?)" for the choice nearest to word, or "".
func DidYouMean(word string, choices []string) string {
	if near := Nearest(word, choices); near != "" {
		return " (did you mean " + near + "?)"
	}
	return ""
}

// Nearest returns the choice that word is most likely a misspelling of, or "".
func Nearest(word string, choices []string) string {
	word = letters(word)
	best, bestDistance := "", min(len(word)/4, 2)+2
	for _, choice := range choices {
		candidate := letters(choice)
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= bestDistance {
			continue
		}
		if d := edlib.OSADamerauLevenshteinDistance(word, candidate); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	return best
}

// letters drops what differs between podCIDR, pod_cidr and pod-cidr.
func letters(word string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune("-_ \u00a0", c) {
			return -1
		}
		return c
	}, strings.ToLower(word))
}
