package main

import (
	"context"
	"fmt"
	"os"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/steps"
)

// localMachine returns this machine to a command that must be root to read or change it.
func localMachine() (*host.Machine, error) {
	if os.Geteuid() != 0 {
		return nil, fault.Fail("this command needs root").Hint("run it with sudo")
	}
	return host.Local(), nil
}

// openNode finds out which node this is, for a command that runs beside the daemon or without it.
func openNode(ctx context.Context) (*steps.Node, *host.Machine, error) {
	m, err := localMachine()
	if err != nil {
		return nil, nil, err
	}
	record := func() checkpoint.Record {
		r, _ := checkpoint.Load(m) // no step depends on there being one
		return r
	}
	n, stale, err := steps.NewSource(m.View(), "", record).Node(ctx)
	if stale != nil {
		fmt.Fprintln(os.Stderr, redact.Controls("warning: using the last good spec: "+stale.Error()))
	}
	return n, m, err
}
