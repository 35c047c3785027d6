package kubeadm

import (
	"context"
	"fmt"
	"strings"
)

// Runner runs a program and returns its standard output.
type Runner func(ctx context.Context, name string, args ...string) ([]byte, error)

// Phases runs kubeadm with one configuration file.
//
// It uses only phases that mean the same from 1.31 to 1.37. Those that join etcd moved between
// versions, and left names behind that exit 0 and do nothing, so joining etcd is left to the caller.
type Phases struct {
	Run Runner
	// Config is the file's path. Secrets are passed in that file, never as arguments.
	Config string
}

// Prepare writes the files of a first control plane: PKI, kubeconfigs, static pods and the
// kubelet's configuration. It talks to no cluster.
func (p Phases) Prepare(ctx context.Context) error {
	// One process for all, as each start of kubeadm costs more than most phases do. The caller writes
	// the kubelet's kubeconfig, and so decides when the kubelet starts.
	return p.kubeadm(ctx, "init", "--skip-phases", strings.Join([]string{
		"kubeconfig/kubelet", "wait-control-plane", "upload-config", "upload-certs", "mark-control-plane",
		"bootstrap-token", "kubelet-finalize", "addon", "show-join-command",
	}, ","))
}

// SeedPhases lists the phases of `kubeadm init` that put kubeadm's objects into a running cluster.
// They are safe to repeat, and to run at the same time.
func SeedPhases(s Settings) ([]string, error) {
	config, err := s.typed()
	if err != nil {
		return nil, err
	}
	phases := []string{"upload-config all"}
	if !config.Proxy.Disabled {
		phases = append(phases, "addon kube-proxy")
	}
	if !config.DNS.Disabled {
		phases = append(phases, "addon coredns")
	}
	return phases, nil
}

// Init runs one phase of `kubeadm init`, such as "etcd local", with any further flags after it.
func (p Phases) Init(ctx context.Context, phase string, flags ...string) error {
	return p.kubeadm(ctx, append(strings.Fields("init phase "+phase), flags...)...)
}

// Join runs one phase of `kubeadm join`, such as "control-plane-prepare all".
func (p Phases) Join(ctx context.Context, phase string) error {
	return p.kubeadm(ctx, strings.Fields("join phase "+phase)...)
}

// JoinWorker runs the preflight checks, writes the kubelet's configuration and starts it.
func (p Phases) JoinWorker(ctx context.Context) error {
	return p.kubeadm(ctx, "join", "--skip-phases", "kubelet-wait-bootstrap")
}

func (p Phases) kubeadm(ctx context.Context, args ...string) error {
	if _, err := p.Run(ctx, "kubeadm", append(args, "--config", p.Config)...); err != nil {
		phase, _, _ := strings.Cut(strings.Join(args, " "), " --")
		return fmt.Errorf("%s: %w", phase, err)
	}
	return nil
}
