package build

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const suiteRegistry = "registry.k8s.io/e2e-test-images/"

const nginxConfig = `user nobody nogroup;
daemon off;
pid /run/nginx.pid;
events {}
http {
  access_log off;
  server { listen 80; root /usr/share/nginx/html; }
}
`

// suiteImages returns an OCI layout with the images that conformance tests pull, beside pause and
// etcd. They follow the recipes in Kubernetes' test/images, with Debian's programs for Alpine's.
func (b *builder) suiteImages(ctx context.Context, suites, commands string) (string, error) {
	args := []string{"--variant=extract", "--include=bash,bind9-dnsutils,busybox,curl,iproute2,libc-bin,netbase,netcat-openbsd,nginx"}
	packages, err := b.bootstrap(ctx, "suite-userland", args, nil, func(string) error { return nil })
	if err != nil {
		return "", err
	}
	p := &picker{platform: amd64, root: packages}
	applets, err := output(command(ctx, p.find("bin/busybox"), "--list"))
	if err != nil {
		return "", err
	}
	wanted, err := os.ReadFile(filepath.Join(suites, "images"))
	if err != nil {
		return "", err
	}
	// named returns every tag that the suite has for an image. They all hold the same programs.
	named := func(short string) []string {
		names := slices.DeleteFunc(strings.Fields(string(wanted)), func(name string) bool { return !strings.HasPrefix(name, suiteRegistry+short+":") })
		if len(names) == 0 && p.err == nil {
			p.err = fmt.Errorf("the suite e2e names no image %s%s", suiteRegistry, short)
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}

	busybox := withApplets(baseLayer(p), strings.Fields(applets))
	tools := toolsLayer(p, busybox)
	agnhost := slices.Concat(
		filesIn("", commands, "agnhost"), filesIn("", suites, "localhost.crt", "localhost.key"),
		links("", "agnhost", "agnhost-2"), []entry{{name: "uploads/"}},
	)
	nginx := append(p.withLibraries(busybox, entry{name: "usr/sbin/nginx", from: p.find("sbin/nginx")}),
		entry{name: "etc/nginx/nginx.conf", mode: 0o644, text: nginxConfig},
		entry{name: "usr/share/nginx/html/index.html", mode: 0o644, from: p.find("share/nginx/html/index.html")},
		entry{name: "var/lib/nginx/"},
	)
	setuid := []entry{{name: "usr/local/bin/nnp", mode: 0o6755, from: filepath.Join(commands, "nonewprivs")}}
	list := []image{
		{names: named("busybox"), layers: [][]entry{busybox}, command: []string{"sh"}},
		{names: named("glibc-dns-testing"), layers: [][]entry{busybox, tools}, command: []string{"bash"}},
		{names: named("agnhost"), layers: [][]entry{busybox, tools, agnhost}, entrypoint: []string{"/agnhost"}, command: []string{"pause"}},
		{
			names: named("nautilus"), layers: [][]entry{busybox, tools, agnhost, filesIn("", suites, "data.json", "nautilus.jpg")},
			entrypoint: []string{"/agnhost"}, command: []string{"test-webserver"},
		},
		{names: named("nginx"), layers: [][]entry{busybox, nginx}, command: []string{"nginx"}},
		{names: named("nonewprivs"), layers: [][]entry{busybox, setuid}, command: []string{"nnp"}},
		{names: named("sample-apiserver"), layers: [][]entry{busybox, filesIn("", commands, "sample-apiserver")}, entrypoint: []string{"/sample-apiserver"}},
	}
	if p.err != nil {
		return "", p.err
	}
	return b.layout(ctx, amd64, list)
}

// withApplets adds to a layer the links to BusyBox that it lacks.
func withApplets(layer []entry, applets []string) []entry {
	for _, link := range links("bin", "busybox", applets...) {
		if !slices.ContainsFunc(layer, func(e entry) bool { return e.name == link.name }) {
			layer = append(layer, link)
		}
	}
	return layer
}

// toolsLayer has the programs that tests run in pods. Those in /usr/bin come before BusyBox's on the PATH.
func toolsLayer(p *picker, base []entry) []entry {
	return append(
		p.withLibraries(base,
			entry{name: "bin/bash", from: p.find("bin/bash")},
			entry{name: "usr/bin/curl", from: p.find("bin/curl")},
			entry{name: "usr/bin/dig", from: p.find("bin/dig")},
			entry{name: "usr/bin/getent", from: p.find("bin/getent")},
			entry{name: "usr/bin/ip", from: p.find("bin/ip")},
			entry{name: "usr/bin/nc", from: p.find("bin/nc.openbsd")},
			entry{name: "usr/bin/nslookup", from: p.find("bin/nslookup")},
			entry{name: "usr/bin/ss", from: p.find("bin/ss")},
		),
		entry{name: "etc/nsswitch.conf", mode: 0o644, text: "hosts: files dns\n"},
		entry{name: "etc/services", mode: 0o644, from: p.find("etc/services")},
	)
}
