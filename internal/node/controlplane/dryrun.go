package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const correctIt = "correct kubernetes.clusterConfiguration or kubernetes.patches, and publish the spec again"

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

// readRendered searches a directory for the manifests, since an older kubeadm writes them in a subdirectory.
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
