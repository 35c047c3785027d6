package build

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// cacheFormat is part of every key. Raise it after changing how a part is made
// in a way that its inputs do not show.
const cacheFormat = "1"

func sum(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:])
}

func key(inputs ...string) string {
	return sum(fmt.Appendf(nil, "%s %q", cacheFormat, inputs))[:12]
}

// part returns the directory that fill makes from these inputs, and calls fill
// only if nobody has finished it before.
//
// A part is built where it will stay, since a conda environment can't be moved.
// It counts only once a marker stands beside it, which is written after its
// files are on disk; whatever a crash left without a marker is thrown away.
func (b *builder) part(ctx context.Context, name string, inputs []string, fill func(dir string) error) (string, error) {
	dir := b.partDir(name, inputs)
	if finished(dir) {
		return dir, nil
	}
	held, err := b.lock(ctx, dir+".lock", name)
	if err != nil {
		return "", err
	}
	defer func() { _ = held.Close() }()
	if finished(dir) {
		return dir, nil
	}

	b.log.Printf("building %s", name)
	start := time.Now()
	if err := errors.Join(os.RemoveAll(dir+".done"), emptyDir(dir)); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	if err := unix.Syncfs(int(held.Fd())); err != nil {
		return "", fmt.Errorf("sync %s: %w", dir, err)
	}
	if err := os.WriteFile(dir+".done", nil, 0o644); err != nil {
		return "", err
	}
	b.log.Printf("built %s in %s", name, time.Since(start).Round(time.Second))
	return dir, nil
}

func (b *builder) partDir(name string, inputs []string) string {
	return filepath.Join(b.cache, name+"-"+key(inputs...))
}

func finished(dir string) bool {
	return exists(dir+".done") && exists(dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func emptyDir(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	// Some parts become a node's /, which no umask may close to its users.
	return os.Chmod(dir, 0o755)
}

// lock takes a lock that closing the file, or dying, gives up. It polls because
// a blocking flock can't be cancelled.
func (b *builder) lock(ctx context.Context, path, what string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			if first {
				b.log.Printf("waiting for another build of %s", what)
			}
			err = pause(ctx, 200*time.Millisecond)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), f.Close())
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
