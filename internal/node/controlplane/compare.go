package controlplane

import (
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func (u update) summary() string {
	return fmt.Sprintf("restart %s: %s", u.component, strings.Join(u.reasons, "; "))
}

// differences says in which ways two manifests mean something else. It names flags, and never their values.
func differences(have, want manifest) (reasons []string) {
	if image := want.container().Image; image != have.container().Image {
		reasons = append(reasons, "its image becomes "+image)
	}
	had, hadWords := have.flags()
	wanted, wantedWords := want.flags()
	all := maps.Clone(had)
	maps.Copy(all, wanted)
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch {
		case len(had[name]) == 0:
			flags = append(flags, "add --"+name)
		case len(wanted[name]) == 0:
			flags = append(flags, "remove --"+name)
		case !slices.Equal(had[name], wanted[name]):
			flags = append(flags, "change --"+name)
		}
	}
	if len(flags) > 0 {
		reasons = append(reasons, strings.Join(flags, ", "))
	}
	if !slices.Equal(hadWords, wantedWords) || !equality.Semantic.DeepEqual(rest(have), rest(want)) {
		reasons = append(reasons, "its volumes, environment or other settings differ")
	}
	return reasons
}

// rest returns the pod without its image and its command. It also leaves out the directories of CA
// certificates that kubeadm mounts only if they exist, since installing a package can create one.
func rest(m manifest) *corev1.Pod {
	optional := func(volume string) bool {
		return slices.ContainsFunc(kubeadm.TrustStores(), func(dir string) bool { return volume == strings.ReplaceAll(dir[1:], "/", "-") })
	}
	m = m.clone()
	container := m.container()
	container.Image, container.Command = "", nil
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return optional(mount.Name) })
	m.pod.Spec.Volumes = slices.DeleteFunc(m.pod.Spec.Volumes, func(volume corev1.Volume) bool { return optional(volume.Name) })
	return m.pod
}

// changedFiles names the agent's and the profile's files that a pod's flags name, and that were written after it started.
// The components read most such files only once: an audit policy, for example.
func (k *Keeper) changedFiles(ctx context.Context, v host.View, m manifest) (reasons []string) {
	files := []string{kubeadm.AuditPolicyFile, kubeadm.AuthenticationFile}
	for _, f := range k.config.Profile.Files {
		files = append(files, f.Path)
	}
	for _, file := range files {
		if !m.names(file) {
			continue
		}
		info, err := v.Stat(file)
		// After the clock was set back, no restart would make the container newer than the file.
		if err != nil || info.ModTime().After(time.Now()) {
			continue
		}
		if last, ok := k.lastRun(ctx, m.component); ok && last.Running && last.Created.Before(info.ModTime()) {
			reasons = append(reasons, file+" has changed since it started")
		}
	}
	return reasons
}

// names reports whether a flag's value is one of the node's files, as the container sees it.
func (m manifest) names(file string) bool {
	values, _ := m.flags()
	named := slices.Concat(slices.Collect(maps.Values(values))...)
	for _, mount := range m.container().VolumeMounts {
		for _, volume := range m.pod.Spec.Volumes {
			if volume.Name != mount.Name || volume.HostPath == nil {
				continue
			}
			below, err := filepath.Rel(path.Join(volume.HostPath.Path, mount.SubPath), file)
			if err == nil && filepath.IsLocal(below) && slices.Contains(named, path.Join(mount.MountPath, below)) {
				return true
			}
		}
	}
	return false
}
