package plan

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

func done(name string, needs ...string) engine.Outcome {
	return engine.Outcome{Step: engine.Step{Name: name, Needs: needs}}
}

func differs(name string, needs ...string) engine.Outcome {
	o := done(name, needs...)
	o.Finding.Apply = engine.OnCluster(func(context.Context) error { return nil })
	o.Finding.Changes = []host.Change{{Summary: "write /" + name, Diff: "-a\n+b\n"}}
	return o
}

func duty(o engine.Outcome) engine.Outcome { o.Step.Mode = engine.Duty; return o }

func TestApplyKeepsOrderAndLeavesJoiningToTheDaemon(t *testing.T) {
	p := Plan{Node: []engine.Outcome{
		differs("containerd"), done("images", "containerd"), differs("kubelet", "images"),
		duty(differs("join", "kubelet")), differs("commands-after", "join"),
	}}
	var got []string
	for _, s := range p.Applicable() {
		got = append(got, fmt.Sprint(s.Name, s.Needs))
	}
	if diff := cmp.Diff([]string{"containerd[]", "kubelet[containerd]"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAdoptedNodeIsToldWhatWouldBeTouched(t *testing.T) {
	p := Plan{Adopted: true, Node: []engine.Outcome{differs("sysctls"), duty(differs("registered"))}}
	want := `sysctls: write /sysctls (only reported, never made)
    -a
    +b
registered: write /registered
    -a
    +b
2 changes.
`
	if diff := cmp.Diff(want, p.String()); diff != "" || len(p.Applicable()) > 0 || p.Clean() {
		t.Errorf("%s%d steps to apply", diff, len(p.Applicable()))
	}
}

func TestAdvisoryTroubleLeavesThePlanClean(t *testing.T) {
	gitops := done("gitops")
	gitops.Step.Advisory, gitops.Err = true, fault.Fail("no such branch")
	if p := (Plan{Node: []engine.Outcome{done("swap"), gitops}}); !p.Clean() || p.Failed() {
		t.Errorf("not clean:\n%s", p)
	}
}

func TestDutiesThatAreDueDoNotChangeTheResultOfAnApply(t *testing.T) {
	tag := duty(differs("leaving"))
	tag.Step.Advisory = true
	p := Plan{Node: []engine.Outcome{done("swap"), tag}, Steward: []engine.Outcome{duty(differs("join-data")), done("calico")}}
	if own := p.OwnResult(); p.Clean() || !own.Clean() || own.Waiting() {
		t.Errorf("the result is:\n%s", own)
	}
	p.Node = append(p.Node, duty(differs("join")))
	if own := p.OwnResult(); own.Clean() || !own.Waiting() {
		t.Errorf("a node that has yet to join has the result:\n%s", own)
	}
}
