// Command calico stands in for every program that Calico's manifest runs.
//
// It gives pods a network across nodes and nothing more: a bridge on each node,
// and a plain route to each other node. It has no VXLAN and no network policy.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// readyFile is in the container's own file system, so a restart forgets it.
const readyFile = "/tmp/ready"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, filepath.Base(os.Args[0]), os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name string, args []string) error {
	switch {
	case name == "calico-node" && len(args) == 0:
		log.Print("This is the lab's stand-in, not Calico.")
		return serve(ctx)
	case slices.Contains(args, "-felix-ready"):
		return awaitReady()
	case name == "kube-controllers":
		<-ctx.Done()
	}
	// The init containers, the other probes and the preStop hook have nothing to do.
	return nil
}

// awaitReady uses most of the probe's timeout, since the next probe is 10 s away.
func awaitReady() error {
	for range 160 {
		if _, err := os.Stat(readyFile); err == nil {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("this node has no pod network yet; see the container's log")
}

// serve keeps this node's network in step with the cluster's Nodes.
func serve(ctx context.Context) error {
	network, err := networkFromEnvironment()
	if err != nil {
		return err
	}
	for {
		err := watchNodes(ctx, network.update)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500 * time.Millisecond):
			log.Print(err)
		}
	}
}
