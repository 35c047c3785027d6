package etcd

import (
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/nodeboot/nodeboot/internal/fault"
)

func TestNewerDataIsFittedOnlyIfItsLayoutIsKnown(t *testing.T) {
	for written, known := range map[string]bool{"3.7.0": true, "3.8.0": false} {
		name := filepath.Join(t.TempDir(), "db")
		err := editCopy(name, func(tx *bbolt.Tx) error {
			for bucket, key := range map[string]string{clusterBucket: clusterVersionKey, metaBucket: storageVersionKey} {
				made, err := tx.CreateBucket([]byte(bucket))
				if err == nil {
					err = made.Put([]byte(key), []byte(written))
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if err := FitTo(name, "3.6.5-0"); (err == nil) != known || !known && !strings.Contains(fault.Remedy(err), "imageTag") {
			t.Errorf("data of %s: %v", written, err)
		}
		err = editCopy(name, func(tx *bbolt.Tx) error {
			if left := tx.Bucket([]byte(clusterBucket)).Stats().KeyN + tx.Bucket([]byte(metaBucket)).Stats().KeyN; (left == 0) != known {
				t.Errorf("data of %s still records %d versions", written, left)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
