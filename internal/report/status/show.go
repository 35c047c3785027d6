package status

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Options are the flags of `agent status`.
type Options struct {
	JSON, Timeline bool
	// Watch shows each change, where otherwise only the last report is shown.
	Watch bool
	// Wait, if set, is the goal to wait for.
	Wait Goal
}

// Show writes the node's status to w, waiting or watching until ctx ends if the
// options say so. It returns how far the node then was toward the goal.
func Show(ctx context.Context, v host.View, w io.Writer, o Options) (state State, err error) {
	d := &display{out: w, Options: o}
	var last Report
	follow(ctx, v, func(r Report) bool {
		state = r.toward(cmp.Or(o.Wait, NodeReady))
		last = r
		if o.Watch {
			err = d.update(r)
		}
		if o.Wait == "" {
			return o.Watch && err == nil
		}
		return state != Ready && state != Failed && err == nil
	})
	if !o.Watch {
		err = d.print(last)
	}
	return state, err
}

type display struct {
	Options
	out   io.Writer
	shown *Report
}

// rows returns the height of the terminal that d writes to, or 0 if it is none.
func (d *display) rows() int {
	file, ok := d.out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0
	}
	_, rows, _ := term.GetSize(int(file.Fd())) // a serial line doesn't know its size
	return cmp.Or(max(rows, 0), 24)
}

func (d *display) text(r Report) string {
	colour := d.rows() > 0 && os.Getenv("NO_COLOR") == ""
	if d.Timeline {
		return r.Timeline(colour)
	}
	return r.Screen(colour)
}

func (d *display) print(r Report) error {
	if !d.JSON {
		_, err := io.WriteString(d.out, d.text(r))
		return err
	}
	encoder := json.NewEncoder(d.out)
	if !d.Watch {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(r)
}

// update redraws a terminal in place, and gives anything else one report for each change.
func (d *display) update(r Report) error {
	if rows := d.rows(); rows > 0 && !d.JSON {
		const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
		lines := slices.Collect(strings.Lines(d.text(r)))
		if excess := len(lines) - (rows - 1); excess > 0 {
			lines = slices.Delete(lines, 1, min(1+excess, len(lines))) // keep the verdict and the trouble
		}
		_, err := io.WriteString(d.out, home+strings.ReplaceAll(strings.Join(lines, ""), "\n", clearLine+"\n")+clearBelow)
		return err
	}
	timeless := r
	timeless.Time = time.Time{}
	if reflect.DeepEqual(d.shown, &timeless) {
		return nil
	}
	if d.shown != nil && !d.JSON {
		if _, err := io.WriteString(d.out, strings.Repeat("-", columns)+"\n"); err != nil {
			return err
		}
	}
	d.shown = &timeless
	return d.print(r)
}
