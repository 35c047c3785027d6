package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
)

// workspace is where the lab finds things.
type workspace struct {
	checkout string
	cache    string
	// dir is in the cache, because nodes share files with the baked image by hard links.
	dir supervisor.Dir
}

func (w *workspace) open() error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make namespaces and cgroups")
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	w.checkout = filepath.Dir(filepath.Dir(program))
	if _, err := os.Stat(filepath.Join(w.checkout, "test/lab/go.mod")); err != nil {
		return fmt.Errorf("%s must be in a checkout's bin directory, where make build puts it", program)
	}
	if w.cache, err = build.CacheDir(); err != nil {
		return err
	}
	w.dir = supervisor.Dir(filepath.Join(w.cache, "lab"))
	return nil
}

func (w *workspace) agent() string {
	return filepath.Join(w.checkout, "bin", "agent")
}

// session is a connection to the running lab, and its state at that time.
type session struct {
	*workspace
	*supervisor.Client
	state supervisor.State
}

func (w *workspace) connect() (*session, error) {
	client, err := supervisor.Connect(w.dir)
	if err != nil {
		return nil, err
	}
	state, err := client.State()
	return &session{w, client, state}, err
}

// inLab makes the body of a command that needs a running lab.
func (w *workspace) inLab(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := w.connect()
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
}

// interruptible returns a context that Ctrl-C cancels, so that the caller can clean up.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// withNewLab replaces any lab with a new one and calls use. It takes the lab
// down again if use fails or is interrupted.
func (w *workspace) withNewLab(ctx context.Context, config supervisor.Config, use func(*session) error) (err error) {
	replaced, err := supervisor.Stop(w.dir)
	if err != nil {
		return err
	}
	if replaced {
		fmt.Fprintln(os.Stderr, "lab: took down the lab that was running")
	}
	defer func() {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		if err != nil {
			_, stopErr := supervisor.Stop(w.dir)
			err = errors.Join(err, stopErr)
		}
	}()
	config.Dir = w.dir
	if err := supervisor.Start(config); err != nil {
		return err
	}
	s, err := w.connect()
	if err != nil {
		return err
	}
	return use(s)
}
