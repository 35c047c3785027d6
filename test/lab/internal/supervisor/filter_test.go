package supervisor

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func TestEachFaultDropsOnlyItsOwnPackets(t *testing.T) {
	var instances vpc.Table
	if _, err := instances.Add(vpc.Instance{Name: "a", Role: vpc.Worker}); err != nil {
		t.Fatal(err)
	}
	for fault, want := range map[faults.Fault][]string{
		{Kind: faults.Block, Target: "6443", Node: "a"}: {"--protocol tcp --dport 6443 --source 10.0.2.10"},
		{Kind: faults.BlockUDP, Target: "4789"}:         {"--protocol udp --dport 4789"},
		{Kind: faults.BlockUDP, Target: "4789", Node: "a"}: {
			"--protocol udp --dport 4789 --source 10.0.2.10",
			"--protocol udp --dport 4789 --destination 10.0.2.10",
		},
		{Kind: faults.BlockUDP, Target: "4789", Node: "not-launched"}: nil,
		{Kind: faults.Outage, Target: "balancer"}:                     {"--protocol tcp --dport 6443 --destination 10.0.0.1"},
		{Kind: faults.Outage, Target: "ssm"}:                          nil,
	} {
		if err := fault.Validate(); err != nil {
			t.Error(err)
		}
		var got []string
		for _, match := range dropped(fault, &instances) {
			got = append(got, strings.Join(match, " "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v drops %q, want %q", fault, got, want)
		}
	}
}
