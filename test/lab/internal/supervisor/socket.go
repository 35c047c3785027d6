package supervisor

import (
	"fmt"
	"os"
)

// withSocket calls use, which dials or listens, with the lab's control socket. It
// names the directory by a file descriptor, since a socket's path may have only 107 bytes.
func withSocket[T any](dir Dir, use func(network, address string) (T, error)) (result T, err error) {
	opened, err := os.Open(string(dir))
	if err != nil {
		return result, err
	}
	defer func() { _ = opened.Close() }()
	return use("unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", opened.Fd()))
}
