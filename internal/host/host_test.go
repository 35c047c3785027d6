package host_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func TestMatchingFileIsNotTouched(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/a", "same")
	before, _ := h.Stat("/etc/a")
	h.Put("/etc/a", "same")
	if after, _ := h.Stat("/etc/a"); !os.SameFile(before, after) {
		t.Error("the file was replaced")
	}
}

func TestInterruptedWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/a", "old")
	err := h.WriteFrom("/etc/a", 0o644, io.MultiReader(strings.NewReader("ne"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if entries, _ := h.ReadDir("/etc"); err == nil || h.Get("/etc/a") != "old" || len(entries) != 1 {
		t.Errorf("got %v, and %v in /etc", err, entries)
	}
}

func TestDiffShowsPublicContentOnly(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/public", "old\n")
	changes, err := host.Diff(h, host.File{Path: "/public", Data: []byte("new\n")}, host.File{Path: "/key", Data: []byte("hunter2"), Mode: 0o600})
	if err != nil || len(changes) != 2 || !strings.Contains(changes[0].Diff, "-old\n+new\n") || strings.Contains(changes[1].Diff, "hunter2") {
		t.Errorf("got %+v, %v", changes, err)
	}
}

func TestDiffHidesAPrivateFileThatBecomesPublic(t *testing.T) {
	h := hosttest.New(t)
	if err := h.Write(host.File{Path: "/key", Data: []byte("hunter2"), Mode: 0o640}); err != nil {
		t.Fatal(err)
	}
	changes, err := host.Diff(h, host.File{Path: "/key", Data: []byte("public")})
	if err != nil || len(changes) != 1 || strings.Contains(changes[0].Diff, "hunter2") {
		t.Errorf("got %+v, %v", changes, err)
	}
}

func TestNameCannotLeaveTheRoot(t *testing.T) {
	if h := hosttest.New(t); h.Path("/../../etc/passwd") != h.Path("/etc/passwd") {
		t.Error("a name climbed out of the root")
	}
}

func TestFailedCommandGivesItsNameAndOutputButNoArgument(t *testing.T) {
	_, err := host.Exec(t.Context(), host.Command{Name: "sh", Args: []string{"-c", "cat >&2; exit 3"}, Stdin: []byte("no such phase")})
	if e, ok := errors.AsType[*host.CommandError](err); !ok || e.ExitCode != 3 || e.Output != "no such phase" || !strings.HasPrefix(e.Error(), "sh: exit status 3") {
		t.Errorf("got %v", err)
	}
}

func TestCancelledCommandSaysWhy(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	why := errors.New("the node is shutting down")
	cancel(why)
	if _, err := host.Exec(ctx, host.Command{Name: "sleep", Args: []string{"600"}}); !errors.Is(err, why) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheEndOfAHugeOutputIsKept(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	script := "head -c 300000000 /dev/zero; head -c 300000000 /dev/zero >&2; echo; echo the end; printf '\\nthe cause' >&2; exit 1"
	out, err := host.Exec(t.Context(), host.Command{Name: "sh", Args: []string{"-c", script}})
	runtime.ReadMemStats(&after)
	if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 20 {
		t.Errorf("600 MB of output took %d MiB", allocated)
	}
	if !strings.HasSuffix(string(out), "the end\n") || err == nil || !strings.HasSuffix(err.Error(), "the cause") {
		t.Errorf("the end of the output is lost: %d bytes, and %.40v", len(out), err)
	}
}

func TestCancelledCommandEndsWithItsChildrenEvenIfTheyIgnoreSIGTERM(t *testing.T) {
	// The child holds a FIFO open, so reading it to its end shows that the child has ended.
	fifo := filepath.Join(t.TempDir(), "alive")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := host.Exec(ctx, host.Command{Name: "sh", Args: []string{"-c", `trap '' TERM; sleep 600 >"$0" & wait`, fifo}})
		ended <- err
	}()
	alive, err := os.Open(fifo)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = alive.Close() }()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := alive.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(alive); err != nil {
		t.Errorf("the child is still running: %v", err)
	}
}

func TestRecordsWritesOnlyTheAgentsOwnFiles(t *testing.T) {
	h := hosttest.New(t)
	for name, allowed := range map[string]bool{host.StateDir + "/a.json": true, "/etc/hosts": false, host.StateDir + "/../etcd/a": false} {
		if err := h.Records().Write(host.File{Path: name}); (err == nil) != allowed || h.Exists(name) != allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSecretsAreRemovedDespiteARecordThatWasCutOff(t *testing.T) {
	h := hosttest.New(t)
	h.Put(host.StateDir+"/secret-files-v1/.0123456789", "")
	if err := errors.Join(h.Write(host.File{Path: "/etc/token", Secret: true}), h.RemoveSecrets()); err != nil || h.Exists("/etc/token") {
		t.Errorf("got %v", err)
	}
}
