package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// The staging directory is inside etcd's, because that may be a volume of its own, and a rename
	// can't cross volumes.
	stage         = kubeadm.EtcdDataDir + "/restoring"
	stagedCopy    = stage + "/snapshot.db"
	stagedDataDir = stage + "/data"
)

// checkStaged refuses data that is empty, or was made under another CA.
func checkStaged(ctx context.Context, m *host.Machine, identity etcd.Identity) error {
	db, err := etcd.OpenDatabaseAt(m.Path(stagedCopy))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = identity.Match(ctx, db)
	return err
}

func clearStage(m *host.Machine) error { return os.RemoveAll(m.Path(stage)) }

// createStage returns the file that the snapshot goes in.
func createStage(m *host.Machine) (*os.File, error) {
	if err := errors.Join(clearStage(m), m.MkdirAll(kubeadm.EtcdDataDir, 0o700), m.MkdirAll(stage, 0o700)); err != nil {
		return nil, err
	}
	return os.OpenFile(m.Path(stagedCopy), os.O_CREATE|os.O_WRONLY, 0o600)
}

// unpack turns the staged snapshot into the data of a cluster whose only member is this node.
// etcdutl comes from etcd's own image, so that it is of the version that will read the data.
func (r *Restore) unpack(ctx context.Context) error {
	r.Say("preparing etcd's data")
	if err := etcd.ClearAlarms(r.Machine.Path(stagedCopy)); err != nil {
		return err
	}
	// A backup from the middle of an upgrade may be of the next etcd, and still of this Kubernetes.
	if err := etcd.FitTo(r.Machine.Path(stagedCopy), kubeadm.ImageTag(r.EtcdImage)); err != nil {
		return err
	}
	bump, err := revisionBump(r.Machine)
	if err != nil {
		return err
	}
	err = r.restoreWith(ctx, "etcdutl", bump)
	// Kubernetes' images of etcd 3.5 lack etcdutl. That version's etcdctl takes the same command.
	if err != nil && strings.Contains(err.Error(), "executable file not found") {
		err = r.restoreWith(ctx, "etcdctl", bump)
	}
	if err != nil {
		return err
	}
	if !r.Machine.Exists(stagedDataDir + "/member/snap/db") {
		return errors.New("the restore command succeeded, but wrote no database")
	}
	return fs.WalkDir(os.DirFS(r.Machine.Path(stagedDataDir)), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return r.Machine.Sync(filepath.Join(stagedDataDir, name))
	})
}

// revisionBump returns how far ahead of the staged snapshot the restored etcd starts. Clients have seen
// later revisions. Starting beyond them, with all before marked as compacted, makes every watch fail,
// so that clients refill their caches. It starts at the time in microseconds, since a fixed distance
// would put the restore of an earlier backup behind that of a later one.
func revisionBump(m *host.Machine) (int64, error) {
	const least = 1_000_000_000
	db, err := etcd.OpenDatabaseAt(m.Path(stagedCopy))
	if err != nil {
		return 0, err
	}
	defer db.Close()
	revision, err := db.Revision()
	return max(time.Now().UnixMicro()-revision, least), err
}

func (r *Restore) restoreWith(ctx context.Context, program string, bump int64) error {
	peer, nonce := etcd.PeerURL(r.Self.Address), rand.Text()
	args := []string{
		"--namespace", "k8s.io", "run", "--rm",
		"--mount", "type=bind,src=" + stage + ",dst=" + stage + ",options=rbind:rw",
		r.EtcdImage, "nodeboot-restore-" + nonce,
		program, "snapshot", "restore", stagedCopy, "--data-dir", stagedDataDir,
		"--name", r.Self.Name, "--initial-cluster", r.Self.Name + "=" + peer, "--initial-advertise-peer-urls", peer,
		// A new etcd cluster ID, so that no old member can ever talk to this one.
		"--initial-cluster-token", nonce,
		"--bump-revision", strconv.FormatInt(bump, 10), "--mark-compacted",
		// A backup's hash was checked before its alarms were cleared, and a member's own database has none.
		"--skip-hash-check",
	}
	if _, err := r.Machine.Run(ctx, "ctr", args...); err != nil {
		return fmt.Errorf("%s could not restore the snapshot: %w", program, err)
	}
	return nil
}
