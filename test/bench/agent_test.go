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

// usage prints the daemon's PID, its resident KiB, and the milliseconds of CPU that it and its children have had.
const usage = `pid=$(systemctl show --value --property=MainPID nodeboot)
read -ra stat </proc/$pid/stat
echo $pid $(ps -o rss= $pid) $(((stat[13] + stat[14] + stat[15] + stat[16]) * 1000 / $(getconf CLK_TCK)))`

const megabyte = 1e6

// measureAgent measures what the agent costs a worker that has nothing left to do.
func measureAgent(t *testing.T, worker *lab.Node, r *results) {
	var runs series
	for _, microseconds := range numbers(t, worker.Shell(t, timeStatus)) {
		runs = append(runs, microseconds/1000)
	}
	r.StatusMS = runs.median()
	r.BinaryMB = numbers(t, worker.Exec(t, "stat", "--format=%s", "/usr/bin/agent"))[0] / megabyte

	before, began := numbers(t, worker.Shell(t, usage)), time.Now()
	time.Sleep(*idle)
	after := numbers(t, worker.Shell(t, usage))
	if before[0] != after[0] {
		t.Fatal("the daemon restarted while it should have been idle")
	}
	r.IdleRSSMB = after[1] * 1024 / megabyte
	r.IdleCPUPercent = 100 * (after[2] - before[2]) / float64(time.Since(began).Milliseconds())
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
