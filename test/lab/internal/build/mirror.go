package build

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
)

// A release is one file of the mirror: a copy of from, a gzipped archive of
// members, or else text.
type release struct {
	name    string
	from    string
	members []entry
	text    string
}

// mirror returns a valid artifacts.mirror. Its files have the names and the
// insides of their makers' releases, so that `agent bake` installs them as it
// would the real ones.
func (b *builder) mirror(ctx context.Context, s *sources, calico []byte) (string, error) {
	members := func(prefix, dir string, names ...string) []entry {
		var entries []entry
		for _, name := range names {
			entries = append(entries, entry{name: prefix + name, from: filepath.Join(dir, name)})
		}
		return entries
	}
	tools := s.programs["nodetools"]
	releases := []release{
		{
			name:    fmt.Sprintf("containerd/v%[1]s/containerd-static-%[1]s-linux-amd64.tar.gz", containerdVersion),
			members: members("bin/", s.programs["containerd"], "containerd", "containerd-shim-runc-v2", "ctr"),
		},
		{name: "runc/v" + runcVersion + "/runc.amd64", from: filepath.Join(s.runtime, "bin", "runc")},
		{
			// The name is the agent's pin. The plugins are conda-forge's, which are older.
			name:    "cni-plugins/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz",
			members: members("./", filepath.Join(s.runtime, "lib", "cni"), "bandwidth", "bridge", "host-local", "loopback", "portmap", "ptp", "tuning"),
		},
		{name: fmt.Sprintf("crictl/%[1]s/crictl-%[1]s-linux-amd64.tar.gz", toolsVersion), members: members("", tools, "crictl")},
		{name: "ecr-credential-provider/" + toolsVersion + "/ecr-credential-provider-linux-amd64", from: filepath.Join(tools, "ecr-credential-provider")},
		{name: calicoFile, text: string(calico)},
	}
	for _, name := range []string{"kubeadm", "kubectl", "kubelet"} {
		releases = append(releases, release{name: path.Join("kubernetes-amd64", "v"+s.version, name), from: filepath.Join(s.kubernetes, name)})
	}
	for _, name := range []string{"core-install.yaml", "install.yaml"} {
		releases = append(releases, release{name: path.Join("argo-cd", argoCDVersion, name), from: filepath.Join(s.programs["argocd"], "manifests", name)})
	}

	return b.part(ctx, "mirror", []string{fmt.Sprintf("%v", releases)}, func(dir string) error {
		for _, r := range releases {
			file := filepath.Join(dir, r.name)
			digest, err := createHashed(file, r.write)
			if err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			if err := os.WriteFile(file+".sha256", []byte(digest+"  "+path.Base(r.name)+"\n"), 0o644); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r release) write(w io.Writer) error {
	switch {
	case r.from != "":
		return copyTo(w, r.from)
	case r.members != nil:
		// As with layers, compressing would cost more than it saves.
		zipped, err := gzip.NewWriterLevel(w, gzip.NoCompression)
		if err != nil {
			return err
		}
		return errors.Join(writeTar(zipped, r.members), zipped.Close())
	default:
		_, err := io.WriteString(w, r.text)
		return err
	}
}
