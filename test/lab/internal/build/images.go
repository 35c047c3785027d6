package build

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An image is what to put in a container image, and the names to give it.
type image struct {
	names      []string
	layers     [][]entry
	entrypoint []string
	command    []string
	user       string
	env        []string
}

const etcdRepository = "registry.k8s.io/etcd"

// imageNames maps a short name, such as etcd, to the full name under which
// kubeadm or Argo CD's manifest asks for that image.
type imageNames map[string]string

func byShortName(full []string) imageNames {
	names := imageNames{}
	for _, name := range full {
		short, _, _ := strings.Cut(path.Base(name), ":")
		names[short] = name
	}
	return names
}

// find returns a full name, as an image's only one. If there is none, p keeps the error.
func (n imageNames) find(p *picker, short string) []string {
	if n[short] == "" && p.err == nil {
		p.err = fmt.Errorf("neither kubeadm nor Argo CD's manifest names an image %s", short)
	}
	return []string{n[short]}
}

// images returns an OCI layout with every image that a new lab cluster pulls.
func (b *builder) images(ctx context.Context, s *sources) (string, error) {
	manifest, err := os.ReadFile(filepath.Join(s.programs["argocd"], "manifests", "install.yaml"))
	if err != nil {
		return "", err
	}
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^ +image: (\S+)$`).FindAllSubmatch(manifest, -1) {
		names = append(names, string(match[1]))
	}
	p := &picker{platform: amd64, root: s.userland}
	list := slices.Concat(kubeadmImages(p, s, s.kubernetes, s.etcd), standInImages(p, s, b.pins.Versions["calico"]), argoCDImages(p, s, byShortName(names)))
	if p.err != nil {
		return "", p.err
	}
	return b.layout(ctx, amd64, list)
}

// layout returns an OCI layout that holds the images.
func (b *builder) layout(ctx context.Context, on platform, list []image) (string, error) {
	// The files that entries copy are in other parts, whose paths hold their own keys.
	return b.part(ctx, "images", []string{fmt.Sprintf("%#v", list)}, func(dir string) error {
		return writeLayout(dir, on, list)
	})
}

func programs(dir string, files ...string) []entry {
	return filesIn("usr/local/bin/", dir, files...)
}

// kubeadmImages describes the images that k's kubeadm names. etcd is the directory of that etcd's programs.
func kubeadmImages(p *picker, s *sources, k kubernetes, etcd string) []image {
	list := append(everyNodeImages(p, s, k),
		image{names: k.images.find(p, "coredns"), layers: [][]entry{programs(s.programs["coredns"], "coredns")}, entrypoint: []string{"coredns"}},
		etcdImage(p, k.images["etcd"], etcd),
	)
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		list = append(list, image{names: k.images.find(p, name), layers: [][]entry{baseLayer(p), programs(k.dir, name)}})
	}
	return list
}

// everyNodeImages describes those of kubeadm's images that run on every node.
func everyNodeImages(p *picker, s *sources, k kubernetes) []image {
	base := baseLayer(p)
	return []image{
		{
			// containerd asks for its own default until the agent has configured it.
			names:      slices.Compact(slices.Sorted(slices.Values(append(k.images.find(p, "pause"), "registry.k8s.io/pause:3.10.2")))),
			layers:     [][]entry{{{name: "pause", from: filepath.Join(s.programs["standin"], "pause")}}},
			entrypoint: []string{"/pause"}, user: "65535:65535",
		},
		{names: k.images.find(p, "kube-proxy"), layers: [][]entry{base, iptablesLayer(p, base), programs(k.dir, "kube-proxy")}},
	}
}

func etcdImage(p *picker, name, dir string) image {
	return image{names: []string{name}, layers: [][]entry{baseLayer(p), programs(dir, "etcd", "etcdutl")}}
}

// standInImages describes the image for tests, and those that stand in for Calico's.
func standInImages(p *picker, s *sources, calicoVersion string) []image {
	base := baseLayer(p)
	iptables := iptablesLayer(p, base)
	calico := slices.Concat(
		programs(s.programs["standin"], "calico"),
		links("", "/usr/local/bin/calico", "bin/calico-node", "usr/bin/check-status", "usr/bin/kube-controllers", "opt/cni/bin/install", "opt/cni/bin/calico-ipam"),
	)
	calicoName := func(name string) []string { return []string{"quay.io/calico/" + name + ":" + calicoVersion} }
	return []image{
		{names: []string{TestImage}, layers: [][]entry{base}, command: []string{"sh"}},
		{names: calicoName("cni"), layers: [][]entry{base, calico}},
		{names: calicoName("node"), layers: [][]entry{base, calico, iptables}, command: []string{"calico-node"}},
		{names: calicoName("kube-controllers"), layers: [][]entry{base, calico}, entrypoint: []string{"kube-controllers"}, user: "999"},
	}
}

// argoCDImages describes the images that Argo CD's manifest names.
func argoCDImages(p *picker, s *sources, argoCD imageNames) []image {
	base := baseLayer(p)
	named := func(short string) []string { return argoCD.find(p, short) }
	redis := p.withLibraries(base, entry{name: "usr/local/bin/redis-server", from: p.find("bin/redis-server")})
	dex := []entry{{name: "usr/local/bin/dex", text: "#!/bin/sh\necho 'This is a stand-in for Dex. It signs nobody in.'\nexec sleep 2147483647\n"}}

	return []image{
		{names: named("redis"), layers: [][]entry{base, redis}, entrypoint: []string{"redis-server"}},
		{names: named("dex"), layers: [][]entry{base, dex}, user: "1001"},
		{
			names:      named("argocd"),
			layers:     [][]entry{base, argoCDLayer(p, base), programs(s.programs["argocd"], "argocd", "kustomize")},
			entrypoint: []string{"/usr/bin/tini", "--"}, user: "999",
			// There is no gpg to check signatures with. Looking for TXT records stalls gRPC behind a slow DNS.
			env: []string{"USER=argocd", "HOME=/home/argocd", "ARGOCD_GPG_ENABLED=false", "GRPC_ENABLE_TXT_SERVICE_CONFIG=false"},
		},
	}
}

// baseLayer holds BusyBox, and the C library that conda-forge's Kubernetes loads.
func baseLayer(p *picker) []entry {
	loader := path.Base(p.loader)
	applets := strings.Fields(`awk cat chmod cp cut date echo env false find grep head hostname httpd id ip kill ln ls
		mkdir mv nc nslookup ping printf ps rm sed seq sh sleep tail tee test timeout touch tr true wc wget`)
	return slices.Concat(
		p.withLibraries(nil,
			entry{name: "bin/busybox", from: p.find("bin/busybox")},
			p.library(loader), p.library("libpthread.so.0"), p.library("libresolv.so.2"), p.library("libdl.so.2"), p.library("librt.so.1"),
		),
		links("bin", "busybox", applets...),
		links(path.Dir(p.loader), "/"+path.Join(p.libraryDir, loader), loader),
		[]entry{
			{name: "etc/passwd", mode: 0o644, text: "root:x:0:0::/root:/bin/sh\nargocd:x:999:999::/home/argocd:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"},
			{name: "etc/group", mode: 0o644, text: "root:x:0:\nargocd:x:999:\nnogroup:x:65534:\n"},
			{name: "root/"},
			{name: "run/"},
			{name: "tmp/", mode: 0o1777},
			{name: "var/run", link: "/run"},
		},
	)
}

func iptablesLayer(p *picker, base []entry) []entry {
	entries := []entry{
		{name: "usr/sbin/xtables-nft-multi", from: p.find("sbin/xtables-nft-multi")},
		{name: "usr/sbin/conntrack", from: p.find("sbin/conntrack")},
	}
	extensions := p.libraryDir + "/xtables"
	dir := p.find(extensions)
	files, err := os.ReadDir(dir)
	if p.err == nil {
		p.err = err
	}
	for _, f := range files {
		entries = append(entries, entry{name: path.Join("usr", extensions, f.Name()), from: filepath.Join(dir, f.Name())})
	}
	return slices.Concat(
		p.withLibraries(base, entries...),
		links("usr/sbin", "xtables-nft-multi", "iptables", "iptables-restore", "iptables-save", "ip6tables", "ip6tables-restore", "ip6tables-save"),
		[]entry{{name: "etc/protocols", mode: 0o644, from: p.find("etc/protocols")}},
	)
}

// argoCDLayer is what Argo CD expects to find around its own program.
func argoCDLayer(p *picker, base []entry) []entry {
	return slices.Concat(
		p.withLibraries(base,
			entry{name: "usr/bin/tini", from: p.find("bin/tini")},
			entry{name: "usr/bin/git", from: p.find("bin/git")},
			entry{name: "usr/lib/git-core/git-remote-http", from: p.find("lib/git-core/git-remote-http")},
		),
		links("usr/lib/git-core", "/usr/bin/git", "git"),
		links("usr/lib/git-core", "git-remote-http", "git-remote-https"),
		links("usr/local/bin", "argocd", "argocd-application-controller", "argocd-applicationset-controller", "argocd-cmp-server",
			"argocd-commit-server", "argocd-dex", "argocd-k8s-auth", "argocd-notifications", "argocd-repo-server", "argocd-server"),
		[]entry{
			{name: "usr/local/bin/git-verify-wrapper.sh", text: "#!/bin/sh\nexit 0\n"},
			{name: "usr/share/git-core/templates/"},
			{name: "home/argocd/", owner: 999},
			{name: "app/config/ssh/"},
			{name: "app/config/tls/"},
			{name: "app/config/gpg/source/"},
			{name: "app/config/gpg/keys/", owner: 999, mode: 0o700},
		},
	)
}
