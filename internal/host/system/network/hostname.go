package network

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	hostsFile = "/etc/hosts"
	hostsMark = " # nodeboot"
	// longestHostname is the kernel's limit. A Node's name may be longer.
	longestHostname = 64
)

// Name is a node's name, which should be the machine's too, and resolve without DNS.
type Name struct {
	Node    string
	Address netip.Addr
}

func (n Name) hostname() string {
	if len(n.Node) <= longestHostname {
		return n.Node
	}
	label, _, _ := strings.Cut(n.Node, ".")
	return strings.TrimRight(label[:min(len(label), longestHostname)], "-")
}

// Files returns the files that keep the name, given the present text of /etc/hosts.
func (n Name) Files(hosts string) ([]host.File, error) {
	if len(validation.IsDNS1123Subdomain(n.Node)) > 0 {
		return nil, fault.Fail("%q can't be a host's name", n.Node).Hint("use lower-case letters, digits, dashes and dots")
	}
	names := n.Node
	if n.hostname() != n.Node {
		names += " " + n.hostname()
	}
	// The line goes first, since a resolver takes the first match.
	text := fmt.Appendf(nil, "%s %s%s\n", n.Address, names, hostsMark)
	for line := range strings.Lines(hosts) {
		if !strings.HasSuffix(strings.TrimSpace(line), hostsMark) {
			text = append(text, line...)
		}
	}
	return []host.File{{
		Path: "/etc/cloud/cloud.cfg.d/99-nodeboot.cfg",
		Data: []byte("# Written by nodeboot. cloud-init would rename the host at every boot.\npreserve_hostname: true\nmanage_etc_hosts: false\n"),
	},
		{Path: "/etc/hostname", Data: []byte(n.hostname() + "\n")},
		{Path: hostsFile, Data: text},
	}, nil
}

// look returns the files as they should be, and whether the kernel has the name.
func (n Name) look(v host.View) (files []host.File, named bool, err error) {
	hosts, err := v.ReadFile(hostsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	current, err := v.ReadFile("/proc/sys/kernel/hostname")
	if err != nil {
		return nil, false, err
	}
	files, err = n.Files(string(hosts))
	return files, strings.TrimSpace(string(current)) == n.hostname(), err
}

// Check finds how the machine differs from n.
func (n Name) Check(_ context.Context, v host.View) (engine.Finding, error) {
	files, named, err := n.look(v)
	if err != nil {
		return engine.Finding{}, err
	}
	changes, err := host.Diff(v, files...)
	if !named {
		changes = append(changes, host.Change{Summary: "set the host name to " + n.hostname()})
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(n.apply), Note: n.Node}, err
}

// apply gives the machine the name.
func (n Name) apply(ctx context.Context, m *host.Machine) error {
	files, named, err := n.look(m)
	if err == nil {
		err = m.Write(files...)
	}
	if err == nil && !named {
		// hostnamectl would first have to start a daemon.
		_, err = m.Run(ctx, "hostname", n.hostname())
	}
	return err
}
