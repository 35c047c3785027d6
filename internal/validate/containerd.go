package validate

import (
	"crypto/x509"
	"net/url"
	"strings"
	"unicode"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

func (p profile) checkContainerd() {
	if v := p.Containerd.Version; v != "" && !containerd.Supported(v) {
		p.refuse(p.at("containerd", "version"), "the agent can't configure containerd %s; want 1.7 or 2.x", yamldoc.Quote(v))
	}
	settings := containerd.Settings{Pause: "pause", Containerd: p.Containerd}
	needs := containerd.Needs{Mirrors: len(p.Containerd.Mirrors) > 0, Calico: p.cluster.CalicoEnabled()}
	for _, f := range p.Files {
		needs.Mirrors = needs.Mirrors || strings.HasPrefix(f.Path, containerd.MirrorDir+"/")
		if containerd.IsDropIn(f.Path) && f.Content.SSM == "" {
			settings.DropIns = append(settings.DropIns, host.File{Path: f.Path, Data: []byte(f.Content.Plain)})
		}
	}
	if len(p.Containerd.Config) > 0 || len(settings.DropIns) > 0 {
		for _, problem := range settings.Problems(needs) {
			if problem.DropIn == "" {
				p.refuse(p.at(append([]string{"containerd", "config"}, problem.Keys...)...), "%s; %s", problem.Reason, problem.Remedy)
				continue
			}
			if len(problem.Keys) > 0 {
				problem.Reason = "at " + yamldoc.Quote(strings.Join(problem.Keys[max(len(problem.Keys)-3, 0):], ".")) + ": " + problem.Reason
			}
			p.refuse(p.file(problem.DropIn).Get("content"), "%s; %s", problem.Reason, problem.Remedy)
		}
	}
	for _, registry := range p.entries("containerd", "mirrors") {
		for _, mirror := range registry.Items() {
			p.checkMirror(mirror)
		}
	}
}

func (p profile) checkMirror(v *yamldoc.Value) {
	address := v
	if v.Kind == yamldoc.Map {
		address = v.Get("url")
	}
	switch u, err := url.Parse(address.Text()); {
	case err != nil || u.Host == "": // package spec has refused it
	case u.User != nil:
		p.refuse(address, "containerd ignores a user or password in a URL, and every node can read the spec; "+
			"write {url: URL, username: USER, password: {ssm: /its/name}}")
	case u.RawQuery != "" || u.Fragment != "":
		p.refuse(address, "containerd ignores what follows ? or # in a mirror's URL; leave it out")
	case strings.ContainsFunc(address.Text(), func(r rune) bool { return r > unicode.MaxASCII }):
		p.refuse(address, "a mirror's URL must be ASCII; write other characters with %%")
	}
	if ca := v.Get("ca"); ca.Kind == yamldoc.Scalar && !ca.Empty() && !x509.NewCertPool().AppendCertsFromPEM([]byte(ca.Text())) {
		p.refuse(ca, "holds no certificate; give the text that starts with -----BEGIN CERTIFICATE-----, or {ssm: /its/name}")
	}
}
