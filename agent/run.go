package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/launch"
	"github.com/nodeboot/nodeboot/internal/node/turn"
	"github.com/nodeboot/nodeboot/internal/report/diagnose"
	"github.com/nodeboot/nodeboot/internal/report/status"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
)

func runCommand() *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Make this instance a node and keep it one; the unit runs this",
		Long: `Run makes this instance a node of its cluster, and keeps it one.
SIGHUP (systemctl reload nodeboot) has it read the spec and check every step now.`,
		Example: "  sudo agent run --once",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			m, err := localMachine()
			if err != nil {
				return err
			}
			release, err := m.LockDaemon()
			if err != nil {
				return fault.Fail("can't start: %w", err).Hint("to have the running agent check everything now: systemctl reload nodeboot")
			}
			defer release()

			log := daemon.NewLogger(c.ErrOrStderr())
			keeper := checkpoint.NewKeeper(m, agentVersion())
			announcer := status.NewAnnouncer(m, log)
			defer announcer.Close()
			d := &daemon.Daemon{Machine: m, Keeper: keeper, Log: log, Once: once, Explain: diagnose.Explain}
			metadata := imds.New("")
			poller := &daemon.Poller{
				Connect: func(ctx context.Context) (*identity.Resolver, error) {
					return identity.NewResolver(ctx, m, metadata, validate.Open)
				},
				Records: m.Records(), Record: keeper.Record,
			}
			rollouts := newRollouts(d, poller, metadata)
			launches, offerLaunch := newLaunchKeeper(d, poller, metadata)
			poller.Offer = func(r *identity.Resolver, answer identity.Answer) {
				rollouts.assign(r, answer)
				offerLaunch(r, answer) // second, so that the keeper sees a node only with all of its steps
			}
			d.Observe = func(r checkpoint.Record) {
				rollouts.turns.Wake()
				if announcer.Observe(r); r.Ready() {
					economise(spec.Role(r.Role))
				}
			}
			defer onHangup(func() { poller.Reread(); rollouts.turns.Wake() })()
			err = d.Run(c.Context(), daemonSteps(poller, launches, rollouts.turns))
			if err := poller.ReportStop(c.Context(), m.Units); err != nil {
				log.Warn("can't say in the status tag that the agent has stopped", "error", err)
			}
			if errors.Is(err, daemon.ErrInterrupted) {
				return exitNotYet
			}
			return err
		},
	}
	command.Flags().BoolVar(&once, "once", false, "exit when the node is ready, or a step has failed")
	return command
}

// daemonSteps returns the steps that run before there is a spec. The launch hook's comes early, so
// that its failure leads the status tag.
func daemonSteps(poller *daemon.Poller, launches *launch.Keeper, turns *turn.Runner) []engine.Step {
	return append(slices.Insert(poller.Steps(), 1, launches.Step("identity")), turns.Step("identity"))
}

var economised sync.Once

// economise trades speed, which a ready node's daemon doesn't need, for memory and CPU that its
// pods can use. With several processors, each small check would wake threads that have no work.
func economise(role spec.Role) {
	economised.Do(func() {
		runtime.GOMAXPROCS(1)
		if role == spec.Worker { // a steward may hold thousands of Nodes, which each collection goes through
			debug.SetGCPercent(25)
		}
		debug.FreeOSMemory()
	})
}

func onHangup(do func()) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			do()
		}
	}()
	return func() { signal.Stop(hangups); close(hangups) }
}
