package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"
)

// Flush writes the record now. A failure shows in the record's warnings.
func (k *Keeper) Flush() {
	_ = k.writeCopy(Path)
	_ = k.show()
}

// Run writes the record whenever it changes, and once more when ctx ends. It hands each version
// to observe. Neither that nor the copy in memory waits for the disk, which may have stopped answering.
func (k *Keeper) Run(ctx context.Context, observe func(Record)) {
	unsaved := make(chan struct{}, 1)
	var saving sync.WaitGroup
	saving.Go(func() { repeat(ctx, unsaved, func() error { return k.writeCopy(Path) }) })
	repeat(ctx, k.changed, func() error {
		err := k.show()
		signal(unsaved)
		observe(k.Record())
		return err
	})
	saving.Wait()
	k.Flush()
}

// repeat calls write when woken, a while after an error, and when ctx ends.
func repeat(ctx context.Context, woken <-chan struct{}, write func() error) {
	// Steps change in bursts; one write serves a burst.
	const gather, retry = 50 * time.Millisecond, 5 * time.Second
	var again <-chan time.Time
	for ctx.Err() == nil {
		select {
		case <-woken:
		case <-again:
		case <-ctx.Done():
		}
		again = nil
		if err := write(); err != nil {
			again = time.After(retry)
		}
		select {
		case <-time.After(gather):
		case <-ctx.Done():
		}
	}
}

// show writes the copy in memory. One that can't be replaced is removed, since readers would prefer it to the disk's.
func (k *Keeper) show() error {
	if err := k.writeCopy(LivePath); err != nil {
		return errors.Join(err, k.machine.Remove(LivePath))
	}
	return nil
}

// writeCopy writes one of the two copies. If it can't, the other gets a warning.
func (k *Keeper) writeCopy(name string) error {
	r := k.Record()
	k.mu.Lock()
	before := k.unwritten[name]
	k.mu.Unlock()
	r.Warnings = slices.DeleteFunc(r.Warnings, func(warning string) bool { return warning == before })

	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = k.write(name, append(data, '\n'))
	}
	warning := ""
	if err != nil {
		warning = "the checkpoint can't be saved as " + name + ": " + cause(err).Error()
	}
	// A write to the disk follows each one to memory anyway.
	k.update(func(*Record) bool { k.unwritten[name] = warning; return warning != before && name == Path })
	return err
}

// cause drops the name of the temporary file, which differs at each try.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
