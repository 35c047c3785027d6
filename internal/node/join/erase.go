package join

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/disks"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// erase deletes this machine's keys, credentials and etcd data, for a cluster that is known to go on
// without it. Of what was set aside earlier, it spares only what may be the last copy.
func erase(m *host.Machine) error {
	// etcd would start a cluster of its own on what a cut-off deletion leaves, so its data goes by one rename.
	if err := moveAside(m, attemptName(abandonedAttempt), present(m, []string{kubeadm.EtcdMemberDir})); err != nil {
		return err
	}
	caHash, _ := pki.CAHash(m) // without it, no attempt can be shown to be this cluster's
	// An attempt is judged by its CA, which is in the first directory, so that directory goes last.
	doomed := slices.DeleteFunc(SetAside(m), func(dir string) bool { return mayBeLastCopy(m, dir, caHash) })
	slices.Reverse(doomed)
	// If the reset is cut off, the next try needs the CA's certificate and admin.conf to see that the
	// cluster is alive, so those two go last.
	last := []string{kubeadm.AdminConf, pki.CACert}
	own := slices.DeleteFunc(kubeadmFiles(m), func(name string) bool { return slices.Contains(last, name) })
	slices.Reverse(own)
	for _, name := range slices.Concat(doomed, own, datedKubeletKeys(m), last) {
		if err := errors.Join(os.RemoveAll(m.Path(name)), m.Sync(path.Dir(name))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return disks.SaveKubeletFiles(m)
}

// mayBeLastCopy reports whether a set-aside directory must outlast a reset from the cluster with this CA.
func mayBeLastCopy(v host.View, dir, caHash string) bool {
	attempt := path.Base(dir)
	if attempt == unstartedAttempt || strings.HasPrefix(attempt, abandonedAttempt) {
		return false
	}
	// After a forced reset, the cluster may have come back from a backup that is older than this data.
	if strings.HasPrefix(dir, kubeadm.EtcdDataDir+"/") && !strings.HasPrefix(attempt, restoreAttempt) {
		return true
	}
	return holdsOtherCluster(v, attempt, caHash)
}

// holdsOtherCluster reports whether an attempt has a CA's key or etcd's data, and can't be shown to
// belong to the cluster with this CA.
func holdsOtherCluster(v host.View, attempt, caHash string) bool {
	files := asideFiles{v, attempt}
	if !v.Exists(files.path(pki.Dir+"/ca.key")) && !v.Exists(path.Join(kubeadm.EtcdDataDir, asideDir, attempt)) {
		return false
	}
	theirs, err := pki.CAHash(files)
	return err != nil || theirs != caHash
}

// asideFiles reads the files that an attempt had under /etc/kubernetes, by the names that they had.
type asideFiles struct {
	view    host.View
	attempt string
}

func (a asideFiles) path(name string) string {
	return path.Join(kubeadm.Dir, asideDir, a.attempt, strings.TrimPrefix(name, kubeadm.Dir))
}

func (a asideFiles) ReadFile(name string) ([]byte, error) { return a.view.ReadFile(a.path(name)) }
