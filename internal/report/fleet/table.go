package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/report/textwidth"
)

// table is the widths of the nodes' columns.
type table [5]int

var headings = [5]string{"INSTANCE", "NAME", "PROFILE", "STATE", "REPORTED"}

func cellsOf(n Instance) [5]string {
	return [5]string{n.InstanceID, oneLine(n.Name), oneLine(n.Profile), n.State, age(n.Reported)}
}

// newTable narrows the widest of the name, the profile and the state until a row fits.
func newTable(nodes []Instance) table {
	var t table
	widen := func(cells [5]string) {
		for i, cell := range cells {
			t[i] = max(t[i], textwidth.Cells(cell))
		}
	}
	widen(headings)
	for _, n := range nodes {
		widen(cellsOf(n))
	}
	for flexible := t[1:4]; t[0]+t[1]+t[2]+t[3]+t[4]+2*(len(t)-1) > width && slices.Max(flexible) > len("PROFILE"); {
		flexible[slices.Index(flexible, slices.Max(flexible))]--
	}
	return t
}

func (t table) row(cells [5]string) string {
	for i, cell := range cells {
		cells[i] = pad(cmp.Or(cell, "-"), t[i])
	}
	return strings.TrimRight(strings.Join(cells[:], "  "), " ") + "\n"
}

// pad makes text exactly so many columns wide.
func pad(text string, cells int) string {
	if textwidth.Cells(text) > cells {
		text = textwidth.Clip(text, cells-1) + "~"
	}
	return text + strings.Repeat(" ", max(cells-textwidth.Cells(text), 0))
}
