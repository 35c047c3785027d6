package supervisor

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSocketIsReachedOnlyThroughItsOwnDirectoryHoweverLong(t *testing.T) {
	dir := Dir(filepath.Join(t.TempDir(), strings.Repeat("d", 200)))
	if err := os.Mkdir(string(dir), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := withSocket(dir, net.Listen)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	conn, err := withSocket(dir, net.Dial)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
	if _, err := withSocket(Dir(t.TempDir()), net.Dial); err == nil {
		t.Error("another lab's directory leads to this socket")
	}
}
