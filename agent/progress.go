package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// progressLogger prints what steps do as plain lines, for a command that a person has typed.
func progressLogger(w io.Writer) *slog.Logger {
	return slog.New(progressHandler{w: w, mu: &sync.Mutex{}})
}

type progressHandler struct {
	w     io.Writer
	mu    *sync.Mutex // steps run at the same time
	attrs []slog.Attr
}

func (progressHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h progressHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h progressHandler) WithGroup(string) slog.Handler { return h }

// Handle prints the step and the message, and below them any other attribute, such as a hint.
func (h progressHandler) Handle(_ context.Context, r slog.Record) error {
	text := r.Message
	if r.Level == slog.LevelWarn {
		text = "warning: " + text
	}
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	for a := range r.Attrs {
		if a.Key == "step" {
			text = a.Value.String() + ": " + text
		} else {
			text += "\n" + a.Key + ": " + a.Value.String()
		}
	}
	text = strings.ReplaceAll(printable(text), "\n", "\n  ")
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := fmt.Fprintln(h.w, text)
	return err
}
