package join

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// kubeadm writes config to a file that only root can read, runs kubeadm's phases with it, and removes
// it. The given secrets are masked in the error.
func (n *Joiner) kubeadm(m *host.Machine, config []byte, run func(kubeadm.Phases) error, secrets ...string) error {
	if err := n.writePatches(m); err != nil {
		return err
	}
	if err := m.Write(host.File{Path: kubeadmConfig, Data: config, Mode: 0o600}); err != nil {
		return err
	}
	// kubeadm needs no proxy, and would copy the agent's own into the static pods and kube-proxy.
	direct := []string{"HTTP_PROXY=", "http_proxy=", "HTTPS_PROXY=", "https_proxy=", "NO_PROXY=", "no_proxy="}
	err := run(kubeadm.Phases{Config: kubeadmConfig, Run: func(ctx context.Context, name string, args ...string) ([]byte, error) {
		return m.RunCommand(ctx, host.Command{Name: name, Args: args, Env: direct})
	}})
	if err == nil {
		return m.Remove(kubeadmConfig)
	}
	_ = m.Remove(kubeadmConfig)
	return explain(err.Error(), secrets)
}

// finishPods must follow each run of kubeadm that writes static pods from a ClusterConfiguration. See
// [kubeadm.Finish].
func finishPods(m *host.Machine, clusterConfig []byte, hardened bool, components ...kubeadm.Component) error {
	config, err := kubeadm.ParseCluster(clusterConfig)
	if err != nil {
		return err
	}
	for _, component := range components {
		manifest, err := m.ReadFile(component.Manifest())
		if errors.Is(err, fs.ErrNotExist) {
			continue // syncAndVerify reports it
		}
		if err == nil {
			manifest, err = kubeadm.Finish(manifest, config, hardened)
		}
		if err == nil {
			err = m.Write(host.File{Path: component.Manifest(), Data: manifest, Mode: 0o600})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", component.Manifest(), err)
		}
	}
	return nil
}

// explain turns what a failed kubeadm printed into a fault.
func explain(text string, secrets []string) error {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "(secret)")
		}
	}
	var checks []string
	lasting := false
	for line := range strings.Lines(text) {
		if _, check, ok := strings.Cut(line, "[ERROR "); ok {
			checks = append(checks, "["+strings.TrimSpace(check))
			lasting = lasting || !strings.HasPrefix(check, "Port-") && !strings.HasPrefix(check, "CRI") && !strings.HasPrefix(check, "ImagePull")
		}
	}
	switch {
	case lasting:
		return fault.Fail("kubeadm's preflight checks fail: %s", strings.Join(checks, "; ")).
			Hint("fix the failed check, or name it in kubernetes.ignorePreflightErrors")
	case len(checks) > 0:
		return fault.Wait("kubeadm's preflight checks fail: %s", strings.Join(checks, "; "))
	}
	return fault.Wait("%s", text)
}
