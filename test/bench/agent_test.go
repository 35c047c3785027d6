//go:build bench

package bench

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// timeStatus prints the microseconds of each run, as the node sees them.
const timeStatus = `for run in {1..21}; do
  began=${EPOCHREALTIME/./}; agent status >/dev/null; echo $((${EPOCHREALTIME/./} - began))
done`

// startCold gives a node a copy of the program that is its own and only on the disk, as an instance
// has. Other lab nodes share one that has just been written, which the kernel maps in whole.
const startCold = `until systemctl --quiet is-active basic.target; do sleep 0.1; done
touch /usr/bin/agent
sync /usr/bin/agent
dd if=/usr/bin/agent iflag=nocache count=0
systemctl start nodeboot`

const megabyte = 1e6

// measureAgent measures what the agent costs a worker that has nothing left to do.
func measureAgent(t *testing.T, l *lab.Lab, worker *lab.Node, r *results) {
	r.BinaryMB = numbers(t, worker.Exec(t, "stat", "--format=%s", "/usr/bin/agent"))[0] / megabyte

	cold := l.Launch(t, "worker", "--no-agent")
	cold.Shell(t, startCold)
	l.WaitDone(t, cold)

	before, began := worker.DaemonUsage(t), time.Now()
	time.Sleep(*idle)
	after := worker.DaemonUsage(t)
	if before.PID != after.PID {
		t.Fatal("the daemon restarted while it should have been idle")
	}
	r.IdleRSSMB, r.IdleAnonMB = after.ResidentMB, after.AnonymousMB
	r.IdleCPUPercent = 100 * float64(after.CPU-before.CPU) / float64(time.Since(began))
	r.IdleColdRSSMB = cold.DaemonUsage(t).ResidentMB

	var runs series
	for _, microseconds := range numbers(t, worker.Shell(t, timeStatus)) {
		runs = append(runs, microseconds/1000)
	}
	r.StatusMS = runs.median()
}

func numbers(t *testing.T, text string) (all []float64) {
	t.Helper()
	for field := range strings.FieldsSeq(text) {
		number, err := strconv.ParseFloat(field, 64)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, number)
	}
	return all
}
