package backup

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// install puts the staged data and a backup's PKI in place, and sets aside what they replace. With no files,
// the machine keeps its own PKI. from and taken go into the note.
func (r *Restore) install(from string, taken time.Time, files sharedPKI) error {
	m := r.Machine
	r.Say("putting the data in place")
	if err := writeNote(m, from, taken); err != nil {
		return err
	}
	attempt := "set-aside/restore-" + time.Now().UTC().Format("20060102-150405.000")
	setAside := func(name string) error {
		if !m.Exists(name) {
			return nil
		}
		if err := m.MkdirAll(path.Join(kubeadm.Dir, path.Dir(attempt)), 0o700); err != nil {
			return err
		}
		return m.Rename(name, path.Join(kubeadm.Dir, attempt, strings.TrimPrefix(name, kubeadm.Dir)))
	}
	// etcd's manifest is set aside first: after a crash, an etcd that found no data would start an empty
	// cluster.
	if err := setAside(kubeadm.Etcd.Manifest()); err != nil {
		return err
	}
	if files != nil {
		if err := r.Plane.BeginRestore(m); err != nil {
			return err
		}
	} else if err := copyCAAside(m, attempt); err != nil {
		return err
	}
	for name, data := range files {
		if err := setAside(name); err != nil {
			return err
		}
		file := host.File{Path: name, Data: data, Mode: 0o644}
		if path.Ext(name) == ".key" {
			file.Mode = 0o600
		}
		if err := m.Write(file); err != nil {
			return err
		}
	}
	if err := replaceData(m, path.Join(kubeadm.EtcdDataDir, attempt, "member")); err != nil {
		return fmt.Errorf("move the restored data into place: %w", err)
	}
	return r.Plane.Revive(m)
}

// copyCAAside records which cluster's data an attempt holds, so that a later reset may delete it.
func copyCAAside(m *host.Machine, attempt string) error {
	cert, err := m.ReadFile(pki.CACert)
	if err == nil {
		err = m.MkdirAll(path.Join(kubeadm.Dir, path.Dir(attempt)), 0o700)
	}
	if err != nil {
		return err
	}
	return m.Write(host.File{Path: path.Join(kubeadm.Dir, attempt, strings.TrimPrefix(pki.CACert, kubeadm.Dir)), Data: cert})
}

// replaceData puts the staged data in place, and any old data at aside. The two are swapped
// atomically, so after a crash the node has either the old data or the new, and the restore can be run
// again.
func replaceData(m *host.Machine, aside string) error {
	const staged = stagedDataDir + "/member"
	if !m.Exists(kubeadm.EtcdMemberDir) {
		return m.Rename(staged, kubeadm.EtcdMemberDir)
	}
	if err := m.MkdirAll(path.Dir(aside), 0o700); err != nil {
		return err
	}
	if err := m.Rename(staged, aside); err != nil {
		return err
	}
	return m.Exchange(aside, kubeadm.EtcdMemberDir)
}
