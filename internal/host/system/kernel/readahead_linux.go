package kernel

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// ReadAhead has the kernel start reading a file into its cache. A new EBS volume fetches each
// block from its snapshot on first use, and a program that starts cold does that one page fault
// at a time. This is only advice, so it reports nothing.
func ReadAhead(ctx context.Context, path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return
	}
	// The kernel cuts one request down to the device's read-ahead window, 128 KiB by default.
	const window = 128 << 10
	for offset := int64(0); offset < info.Size() && ctx.Err() == nil; offset += window {
		_ = unix.Fadvise(int(file.Fd()), offset, window, unix.FADV_WILLNEED)
	}
}
