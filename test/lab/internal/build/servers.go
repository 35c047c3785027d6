package build

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Servers returns the paths of a version's kube-apiserver, and of its etcd. It builds nothing else.
func Servers(ctx context.Context, o Options, version string) (apiServer, etcd string, err error) {
	b, err := newBuilder(o)
	if err != nil {
		return "", "", err
	}
	if known := b.pins.knownKubernetes(); !slices.Contains(known, version) {
		return "", "", fmt.Errorf("the lab has no Kubernetes %q, only %s", version, strings.Join(known, ", "))
	}
	k, err := b.kubernetes(ctx, version)
	if err != nil {
		return "", "", err
	}
	etcd, err = b.compile(ctx, etcdModule(k.etcd()))
	return filepath.Join(k.dir, "kube-apiserver"), filepath.Join(etcd, "etcd"), err
}
