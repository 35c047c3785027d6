//go:build vm

package vm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// milestone is something that a node reaches on its way.
type milestone struct {
	name, condition string
	// span is about how long the way on from here takes, as a multiple of the guest's boot.
	span float64
}

func exists(path string) string { return "[[ -e " + path + " ]]" }

var (
	machineMilestones = []milestone{
		{"start", "true", 0.3},
		{"spec", exists("/var/lib/nodeboot/node.json"), 0.5},
		{"kubelet-unit", exists("/etc/systemd/system/kubelet.service.d/20-nodeboot.conf"), 1},
	}
	pkiMilestones = []milestone{
		{"ca-key", exists("/etc/kubernetes/pki/ca.key"), 0.2},
		{"kubeconfig", exists("/etc/kubernetes/admin.conf"), 0.3},
	}
	joinedMilestones = []milestone{
		{"joined", inStage("joined"), 2},
		{"pod-network", inStage("joined") + " && compgen -G '/etc/cni/net.d/*.conflist' >/dev/null", 1},
		{"ready", isReady, 0},
	}

	founderMilestones = slices.Concat(machineMilestones, pkiMilestones, []milestone{
		{"founding", inStage("founding"), 2},
		{"etcd-started", exists("/var/lib/etcd/member"), 2},
		{"published", inStage("seeding"), 1},
	}, joinedMilestones)
	joinerMilestones = slices.Concat(machineMilestones, pkiMilestones, []milestone{
		{"queuing", inStage("queuing"), 0.1},
		{"learner-added", inStage("admitted"), 0.3},
		{"learning", inStage("learning"), 2},
		{"promoted", inStage("voting"), 2},
	}, joinedMilestones)
	workerMilestones = slices.Concat(machineMilestones, []milestone{
		{"preparing", inStage("preparing"), 0.1},
		{"certificate", exists("/var/lib/kubelet/pki/kubelet-client-current.pem"), 0.3},
		{"kubelet-configured", inStage("preparing") + " && " + exists("/var/lib/kubelet/config.yaml"), 0.7},
	}, joinedMilestones)
)

// follow takes the guest to the last milestone, with cuts at seeded moments on the way. After a cut the
// node must reach a milestone that it never has, by itself, before the next. Each time, reached is told.
func (k *cutter) follow(t *testing.T, way []milestone, failed string, reached func(i int)) {
	t.Helper()
	g, at := k.guest, 0
	conditions := func(from int) (all []string) {
		for _, m := range way[from:] {
			all = append(all, m.condition)
		}
		return append(all, failed)
	}
	// look returns false if the node has reached no milestone from that one on within the limit.
	look := func(from int, limit time.Duration) bool {
		out, err := g.tryWithin(limit, g.watch(conditions(from)...))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
		i, notNumber := strconv.Atoi(out)
		if err = cmp.Or(err, notNumber); err != nil {
			t.Fatalf("wait for the node to get past %s: %v", way[at].name, err)
		}
		if from+i == len(way) {
			t.Fatalf("the node has given up after %s", way[at].name)
		}
		at = max(at, from+i)
		return true
	}
	advance := func(limit time.Duration) bool {
		if !look(at+1, limit) {
			return false
		}
		t.Logf("%s reached %s", time.Now().Format(time.TimeOnly), way[at].name)
		reached(at)
		return true
	}

	// All is drawn first, so that a seed gives the same moments however the node's timing varies.
	// Some milestones get no cut, so that unsynced writes can pile up.
	skipped, delays := make([]bool, len(way)), make([]time.Duration, len(way))
	for i, m := range way {
		skipped[i], delays[i] = k.IntN(5) == 0, k.within(time.Duration(m.span*float64(g.bootTime)))
	}
	for last := len(way) - 1; at < last; {
		if from, moment := at, time.Now().Add(delays[at]); k.wanted() && !skipped[at] {
			for at < last && advance(time.Until(moment)) {
			}
			if at == last {
				return
			}
			k.cut(t, fmt.Sprintf("%.1f s after %s, before %s", delays[from].Seconds(), way[from].name, way[at+1].name))
			// What the disk shows already is no progress.
			if look(0, patience); at == last {
				reached(at)
				return
			}
		}
		if !advance(convergeLimit) {
			t.Fatalf("the node has got no further than %s in %s", way[at].name, convergeLimit)
		}
	}
}

func bootstrap(way []milestone) func(*cluster, *testing.T, *cutter) {
	index := func(name string) int {
		return slices.IndexFunc(way, func(m milestone) bool { return m.name == name })
	}
	return func(c *cluster, t *testing.T, k *cutter) {
		founds := c.identity == ""
		if !founds {
			c.startWriter(t)
		}
		c.guest.provision(t)
		c.guest.shell(t, "sync") // on EC2, the agent is a part of the image
		k.follow(t, way, "false", func(i int) {
			if founds && i >= index("published") && c.identity == "" {
				c.guest.shareKubeconfig(t, c.Lab, c.node)
				c.noteIdentity()
			}
			if i >= index("joined") {
				c.startWriter(t)
			}
		})
	}
}

// rollOut restarts containerd, the kubelet and any API server. A cluster's first also replaces runc, and drains.
func (c *cluster) rollOut(t *testing.T, k *cutter) {
	rollouts := c.Rollouts(t, "vm")
	c.startWriter(t)
	c.spec.generation++
	c.Publish(t, c.spec.String())

	number := strconv.Itoa(c.spec.number())
	inTurn := func(stages string) string { return `has /var/lib/nodeboot/turn.json '"stage": "@(` + stages + `)"'` }
	written := "has /etc/generation " + number
	// A turn gives up after five starts of the agent, so fewer milestones than that lie within its changes.
	way := []milestone{
		{"published", "true", 1},
		{"turn", inTurn("fetching|draining"), 0.5},
		{"applying", inTurn("applying"), 0.1},
		{"file", written, 0.2},
		{"containerd-configured", "has /etc/containerd/config.toml 16" + number, 1},
	}
	if c.victim.profile == "control-plane" {
		way = append(way, milestone{"api-server-configured", "has /etc/kubernetes/manifests/kube-apiserver.yaml event-ttl=" + number, 3})
	}
	way = append(way, milestone{"done", written + " && " + inTurn("done") + " && " + isReady, 0})
	k.follow(t, way, inTurn("going-back|recovering|failed"), func(int) {})

	rollouts.Done(t)
	c.WaitKubectl(t, number, "get", "node", c.node.PrivateDNS, "--output=jsonpath={.status.capacity.pods}{.spec.unschedulable}")
	c.guest.shell(t, `[[ $(runc --version) == *`+lab.OtherRunc+`* ]]`)
	if c.victim.profile == "control-plane" {
		c.guest.shell(t, `grep -qxz -- --event-ttl=`+number+`m "/proc/$(pidof kube-apiserver)/cmdline"`)
	}
}
