package supervisor

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"syscall"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// filter replaces the rules of the bridge's packet filter with those that the
// faults in force need. Packets between two nodes pass the filter too, because
// of br_netfilter, which Kubernetes requires anyway.
func (l *Lab) filter() error {
	commands := [][]string{{"--flush"}}
	for _, f := range l.faults.List() {
		for _, match := range dropped(f, &l.instances) {
			commands = append(commands, slices.Concat([]string{"--append", "PREROUTING"}, match, []string{"--jump", "DROP"}))
		}
	}
	for _, args := range commands {
		// This is the iptables of the nodes' image, so that the host needs none.
		cmd := &exec.Cmd{
			Path: "/usr/sbin/iptables", Args: append([]string{"iptables", "--table", "raw"}, args...),
			Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: l.config.Parts.RootFS},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", cmd, err, out)
		}
	}
	return nil
}

// dropped returns an iptables match for each kind of packet that the fault drops.
func dropped(f faults.Fault, instances *vpc.Table) [][]string {
	if !f.Filtered() {
		return nil
	}
	match := []string{"--protocol", "tcp", "--dport", f.Target}
	switch f.Kind {
	case faults.BlockUDP:
		match = []string{"--protocol", "udp", "--dport", f.Target}
	case faults.Outage:
		host, port, _ := net.SplitHostPort(vpc.Balancer)
		match = []string{"--protocol", "tcp", "--dport", port, "--destination", host}
	}
	if f.Node == "" {
		return [][]string{match}
	}
	node, launched := instances.Find(func(i vpc.Instance) bool { return i.Name == f.Node })
	if !launched {
		return nil // Launch calls filter again
	}
	matches := [][]string{slices.Concat(match, []string{"--source", node.Address.String()})}
	if f.Kind == faults.BlockUDP {
		matches = append(matches, slices.Concat(match, []string{"--destination", node.Address.String()}))
	}
	return matches
}
