package main

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/node/join"
)

func TestResetNamesTheBackupThatStaysOnTheDisk(t *testing.T) {
	for _, hasBackup := range []bool{true, false} {
		var out strings.Builder
		if printReset(&out, join.ResetResult{Erased: true}, nil, hasBackup); strings.Contains(out.String(), etcd.LocalBackupPath) != hasBackup {
			t.Errorf("with a backup: %t, it printed:\n%s", hasBackup, &out)
		}
	}
}
