package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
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

const correctIt = "correct kubernetes.clusterConfiguration or kubernetes.patches, and publish the spec again"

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

// InstalledIssuers returns those that the agent has added to the API server's manifest.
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

// dryRun has kubeadm write the static pods into a directory of their own, which only root can read.
func dryRun(ctx context.Context, v host.View, program string, settings kubeadm.Settings, machine kubeadm.Host, patches map[string][]byte) (manifests, error) {
	if err := os.MkdirAll(v.Path(host.RunDir), 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(v.Path(host.RunDir), "static-pods-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	output, configFile := filepath.Join(dir, "output"), filepath.Join(dir, "config.yaml")
	machine.PatchDir = filepath.Join(dir, "patches")
	config, err := kubeadm.InitConfig(settings, machine)
	if err != nil {
		return nil, fault.Fail("%w", err).Hint(correctIt)
	}
	errs := []error{os.Mkdir(output, 0o700), os.Mkdir(machine.PatchDir, 0o700), os.WriteFile(configFile, config, 0o600)}
	for name, patch := range patches {
		errs = append(errs, os.WriteFile(filepath.Join(machine.PatchDir, name), patch, 0o600))
	}
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	// kubeadm would copy the agent's proxy into the static pods.
	command := []string{"HTTP_PROXY=", "http_proxy=", "HTTPS_PROXY=", "https_proxy=", "NO_PROXY=", "no_proxy=", "KUBEADM_INIT_DRYRUN_DIR=" + output, v.Path(program)}
	for _, phase := range [][]string{{"control-plane", "all"}, {"etcd", "local"}} {
		_, err := v.Query(ctx, "env", slices.Concat(command, []string{"init", "phase"}, phase, []string{"--config", configFile, "--dry-run"})...)
		if failed, ok := errors.AsType[*host.CommandError](err); ok && failed.ExitCode > 0 && failed.ExitCode < 125 { // the rest are env's own
			said := strings.ReplaceAll(cmp.Or(failed.Output, failed.Err.Error()), machine.PatchDir, node.PatchDir)
			return nil, fault.Fail("kubeadm refuses to write the static pods: %s", withoutPatch(said)).Hint(correctIt)
		}
		if err != nil {
			return nil, err
		}
	}
	return readRendered(output, settings)
}

// withoutPatch returns kubeadm's error on one line, less the patch that it quotes, which may hold a secret.
func withoutPatch(said string) string {
	said, _, _ = strings.Cut(said, "\nTo see the stack trace")
	if at := strings.LastIndex(said, "\n: "); at >= 0 {
		var what string
		if from := strings.Index(said[:at], "error execution phase"); from >= 0 {
			what, _, _ = strings.Cut(said[from:], "\n")
		}
		said = what + said[at+len("\n:"):]
	}
	return strings.Join(strings.Fields(said), " ")
}

// readRendered searches a directory for the manifests, since an older kubeadm makes one of its own in it.
func readRendered(dir string, settings kubeadm.Settings) (manifests, error) {
	configuration, err := settings.Configuration()
	if err != nil {
		return nil, err
	}
	cluster, err := kubeadm.ParseCluster(configuration)
	if err != nil {
		return nil, err
	}
	pods := manifests{}
	err = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		c := kubeadm.Component(strings.TrimSuffix(filepath.Base(name), ".yaml"))
		if err != nil || filepath.Ext(name) != ".yaml" || !slices.Contains(components(), c) {
			return err
		}
		data, err := os.ReadFile(name)
		if err == nil {
			data, err = kubeadm.Finish(data, cluster, true)
		}
		if err == nil {
			pods[c], err = parseManifest(c, data)
		}
		return err
	})
	if err == nil && len(pods) < len(components()) {
		err = fmt.Errorf("kubeadm succeeded, but wrote only %d static pods", len(pods))
	}
	return pods, err
}
