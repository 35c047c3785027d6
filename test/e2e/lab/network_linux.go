package lab

import (
	"context"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Network makes sockets in the lab's network, which tests run outside of. It knows no name but Endpoint's.
type Network struct{ namespace *os.File }

// Network returns the lab's network, for as long as the test runs.
func (l *Lab) Network(t testing.TB) Network {
	t.Helper()
	namespace, err := os.Open(strings.TrimSpace(l.Run(t, "network")))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = namespace.Close() })
	return Network{namespace}
}

// Listen listens on a free port of Gateway.
func (n Network) Listen() (listener net.Listener, err error) {
	err = n.inside(func() error { listener, err = net.Listen("tcp", Gateway+":0"); return err })
	return listener, err
}

// Dial is an http.Transport's DialContext.
func (n Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if address == Endpoint {
		address = Gateway + ":6443"
	}
	err = n.inside(func() error { conn, err = new(net.Dialer).DialContext(ctx, network, address); return err })
	return conn, err
}

func (n Network) inside(call func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		err := unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = call()
		}
		result <- err
	}()
	return <-result
}
