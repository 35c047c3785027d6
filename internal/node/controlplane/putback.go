package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// ownFile is a file that this package may change.
type ownFile struct {
	path string
	mode fs.FileMode
	// reader is the static pod that reads it, if one does.
	reader kubeadm.Component
}

func ownFiles() []ownFile {
	files := []ownFile{
		{kubeadm.AdminConf, 0o600, ""}, {kubeadm.SuperAdminConf, 0o600, ""}, {kubeadm.KubeletConf, 0o600, ""},
		{apiServerCert, 0o644, kubeadm.APIServer}, {etcdServerCert, 0o644, kubeadm.Etcd}, {etcdPeerCert, 0o644, kubeadm.Etcd},
	}
	for _, c := range components() {
		files = append(files, ownFile{c.Manifest(), 0o600, c})
	}
	return files
}

// Files lists all that a [Keeper] and an [Endpoint] may change. A node has only some of them. No key is
// ever replaced, but the kubeconfigs hold one, and a manifest may hold a secret.
func Files() (paths []string) {
	for _, f := range ownFiles() {
		paths = append(paths, f.path)
	}
	return paths
}

// PutBack gives those of [Files] that are in saved their saved content, and restarts what reads the
// ones that differ. It needs containerd and no API server, and doesn't wait for the pods to be ready.
// Call it again after an error or a crash. It takes the lock of the step kubelet.
//
// etcd's manifest stays if the saved etcd could no longer read the data; [InstalledEtcd] then tells.
// While another member is down, all but etcd is put back, and the error is a fault.Wait.
func (k *Keeper) PutBack(ctx context.Context, m *host.Machine, saved map[string][]byte) error {
	var oldEtcd string
	if old, err := parseManifest(kubeadm.Etcd, saved[kubeadm.Etcd.Manifest()]); err == nil {
		oldEtcd = old.tag()
	}
	downgrade := revision.MinorSteps(oldEtcd, InstalledEtcd(m)) > 0

	var s swap
	var etcdFiles []host.File
	for _, own := range ownFiles() {
		file := host.File{Path: own.path, Data: saved[own.path], Mode: own.mode}
		if have, _ := m.ReadFile(own.path); len(file.Data) == 0 || bytes.Equal(have, file.Data) { // one that can't be read differs
			continue
		}
		switch {
		case own.path == kubeadm.Etcd.Manifest() && downgrade && k.runsAbove(ctx, m, oldEtcd):
		case own.reader == kubeadm.Etcd:
			etcdFiles = append(etcdFiles, file)
		case own.reader != "":
			s.restart(own.reader)
			fallthrough
		case own.path == kubeadm.KubeletConf:
			s.files = append(s.files, file)
		default:
			if err := m.Write(file); err != nil {
				return err
			}
		}
	}
	var waiting error
	if len(etcdFiles) > 0 {
		if _, waiting = k.MayRestartEtcd(ctx, m); waiting == nil {
			s.restart(kubeadm.Etcd)
			s.files = append(s.files, etcdFiles...)
		}
	}
	if len(s.files) == 0 {
		return waiting
	}
	// The version can rise until the member has stopped, so it is read again from the database then.
	s.skip = func(f host.File) (bool, error) {
		if f.Path != kubeadm.Etcd.Manifest() || !downgrade {
			return false, nil
		}
		version, err := storedClusterVersion(m)
		if err != nil {
			return true, fmt.Errorf("see whether etcd %s can still read the data: %w", oldEtcd, err)
		}
		return revision.MinorSteps(oldEtcd, version) > 0, nil
	}
	return errors.Join(k.swap(ctx, m, s), waiting)
}

// runsAbove reports whether the running member says that its cluster is past a minor version, or about to be.
func (k *Keeper) runsAbove(ctx context.Context, v host.View, version string) bool {
	client, err := k.connect(v)
	if err != nil {
		return false
	}
	cluster, err := client.ClusterVersion(ctx)
	if err == nil && revision.MinorSteps(version, cluster) > 0 {
		return true
	}
	// Once all run the newer version, the leader raises the cluster's, also while this member is stopped.
	members, err := client.Versions(ctx)
	return err == nil && !slices.ContainsFunc(members, func(m etcd.MemberVersion) bool { return revision.MinorSteps(version, m.Version) <= 0 })
}
