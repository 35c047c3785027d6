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
	"github.com/nodeboot/nodeboot/test/lab/internal/checkout"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
)

// workspace is the checkout that this program was built in, and the directory of its lab.
type workspace struct {
	checkout checkout.Checkout
	dir      supervisor.Dir
}

func (w *workspace) open() error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make namespaces and cgroups")
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	w.checkout.Root = filepath.Dir(filepath.Dir(program))
	if _, err := os.Stat(filepath.Join(w.checkout.Root, "test/lab/go.mod")); err != nil {
		return fmt.Errorf("%s must be in a checkout's bin directory, where make build puts it", program)
	}
	if w.checkout.Cache, err = build.CacheDir(); err != nil {
		return err
	}
	w.dir = supervisor.Dir(w.checkout.LabDir())
	return nil
}

func (w *workspace) agent() string {
	return filepath.Join(w.checkout.Root, "bin", "agent")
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

// withNewLab replaces this checkout's lab with a new one and calls use. It takes the
// lab down again if use fails or is interrupted.
func (w *workspace) withNewLab(ctx context.Context, config supervisor.Config, use func(*session) error) (err error) {
	if err := w.checkout.Register(); err != nil {
		return err
	}
	w.cleanUpDeletedCheckouts()
	replaced, err := supervisor.Stop(w.dir)
	if err != nil {
		return err
	}
	if replaced {
		fmt.Fprintln(os.Stderr, "lab: took down the lab that this checkout was running")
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
	config.Checkout, config.Dir = w.checkout, w.dir
	if err := supervisor.Start(config); err != nil {
		return err
	}
	s, err := w.connect()
	if err != nil {
		return err
	}
	return use(s)
}

// cleanUpDeletedCheckouts removes the labs and images that deleted checkouts have
// left. A failure is only reported, since it doesn't affect this checkout's lab.
func (w *workspace) cleanUpDeletedCheckouts() {
	for _, other := range checkout.Registered(w.checkout.Cache) {
		if !other.Deleted() {
			continue
		}
		fmt.Fprintf(os.Stderr, "lab: cleaning up after the deleted checkout %q\n", other.Root)
		_, err := supervisor.Stop(supervisor.Dir(other.LabDir()))
		if err == nil {
			err = other.Forget()
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
		}
	}
}
