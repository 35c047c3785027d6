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
	"slices"
)

// A release is one file of the mirror: a copy of from, a gzipped archive of
// members, or else text.
type release struct {
	name    string
	from    string
	members []entry
	text    string
}

// bakedReleases lists the files that `agent bake` installs.
func (b *builder) bakedReleases(s *sources, calico []byte) []release {
	releases := slices.Concat(
		[]release{
			containerdRelease(b.pins.number("containerd"), s.programs["containerd-"+b.pins.number("containerd")]),
			runcRelease(b.pins.number("runc"), s.runc),
		},
		b.accessoryReleases(amd64, s),
		[]release{{name: b.calicoFile(), text: string(calico)}},
		s.kubernetes.releases(amd64),
	)
	for _, name := range []string{"core-install.yaml", "install.yaml"} {
		releases = append(releases, release{name: path.Join("argo-cd", b.pins.Versions["argo-cd"], name), from: filepath.Join(s.programs["argocd"], "manifests", name)})
	}
	return releases
}

// accessoryReleases lists the CNI plugins, crictl and the ECR credential provider.
func (b *builder) accessoryReleases(on platform, s *sources) []release {
	const provider = "ecr-credential-provider"
	tools, tags := s.programs["nodetools"], b.pins.Versions
	return []release{
		b.cniRelease(on, b.pins.number("cni-plugins"), s.programs["cni-plugins"]),
		{name: fmt.Sprintf("crictl/%[1]s/crictl-%[1]s-linux-%[2]s.tar.gz", tags["crictl"], on.arch), members: filesIn("", tools, "crictl")},
		{name: path.Join(provider, tags[provider], provider+"-linux-"+on.arch), from: filepath.Join(tools, provider)},
	}
}

func containerdRelease(version, dir string) release {
	return release{
		name:    fmt.Sprintf("containerd/v%[1]s/containerd-static-%[1]s-linux-amd64.tar.gz", version),
		members: filesIn("bin/", dir, "containerd", "containerd-shim-runc-v2", "ctr"),
	}
}

func (b *builder) cniRelease(on platform, version, dir string) release {
	return release{
		name:    fmt.Sprintf("cni-plugins/v%[1]s/cni-plugins-linux-%[2]s-v%[1]s.tgz", version, on.arch),
		members: filesIn("./", dir, b.cniModule().names()...),
	}
}

func runcRelease(version, dir string) release {
	return release{name: "runc/v" + version + "/runc.amd64", from: filepath.Join(dir, "runc")}
}

// mirror returns a valid artifacts.mirror. Its files have the names and the
// insides of their makers' releases, so that the agent installs them as it
// would the real ones.
func (b *builder) mirror(ctx context.Context, releases []release) (string, error) {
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
