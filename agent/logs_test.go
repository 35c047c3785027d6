package main

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/report/bundle"
)

func TestHintRepeatsTheLogsCommand(t *testing.T) {
	for want, logs := range map[string]bundle.Logs{
		"sudo agent logs": {},
		"sudo agent logs join --follow --all-boots": {Step: "join", Follow: true, AllBoots: true},
	} {
		if got := withSudo(logs); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
