package host

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"
	"syscall"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// Lock excludes other processes, and is shared by the goroutines of this one. The kernel lets go
// of it when the process dies.
type Lock struct {
	machine *Machine
	name    string

	mu      sync.Mutex
	holders int
	file    *os.File
}

// ChangeLock returns the lock that any agent holds while it changes the machine.
func (m *Machine) ChangeLock() *Lock { return &Lock{machine: m, name: "change.lock"} }

// DaemonLock returns the lock that `agent run` holds for as long as it runs.
func (m *Machine) DaemonLock() *Lock { return &Lock{machine: m, name: "daemon.lock"} }

// Acquire takes the lock, or returns a waiting fault at once if another process has it.
func (l *Lock) Acquire() (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == 0 {
		if l.file, err = l.open(); err != nil {
			return nil, err
		}
	}
	l.holders++
	return sync.OnceFunc(l.release), nil
}

func (l *Lock) open() (*os.File, error) {
	if err := l.machine.MkdirAll(RunDir, 0o755); err != nil {
		return nil, err
	}
	name := path.Join(RunDir, l.name)
	// Whoever can read a file can lock it, so it is root's alone.
	file, err := os.OpenFile(l.machine.Path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fault.Wait("another agent holds %s", name).Hint("see what it is doing: agent status")
	}
	return nil, fmt.Errorf("lock %s: %w", name, err)
}

func (l *Lock) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders--; l.holders == 0 {
		_ = l.file.Close()
	}
}
