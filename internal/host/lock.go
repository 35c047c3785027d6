package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// The locks are files under RunDir. The kernel releases a lock when its process dies.
const (
	machineLock = "change.lock"
	daemonLock  = "daemon.lock"
)

// LockStep takes the locks for one step's changes to the machine. Different steps may hold theirs at
// once, in one process or in several, so `agent apply` and the daemon delay each other only within
// a step. If it has to wait, it first calls waiting.
func (m *Machine) LockStep(ctx context.Context, step string, waiting func()) (release func(), err error) {
	waiting = sync.OnceFunc(waiting)
	releaseStep, err := m.lock(ctx, "steps/"+step+".lock", syscall.LOCK_EX, waiting)
	if err != nil {
		return nil, err
	}
	releaseMachine, err := m.lock(ctx, machineLock, syscall.LOCK_SH, waiting)
	if err != nil {
		releaseStep()
		return nil, err
	}
	return func() { releaseMachine(); releaseStep() }, nil
}

// LockMachine keeps every step from changing the machine, for a reset or a restore. It waits for
// those that are doing so, and calls waiting first if there are any.
func (m *Machine) LockMachine(ctx context.Context, waiting func()) (release func(), err error) {
	return m.lock(ctx, machineLock, syscall.LOCK_EX, sync.OnceFunc(waiting))
}

// LockDaemon takes the lock that `agent run` holds for as long as it runs. It doesn't wait.
func (m *Machine) LockDaemon() (release func(), err error) {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	return m.lock(ctx, daemonLock, syscall.LOCK_EX, giveUp)
}

func (m *Machine) lock(ctx context.Context, name string, how int, waiting func()) (release func(), err error) {
	name = path.Join(RunDir, name)
	if err := m.MkdirAll(path.Dir(name), 0o755); err != nil {
		return nil, err
	}
	// Anybody who can read a file can lock it, so only root may read this one.
	file, err := os.OpenFile(m.Path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = file.Close() }
	for {
		switch err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); {
		case err == nil:
			return release, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			release()
			return nil, fmt.Errorf("lock %s: %w", name, err)
		}
		waiting()
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			release()
			return nil, fault.Wait("another agent process holds %s", name).Hint("see what it is doing: agent status")
		}
	}
}
