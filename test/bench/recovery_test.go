//go:build bench

package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// raceRecovery builds a cluster, loses its only control plane, and launches another.
func raceRecovery(t *testing.T, r *results) {
	l := lab.Up(t, spec+"backup: {bucket: backups}\nkubernetes: {endpoint: \""+lab.Endpoint+"\"}\n")
	l.S3(t, "PUT", "/backups", "")
	began := time.Now()
	nodes := []*lab.Node{l.Launch(t, "control-plane")}
	for range workers {
		nodes = append(nodes, l.Launch(t, "worker"))
	}
	watchReady(t, l, nodes...)
	r.add(t, "nodeboot", freshReady, time.Since(began).Seconds())
	nodes[0].WaitGitOps(t)
	nodes[0].Exec(t, "agent", "backup")
	nodes[0].Terminate(t)

	began = time.Now()
	nodes[0] = l.Launch(t, "control-plane")
	// The backup says that the workers are Ready, so each must also have been heard from since.
	heard := map[string]bool{}
	l.Watch(t, func(line string) bool {
		name, stamp, _ := strings.Cut(line, " ")
		if renewed, err := time.Parse(time.RFC3339, stamp); err == nil && renewed.After(began) {
			heard[name] = true
		}
		return len(heard) == len(nodes)
	}, "leases", "--namespace=kube-node-lease", `--output=jsonpath={.metadata.name} {.spec.renewTime}{"\n"}`)
	watchReady(t, l, nodes...)
	r.add(t, "nodeboot", recovery, time.Since(began).Seconds())

	l.WaitKubectl(t, "Hello from Git", "get", "configmap", "greeting", "--namespace=hello", "--output=jsonpath={.data.text}")
	l.WaitKubectl(t, strings.Repeat("x", len(nodes)), "get", "nodes", "--output=jsonpath={range .items[*]}x{end}")
}
