package daemon

import (
	"context"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
)

// notify does nothing outside systemd. A message that is lost shows as systemd's own timeout.
func notify(state string) { _, _ = sd.SdNotify(false, state) }

// feedWatchdog tells systemd that the daemon is up, and then that it still is. It doesn't wait for
// the node to be ready: that can take any time, and boot must not wait for it.
func (d *Daemon) feedWatchdog(ctx context.Context) {
	notify(sd.SdNotifyReady)
	defer notify(sd.SdNotifyStopping)
	var tick <-chan time.Time
	if limit, err := sd.SdWatchdogEnabled(false); err == nil && limit > 0 {
		tick = time.Tick(limit / 3)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			d.Keeper.Record() // every step goes through its lock, so a deadlock there starves the watchdog
			notify(sd.SdNotifyWatchdog)
		}
	}
}

// notifyStatus sets the line that `systemctl status` shows.
func notifyStatus(r checkpoint.Record) {
	line := "ready"
	for _, s := range r.Steps {
		if !s.Advisory && !s.State.Settled() {
			line = s.Name + ": " + string(s.State)
			break
		}
	}
	notify("STATUS=" + line)
}
