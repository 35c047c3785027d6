//go:build vm

package vm

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const cutsInASeriesOfBackups = 4

// backingUp defines a condition in bash. From the snapshot until the upload has been read back, the
// daemon has a file open that has no name.
const backingUp = `backing_up() {
  local pid fd
  if read -r pid </sys/fs/cgroup/system.slice/nodeboot.service/cgroup.procs; then
    for fd in /proc/"$pid"/fd/*; do
      if [[ -f $fd && -s $fd && $(readlink "$fd") == /var/lib/nodeboot/backup*deleted* ]]; then return; fi
    done
  fi
  false
} 2>/dev/null
`

// backUp cuts the steward's backups. After each cut, the steward must finish one by itself.
func (c *cluster) backUp(t *testing.T, k *cutter) {
	g, rollouts := c.guest, c.Rollouts(t, "vm")
	every := func(interval string) {
		c.spec.backupInterval = interval
		c.Publish(t, c.spec.String())
		rollouts.Done(t)
	}
	c.startWriter(t)
	every("30s")

	// lasts waits for a backup to begin, and returns how long it took, or false if that is over the limit.
	lasts := func(limit time.Duration) (time.Duration, bool) {
		if _, err := g.tryWithin(convergeLimit, backingUp+g.watch("backing_up")); err != nil {
			t.Fatalf("wait for a backup to begin: %v", err)
		}
		began := time.Now()
		_, err := g.tryWithin(limit, backingUp+g.watch("! backing_up"))
		if err != nil && (limit == convergeLimit || !errors.Is(err, os.ErrDeadlineExceeded)) {
			t.Fatalf("wait for a backup to end: %v", err)
		}
		return time.Since(began), err == nil
	}
	// finish waits for a backup that is later than all so far.
	finish := func() (took time.Duration) {
		newest := c.requireWholeBackups(t)
		lab.Within(t, convergeLimit, "another backup", func() error {
			if took, _ = lasts(convergeLimit); c.requireWholeBackups(t) == newest {
				return fmt.Errorf("the newest is still %s", newest)
			}
			return nil
		})
		return took
	}

	for span := finish(); k.wanted() && len(k.cuts) < cutsInASeriesOfBackups; {
		delay := k.within(span)
		if took, ended := lasts(delay); ended {
			span = took
			continue
		}
		k.cut(t, fmt.Sprintf("%.1f s into a backup of about %.1f s", delay.Seconds(), span.Seconds()))
		finish()
	}
	every("1h")
}

// requireWholeBackups checks every backup in the bucket, and returns the key of the newest.
func (c *cluster) requireWholeBackups(t *testing.T) (newest string) {
	t.Helper()
	var archives map[string]string
	// The steward may prune one meanwhile.
	lab.Within(t, patience, "the backups", func() (err error) {
		var listing struct {
			Keys []string `xml:"Contents>Key"`
		}
		if err := xml.Unmarshal([]byte(c.S3(t, "GET", "/backups?list-type=2", "")), &listing); err != nil || len(listing.Keys) == 0 {
			return errors.Join(errors.New("none is listed"), err)
		}
		archives = map[string]string{}
		for _, key := range listing.Keys {
			if archives[key], err = c.Try("s3", "GET", "/backups/"+key); err != nil {
				return err
			}
		}
		return nil
	})
	for key, archive := range archives {
		if err := checkBackup(archive, c.identity); err != nil {
			t.Fatalf("the backup %s: %v", key, err)
		}
		newest = max(newest, key)
	}
	return newest
}

// checkBackup reads an archive by its documented form, without the agent's code.
func checkBackup(archive, identity string) error {
	entries, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	content := map[string][]byte{}
	for name := range strings.FieldsSeq(`manifest.json etcd.db pki/ca.crt pki/ca.key pki/sa.key pki/sa.pub
		pki/front-proxy-ca.crt pki/front-proxy-ca.key pki/etcd/ca.crt pki/etcd/ca.key`) {
		if content[name], err = fs.ReadFile(entries, name); err != nil || len(content[name]) <= sha256.Size {
			return errors.Join(fmt.Errorf("%s has %d bytes", name, len(content[name])), err)
		}
	}
	var manifest struct{ UID string }
	if err := json.Unmarshal(content["manifest.json"], &manifest); err != nil || manifest.UID != identity {
		return errors.Join(fmt.Errorf("it is of the cluster %q, not %q", manifest.UID, identity), err)
	}
	db := content["etcd.db"]
	if sum := sha256.Sum256(db[:len(db)-sha256.Size]); !bytes.HasSuffix(db, sum[:]) {
		return errors.New("the snapshot doesn't match its hash")
	}
	return nil
}
