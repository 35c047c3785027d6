package undo

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Users says where to look for programs that still need a file. Their configuration can outlive
// the spec: a static pod keeps its flags until it may be restarted.
type Users struct {
	// StaticPods is a directory of manifests. A file that one names is neither removed nor replaced,
	// since an API server can't read its Secrets with earlier encryption keys.
	StaticPods string
	// Configs are files, or directories of them. A file that one names is not removed, but the
	// earlier one may be put back: the kubelet always names /etc/resolv.conf, for example.
	Configs []string
}

// find returns, for each recorded file that is still needed, the file that names it.
func (u Users) find(v host.View, recorded []string, leavers []leaver) (map[string]string, error) {
	if u.StaticPods == "" {
		return nil, nil
	}
	removed := func(name string) bool {
		return slices.ContainsFunc(leavers, func(l leaver) bool { return l.name == name && l.removed() })
	}
	pods, podsErr := filesAt(v, u.StaticPods)
	configs, configsErr := filesAt(v, u.Configs...)
	if err := errors.Join(podsErr, configsErr); err != nil {
		return nil, err
	}
	// A static pod that leaves the spec with its files doesn't keep them.
	pods = slices.DeleteFunc(pods, removed)
	usedBy := map[string]string{}
	for _, config := range configs {
		if err := follow(v, config, nil, recorded, usedBy); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(usedBy, func(name, _ string) bool { return !removed(name) })
	for _, pod := range pods {
		manifest, err := v.ReadFile(pod)
		if err != nil {
			return nil, err
		}
		found := map[string]string{}
		if err := follow(v, pod, mountsOf(manifest), recorded, found); err != nil {
			return nil, err
		}
		maps.Copy(usedBy, found)
	}
	return usedBy, nil
}

// filesAt lists the plain files at or directly in each path. Like the kubelet, it skips hidden ones.
func filesAt(v host.View, paths ...string) ([]string, error) {
	var files []string
	for _, name := range paths {
		info, err := v.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case !info.IsDir():
			files = append(files, name)
			continue
		}
		entries, err := v.ReadDir(name)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if file := path.Join(name, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && isPlainFile(v, file) {
				files = append(files, file)
			}
		}
	}
	return files, nil
}

func isPlainFile(v host.View, name string) bool {
	info, err := v.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// mount is a path of the node, and the path at which a container sees it.
type mount struct{ onNode, inContainer string }

func mountsOf(manifest []byte) []mount {
	var pod corev1.Pod
	_ = yaml.Unmarshal(manifest, &pod) // a manifest that doesn't parse is still searched as text
	var mounts []mount
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, m := range container.VolumeMounts {
			for _, volume := range pod.Spec.Volumes {
				if volume.Name == m.Name && volume.HostPath != nil {
					mounts = append(mounts, mount{path.Join(volume.HostPath.Path, m.SubPath), m.MountPath})
				}
			}
		}
	}
	return mounts
}

// follow adds to usedBy the recorded files that user names, and those that they name in turn.
func follow(v host.View, user string, mounts []mount, recorded []string, usedBy map[string]string) error {
	text, err := v.ReadFile(user)
	if err != nil {
		return err
	}
	for _, name := range recorded {
		if name == user || usedBy[name] != "" || !isPlainFile(v, name) || !names(text, spellings(name, user, mounts)) {
			continue
		}
		usedBy[name] = user
		if err := follow(v, name, mounts, recorded, usedBy); err != nil {
			return err
		}
	}
	return nil
}

// spellings returns the paths by which user may refer to a file: the node's, a container's, and a
// relative one, as in a kubeconfig.
func spellings(name, user string, mounts []mount) []string {
	all := []string{name}
	for _, m := range mounts {
		if rest, err := filepath.Rel(m.onNode, name); err == nil && filepath.IsLocal(rest) {
			all = append(all, path.Join(m.inContainer, rest))
		}
	}
	if relative, err := filepath.Rel(path.Dir(user), name); err == nil {
		all = append(all, relative, "./"+relative)
	}
	return all
}

// names reports whether text holds one of the paths in full, and not as a part of a longer one.
func names(text []byte, paths []string) bool {
	return slices.ContainsFunc(paths, func(name string) bool {
		found, err := regexp.Match(`(^|[^\w./-])`+regexp.QuoteMeta(name)+`($|[^\w./-])`, text)
		return found || err != nil // a name that isn't UTF-8 can't be searched for
	})
}
