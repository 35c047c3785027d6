package network

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
)

const (
	resolvedUnit   = "systemd-resolved.service"
	resolvedDropIn = "/etc/systemd/resolved.conf.d/nodeboot-local.conf"
)

var underLocal = regexp.MustCompile(`(?i)^([a-z]+://)?[^/]*\.local\.?(:\d+)?(/|$)`)

// CheckLocalNames makes systemd-resolved ask an interface's DNS servers for names under .local, if one of
// the addresses has such a host. It otherwise keeps those names for multicast DNS, which a VPC lacks.
func CheckLocalNames(ctx context.Context, v host.View, link string, addresses []string) (engine.Finding, error) {
	file := host.File{Path: resolvedDropIn, Absent: true}
	needed := slices.ContainsFunc(addresses, underLocal.MatchString)
	if !needed && !v.Exists(file.Path) {
		return engine.Finding{}, nil
	}
	if state, err := v.Unit(ctx, resolvedUnit); err != nil || !state.Running() {
		return engine.Finding{}, err
	}

	if needed {
		servers, err := serversOf(ctx, v, link)
		if err != nil {
			return engine.Finding{}, err
		}
		// A domain in this file is routed only to the servers in this file.
		file.Absent, file.Data = false, []byte("# Written by nodeboot: the spec names a host under .local.\n[Resolve]\nDomains=~local\n")
		if len(servers) > 0 {
			file.Data = append(file.Data, "DNS="+strings.Join(servers, " ")+"\n"...)
		}
	}

	finding, err := unit.Service{Unit: resolvedUnit, Files: []host.File{file}}.Check(ctx, v)
	for i := range finding.Changes {
		finding.Changes[i].Restarts = "" // pods ask the DNS servers themselves
	}
	return finding, err
}

// serversOf reads a line such as "Link 2 (ens5): 10.0.0.2".
func serversOf(ctx context.Context, v host.View, link string) ([]string, error) {
	output, err := v.Query(ctx, "resolvectl", "dns", link)
	if err != nil {
		return nil, fault.Wait("ask systemd-resolved for the DNS servers of %s: %w", link, err)
	}
	return slices.DeleteFunc(strings.Fields(string(output)), func(word string) bool {
		_, err := netip.ParseAddr(word)
		return err != nil
	}), nil
}
