//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const (
	oldVersion, newVersion = "1.35.12", "1.36.8"
	planes                 = 3
	// newFlag is one that the API server only reads.
	newFlag = "{name: event-ttl, value: 2h}"
)

func dayTwoSpec(version, flags string) string {
	return fmt.Sprintf(`name: bench
argocd: {enabled: false}
backup: {bucket: backups}
kubernetes:
  version: %s
  endpoint: %s
  clusterConfiguration: {apiServer: {extraArgs: [%s]}}
`, version, lab.Endpoint, flags)
}

// An operator is one way to look after a running cluster. Each function returns when its work is over.
type operator struct {
	name                       string
	launchFlags                []string
	build, changeFlag, upgrade func(*testing.T, *lab.Lab, []*lab.Node) error
}

func nodebootOperator() operator {
	rollOut := func(spec string) func(*testing.T, *lab.Lab, []*lab.Node) error {
		return func(t *testing.T, l *lab.Lab, _ []*lab.Node) error {
			l.Publish(t, spec)
			progress, err := l.Rollouts(t, "bench").Try("status", "--wait")
			t.Log(progress)
			return err
		}
	}
	return operator{
		name: "nodeboot", changeFlag: rollOut(dayTwoSpec(oldVersion, newFlag)), upgrade: rollOut(dayTwoSpec(newVersion, newFlag)),
		build: func(t *testing.T, l *lab.Lab, _ []*lab.Node) error { l.WaitDone(t); return nil },
	}
}

// ansibleOperator gets its cluster from the script, since that part isn't timed.
func ansibleOperator(t *testing.T, p player) operator {
	run := scriptRunner(t, "ENDPOINT="+lab.Endpoint)
	return operator{
		name: "ansible", launchFlags: p.launchFlags,
		build: func(_ *testing.T, _ *lab.Lab, nodes []*lab.Node) error { return run("three", nodes...) },
		changeFlag: func(_ *testing.T, _ *lab.Lab, nodes []*lab.Node) error {
			return p.play(nodes, "flag.yaml", "--extra-vars", "{flag: "+newFlag+"}")
		},
		upgrade: func(_ *testing.T, _ *lab.Lab, nodes []*lab.Node) error {
			return p.play(nodes, "upgrade.yaml", "--extra-vars", "version=v"+newVersion)
		},
	}
}

// raceDayTwo changes a flag of three API servers, and then upgrades them and two workers, under load.
func raceDayTwo(t *testing.T, o operator, r *results) {
	lab.UseKubernetes(t, oldVersion, newVersion)
	l := lab.Up(t, dayTwoSpec(oldVersion, ""))
	l.S3(t, "PUT", "/backups", "")
	var nodes []*lab.Node
	for _, role := range []string{"control-plane", "control-plane", "control-plane", "worker", "worker"} {
		nodes = append(nodes, l.Launch(t, role, o.launchFlags...))
	}
	if err := o.build(t, l, nodes); err != nil {
		t.Fatal(err)
	}
	l.WaitReady(t)
	l.StartProber(t, nodes[planes]).Stop(t) // its pods and their budget give the drains work

	timed := func(measure, failures string, work func(*testing.T, *lab.Lab, []*lab.Node) error) {
		l.WaitPods(t)
		writer, began := l.StartWriter(t), time.Now()
		if err := work(t, l, nodes); err != nil {
			t.Fatal(err)
		}
		r.add(t, o.name, measure, time.Since(began).Seconds())
		r.add(t, o.name, failures, float64(len(writer.Stop(t).Failures)))
	}
	requireFlag := func() {
		for _, plane := range nodes[:planes] {
			plane.Shell(t, `grep -qxz -- --event-ttl=2h "/proc/$(pidof kube-apiserver)/cmdline"`)
		}
	}
	timed(flagChange, flagFailures, o.changeFlag)
	requireFlag()
	timed(upgrade, upgradeFailures, o.upgrade)
	l.WaitKubernetes(t, newVersion)
	requireFlag()
}
