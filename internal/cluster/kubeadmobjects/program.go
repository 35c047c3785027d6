// Package kubeadmobjects keeps what kubeadm put into the cluster in line with the spec and the version:
// its ConfigMaps and bindings, kube-proxy and CoreDNS.
//
// It acts when its input changes, not when the objects do. So it never undoes a person's edit, or a
// `kubeadm upgrade`, and a check at rest reads one object and runs nothing.
package kubeadmobjects

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// program is the kubeadm on this control plane.
type program struct {
	view host.View
	host kubeadm.Host
}

// version returns one such as 1.34.3.
func (p program) version(ctx context.Context) (string, error) {
	installed, err := artifact.Kubeadm("").Installed(ctx, p.view)
	if err == nil && installed == "" {
		err = fault.Wait("kubeadm is not installed")
	}
	return revision.Plain(installed), err
}

func otherMinor(installed, wanted string) error {
	return fault.Wait("this control plane has kubeadm %s, and the work needs that of %s", installed, wanted).
		Hint("it goes on once the control planes have the same minor version: agent rollout status CLUSTER")
}

// dnsTag returns the tag of the CoreDNS that this kubeadm installs.
func (p program) dnsTag(ctx context.Context) (string, error) {
	images, err := artifact.KubeadmImages(ctx, p.view)
	if err != nil {
		return "", err
	}
	for _, image := range images {
		if repository, tag := splitImage(image); path.Base(repository) == coreDNS {
			return tag, nil
		}
	}
	return "", fmt.Errorf("kubeadm names no CoreDNS among %q", images)
}

// phase runs a phase of `kubeadm init` against this control plane's own API server, and returns its output.
func (p program) phase(ctx context.Context, settings kubeadm.Settings, phase string, flags ...string) ([]byte, error) {
	machine := p.host
	machine.PatchDir = "" // kubeadm would report each patch amid the objects that it prints
	config, err := kubeadm.InitConfig(settings, machine)
	if err != nil {
		return nil, fault.Fail("%w", err).Hint("correct the spec, and publish it again")
	}
	access, err := p.localAccess()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(p.view.Path(host.RunDir), 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(p.view.Path(host.RunDir), "kubeadm-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // only root can read it, and a reboot clears it
	configFile, accessFile := filepath.Join(dir, "config.yaml"), filepath.Join(dir, "admin.conf")
	if err := errors.Join(os.WriteFile(configFile, config, 0o600), os.WriteFile(accessFile, access, 0o600)); err != nil {
		return nil, err
	}

	// The local API server is never behind the agent's proxy.
	var args []string
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		args = append(args, "-u", name, "-u", strings.ToLower(name))
	}
	args = append(args, p.view.Path(artifact.Kubeadm("").Find(p.view)), "init", "phase")
	args = append(append(args, strings.Fields(phase)...), flags...)
	output, err := p.view.Query(ctx, "env", append(args, "--config", configFile, "--kubeconfig", accessFile)...)
	if failed, ok := errors.AsType[*host.CommandError](err); ok {
		failed.Program = "kubeadm init phase " + phase
	}
	return output, err
}

// localAccess returns admin.conf with this control plane in place of the load balancer, which may pick an
// API server that is restarting.
func (p program) localAccess() ([]byte, error) {
	admin, err := kube.ReadAccess(p.view, kubeadm.AdminConf)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: localServer(p.host), CertificateAuthorityData: admin.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {ClientCertificateData: admin.Certificate, ClientKeyData: admin.Key, Token: admin.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "admin"}},
		CurrentContext: "local",
	})
}

func localServer(h kubeadm.Host) string {
	return "https://" + netip.AddrPortFrom(h.Address, kubeadm.APIPort).String()
}

// endpointServer returns the URL of the load balancer, or "" if there is none.
func endpointServer(s kubeadm.Settings) string {
	if s.Endpoint == "" {
		return ""
	}
	return "https://" + s.Endpoint
}

// splitImage returns an image's name and its tag, which is empty if it has none.
func splitImage(image string) (repository, tag string) {
	tag = kubeadm.ImageTag(image)
	image, _, _ = strings.Cut(image, "@")
	return strings.TrimSuffix(image, ":"+tag), tag
}
