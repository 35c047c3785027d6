package join

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/disks"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// asideDir is made in each directory that has something to set aside, since any of them may
// be a volume of its own, and a rename can't cross volumes.
const asideDir = "set-aside"

// These begin the names of set-aside attempts whose keys and data nobody can need: they never became a
// cluster of their own, or a reset is deleting them.
const (
	unstartedAttempt = "unstarted"
	abandonedAttempt = "abandoned-"
)

// restoreAttempt begins the name of what a restore has replaced.
const restoreAttempt = "restore-"

var datedKeyName = regexp.MustCompile(`^kubelet-(?:client|server)-\d.*\.pem$`)

// datedKubeletKeys lists the files in which the kubelet keeps its present and earlier keys.
// [kubelet.ClientCert] and [kubelet.ServingCert] are only links to the newest.
func datedKubeletKeys(v host.View) (names []string) {
	dir := path.Dir(kubelet.ClientCert)
	entries, _ := v.ReadDir(dir) // it is missing until the kubelet has a key
	for _, entry := range entries {
		if datedKeyName.MatchString(entry.Name()) {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// asideParents lists the directories that each have an asideDir. A file goes to the first that holds it.
func asideParents(v host.View) []string {
	if disks.KubeletOnStore(v) {
		return []string{kubeadm.Dir, kubeadm.EtcdDataDir, path.Dir(kubelet.ClientCert), kubeadm.KubeletDir}
	}
	return []string{kubeadm.Dir, kubeadm.EtcdDataDir, kubeadm.KubeletDir}
}

// SetAside lists the directories that hold the files of earlier resets, restores and attempts to join.
func SetAside(v host.View) []string {
	var attempts []string
	for _, parent := range asideParents(v) {
		dir := path.Join(parent, asideDir)
		entries, _ := v.ReadDir(dir) // most machines have none
		for _, entry := range entries {
			attempts = append(attempts, path.Join(dir, entry.Name()))
		}
	}
	return attempts
}

// setAside stops the kubelet and its pods, and moves kubeadm's files and etcd's data into asideDir,
// under a name made of prefix and the time.
func (n *Joiner) setAside(ctx context.Context, m *host.Machine, prefix string) error {
	if err := n.Stop(ctx, m); err != nil {
		return err
	}
	return moveAside(m, attemptName(prefix), append(kubeadmFiles(m), datedKubeletKeys(m)...))
}

func attemptName(prefix string) string {
	return prefix + time.Now().UTC().Format("20060102-150405.000")
}

// clearUnstarted sets aside the files of an earlier attempt that never started a pod. It then writes
// the join state, which shows that the files kubeadm writes next are the agent's. Only the latest such
// attempt is kept: its files were never used, and a kubeadm that keeps failing must not fill the disk.
func (n *Joiner) clearUnstarted(m *host.Machine) error {
	if m.Exists(kubeadm.EtcdMemberDir) {
		return fault.Fail("%s holds data that this attempt did not make", kubeadm.EtcdDataDir).
			Hint("finish the agent restore that was cut off; or, if the data is not needed: agent reset --force")
	}
	if err := moveAside(m, unstartedAttempt, kubeadmFiles(m)); err != nil {
		return err
	}
	return n.newState(state.Preparing).Write(m)
}

func moveAside(m *host.Machine, attempt string, names []string) error {
	for _, name := range names {
		for _, dir := range asideParents(m) {
			rest, within := strings.CutPrefix(name, dir+"/")
			if !within {
				continue
			}
			if err := m.MkdirAll(path.Join(dir, asideDir), 0o700); err != nil {
				return err
			}
			if err := m.Rename(name, path.Join(dir, asideDir, attempt, rest)); err != nil {
				return fmt.Errorf("set %s aside: %w", name, err)
			}
			break
		}
	}
	return disks.SaveKubeletFiles(m)
}
