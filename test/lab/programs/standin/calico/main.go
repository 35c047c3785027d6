// Command calico stands in for every program that Calico's manifest runs.
//
// It gives pods a network across nodes and nothing more: a bridge on each node,
// and VXLAN between nodes. It has no network policy.
//
// The variable LAB_FELIX breaks calico-node, for tests. With "crash" it exits at
// once, and with "unready" it runs but fails its readiness probe. Either way it
// installs the CNI configuration, as Calico's init container would, and leaves
// the VXLAN device and its routes as they are.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// readyFile exists once the node's pod network is set up. It is in the
// container's own file system, so a restarted container begins without it.
const readyFile = "/tmp/ready"

var errCrash = errors.New("felix crashed, because LAB_FELIX is crash")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, filepath.Base(os.Args[0]), os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name string, args []string) error {
	fault := os.Getenv("LAB_FELIX")
	if !slices.Contains([]string{"", "crash", "unready"}, fault) {
		return fmt.Errorf(`LAB_FELIX is %q; it may be "crash", "unready" or empty`, fault)
	}
	switch {
	case name == "calico-node" && len(args) == 0:
		log.Print("This is the lab's stand-in, not Calico.")
		return serve(ctx, fault)
	case slices.Contains(args, "-felix-ready"):
		if err := probe(fault); err != nil {
			return fmt.Errorf("calico/node is not ready: felix is not ready: %w", err)
		}
	case name == "kube-controllers":
		<-ctx.Done()
	}
	// The init containers, the other probes and the preStop hook have nothing to do.
	return nil
}

// probe is the readiness probe. It waits for the pod network for 8 s of its 10 s
// timeout, because after a failure the kubelet may not probe again for 10 s.
func probe(fault string) error {
	if fault != "" {
		return fmt.Errorf("LAB_FELIX is %s", fault)
	}
	for range 160 {
		if _, err := os.Stat(readyFile); err == nil {
			return checkTunnel()
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("this node has no pod network yet; see the container's log")
}

// serve updates this node's network whenever the cluster's Nodes change.
func serve(ctx context.Context, fault string) error {
	network, err := networkFromEnvironment()
	if err != nil {
		return err
	}
	update := func(nodes map[string]node) error {
		block, err := network.ownBlock(nodes)
		if err != nil || !block.IsValid() {
			return err
		}
		if fault == "" {
			return network.update(block, nodes)
		}
		if err := network.installCNI(block); err != nil || fault == "unready" {
			return err
		}
		return errCrash
	}
	for {
		err := watchNodes(ctx, update)
		if errors.Is(err, errCrash) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500 * time.Millisecond):
			log.Print(err)
		}
	}
}
