package spec

import "strings"

// didYouMean returns " (did you mean X?)" for the choice nearest to word, or "".
func didYouMean(word string, choices []string) string {
	if near := nearest(word, choices); near != "" {
		return " (did you mean " + near + "?)"
	}
	return ""
}

// nearest returns the choice that word is most likely a slip for, or "".
func nearest(word string, choices []string) string {
	word = letters(word)
	best, bestDistance := "", min(len(word)/4, 2)+2
	for _, choice := range choices {
		candidate := letters(choice)
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= bestDistance {
			continue
		}
		if d := distance(word, candidate); d < bestDistance {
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

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
