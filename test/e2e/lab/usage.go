package lab

import (
	"fmt"
	"testing"
	"time"
)

// Usage is what a node's daemon has taken so far.
type Usage struct {
	PID int
	// AnonymousMB is the part of ResidentMB that no file backs, and PeakMB the most that ResidentMB has been.
	ResidentMB, AnonymousMB, PeakMB float64
	// CPU includes that of its children.
	CPU time.Duration
}

const printUsage = `pid=$(systemctl show --value --property=MainPID nodeboot)
read -ra stat </proc/$pid/stat
echo $pid $(awk '/^(VmHWM|VmRSS|RssAnon):/ {print $2 * 1024 / 1e6}' /proc/$pid/status) $(((stat[13] + stat[14] + stat[15] + stat[16]) * 1000000000 / $(getconf CLK_TCK)))`

// DaemonUsage asks the node's kernel.
func (n *Node) DaemonUsage(t testing.TB) (u Usage) {
	t.Helper()
	if _, err := fmt.Sscan(n.Shell(t, printUsage), &u.PID, &u.PeakMB, &u.ResidentMB, &u.AnonymousMB, &u.CPU); err != nil {
		t.Fatal(err)
	}
	return u
}
