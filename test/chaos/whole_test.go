//go:build e2e && full

package chaos

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var (
	oneCase = flag.String("case", "", "run only the case of this name")
	resume  = flag.Bool("resume", false, "leave out the cases that bin/chaos.json records as passed")
)

func TestChaos(t *testing.T) {
	record := &results{path: filepath.Join(lab.Checkout(t), "bin", "chaos.json")}
	if *resume {
		record.load(t)
	}
	defer fmt.Println(record)
	if !isUpgrade(*oneCase) {
		runBootstraps(t, record, *oneCase)
	}
	runUpgrades(t, record, *oneCase)
}

func runBootstraps(t *testing.T, record *results, name string) {
	run(t, record, name, []scenario{
		{"founder-kill", "control-plane", founderPoints(), nil},
		{"worker-kill", "worker", workerPoints(), nil},
		{"second-kill", "control-plane", joinerPoints(), nil},
		{"third-power", "control-plane", etcdPoints(), etcdPoints()},
	}, []scenario{
		{"founder-power", "control-plane", founderPoints(), founderPoints()},
		{"worker-power", "worker", workerPoints(), workerPoints()},
		{"second-power", "control-plane", joinerPoints(), joinerPoints()},
		{"third-kill", "control-plane", etcdPoints(), nil},
	})
}
