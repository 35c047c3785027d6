package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// manifests holds all four static pods.
type manifests map[kubeadm.Component]manifest

// Preview is what a node would run with a kubeadm and a spec.
type Preview struct {
	// Etcd is a version such as 3.6.5. It is empty on a worker, and for a tag that is no version.
	Etcd string
	// Images are those of the static pods, and kubeadm's others that the node's role runs.
	Images []string
}

// PreviewWith renders a node's static pods with the kubeadm at a path, which need not be installed. It
// changes nothing. A patch or a setting that this kubeadm refuses is a fault.Fail.
func PreviewWith(ctx context.Context, v host.View, config node.Config, program string) (Preview, error) {
	images, err := config.ImagesAt(ctx, v, program)
	if err != nil || !config.ControlPlane() {
		return Preview{Images: images.Worker}, err
	}
	version, err := artifact.Kubeadm("").VersionAt(ctx, v, program)
	if err != nil {
		return Preview{}, err
	}
	pods, err := new(renderer).render(ctx, v, config, program, cmp.Or(config.Versions.Kubernetes, version))
	if err != nil {
		return Preview{}, err
	}
	// A patch may replace a static pod's image, or add one.
	all := slices.DeleteFunc(images.ControlPlane, func(image string) bool {
		name, _, _ := strings.Cut(path.Base(image), ":")
		return slices.Contains(components(), kubeadm.Component(name))
	})
	for _, pod := range pods {
		all = append(all, pod.images()...)
	}
	slices.Sort(all)
	return Preview{Etcd: revision.Plain(pods[kubeadm.Etcd].tag()), Images: slices.Compact(all)}, nil
}

// wanted renders the static pods with the installed kubeadm, and returns their Kubernetes version.
func (k *Keeper) wanted(ctx context.Context, v host.View) (manifests, string, error) {
	program := artifact.Kubeadm("").Find(v)
	if program == "" {
		return nil, "", fault.Wait("kubeadm is not installed")
	}
	installed, err := artifact.Kubeadm("").VersionAt(ctx, v, program)
	if err != nil {
		return nil, "", err
	}
	// A node that joined got the cluster's patch release, whichever its kubeadm has. And a kubeadm that
	// somebody has installed by hand must not start an upgrade.
	version := revision.Plain(cmp.Or(k.config.Versions.Kubernetes, RunningVersion(v), installed))
	if revision.MinorSteps(installed, version) != 0 {
		return nil, "", fault.Wait("the installed kubeadm is %s, and can't write static pods of %s", revision.Plain(installed), version).
			Hint("finish the upgrade that was begun by hand, or put the earlier kubeadm back")
	}
	for _, name := range k.config.SecretPatches() {
		if !v.Exists(name) {
			return nil, "", fault.Wait("the step files has yet to write %s", name)
		}
	}
	pods, err := k.renderer.render(ctx, v, k.config, program, version)
	return pods, version, err
}

// RunningVersion returns the version on which the manifests of Kubernetes' three components agree, or "".
func RunningVersion(v host.View) string {
	var versions []string
	for _, c := range components()[1:] {
		if have, err := readManifest(v, c); err == nil {
			versions = append(versions, revision.Plain(have.tag()))
		}
	}
	if versions = slices.Compact(versions); len(versions) != 1 {
		return ""
	}
	return versions[0]
}

// InstalledIssuers returns the token issuers that the agent has added to the API server's manifest.
func InstalledIssuers(v host.View) kubeadm.Issuers {
	have, err := readManifest(v, kubeadm.APIServer)
	if err != nil {
		return ""
	}
	return kubeadm.Issuers(have.pod.Annotations[kubeadm.IssuersAnnotation])
}

// renderer keeps kubeadm's last result until its input changes. Its zero value is ready for use.
type renderer struct {
	input string
	pods  manifests
	err   error
}

func (r *renderer) render(ctx context.Context, v host.View, config node.Config, program, version string) (manifests, error) {
	settings := config.Kubeadm()
	tag, err := config.RaisedEtcdTag(ctx, v, program)
	if err != nil {
		return nil, err
	}
	settings.Version = version
	settings = settings.WithEtcdTag(tag)
	cluster, err := settings.Configuration()
	if err != nil {
		return nil, err
	}
	// Tokens of an earlier issuer may still be in use, so none is ever dropped.
	config.Versions.Issuers = InstalledIssuers(v).With(config.Versions.Issuers.List()...)
	patches, err := readPatches(v, config, version)
	if err != nil {
		return nil, err
	}
	info, err := v.Stat(program)
	if err != nil {
		return nil, err
	}
	input := engine.Hash(program, fmt.Sprint(info.Size(), info.ModTime()), string(cluster), engine.HashOf(patches))
	if input == r.input {
		return r.pods, r.err
	}
	pods, err := dryRun(ctx, v, program, settings, config.Joiner().Host, patches)
	if err == nil || fault.Failed(err) {
		r.input, r.pods, r.err = input, pods, err
	}
	return pods, err
}

// readPatches returns, by name, what a join would find in the directory of patches: the spec's, and the
// user's own files there.
func readPatches(v host.View, config node.Config, version string) (map[string][]byte, error) {
	entries, err := v.ReadDir(node.PatchDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	patches := map[string][]byte{}
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && !strings.Contains(name, join.PatchMark) && !strings.HasPrefix(name, ".") {
			if patches[name], err = v.ReadFile(path.Join(node.PatchDir, name)); err != nil {
				return nil, err
			}
		}
	}
	for _, f := range config.KubeadmPatches(version) {
		patches[path.Base(f.Path)] = f.Data
	}
	return patches, nil
}
