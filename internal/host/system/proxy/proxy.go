// Package proxy works out what goes through a node's HTTP proxy, and what must never.
package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpproxy"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Settings is a proxy and its exceptions. The zero value is no proxy.
type Settings struct{ config httpproxy.Config }

// New returns a profile's proxy. Besides the user's own list, IMDS, the API server and the
// cluster's ranges and names bypass it. So do the entries of direct, which name this node and its VPC.
func New(p spec.Proxy, k spec.Kubernetes, direct ...string) Settings {
	if p.HTTP == "" && p.HTTPS == "" {
		return Settings{}
	}
	endpoint, _, _ := net.SplitHostPort(k.Endpoint) // empty if there is none
	var bypass []string
	for _, entry := range slices.Concat(
		[]string{"localhost", "127.0.0.1", "169.254.169.254", "fd00:ec2::254", ".internal", ".svc", ".cluster.local"},
		[]string{endpoint, k.PodCIDR, k.ServiceCIDR}, direct, p.NoProxy,
	) {
		if entry != "" && !slices.Contains(bypass, entry) {
			bypass = append(bypass, entry)
		}
	}
	return Settings{httpproxy.Config{HTTPProxy: p.HTTP, HTTPSProxy: p.HTTPS, NoProxy: strings.Join(bypass, ",")}}
}

// Enabled reports whether there is a proxy.
func (s Settings) Enabled() bool { return s != Settings{} }

// Func returns what http.Transport takes as its Proxy. Without a proxy in the spec, the agent's
// own environment decides.
func (s Settings) Func() func(*http.Request) (*url.URL, error) {
	if !s.Enabled() {
		return http.ProxyFromEnvironment
	}
	choose := s.config.ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
}

// Env returns KEY=value pairs for a program. Each comes in both cases: apt and curl read only
// http_proxy, and Go prefers HTTP_PROXY.
func (s Settings) Env() []string {
	var env []string
	for _, pair := range [][2]string{{"HTTP_PROXY", s.config.HTTPProxy}, {"HTTPS_PROXY", s.config.HTTPSProxy}, {"NO_PROXY", s.config.NoProxy}} {
		if key, value := pair[0], pair[1]; value != "" {
			env = append(env, key+"="+value, strings.ToLower(key)+"="+value)
		}
	}
	return env
}

// File returns an EnvironmentFile for a unit, or its absence if there is no proxy. The URL may
// hold a password, which Environment= in the unit itself would show to every user.
func (s Settings) File(path string) host.File {
	// As a secret, a file with a login is also left out of a baked image.
	hasLogin := strings.Contains(s.config.HTTPProxy+s.config.HTTPSProxy, "@")
	file := host.File{Path: path, Mode: 0o600, Absent: !s.Enabled(), Secret: hasLogin}
	for _, pair := range s.Env() {
		key, value, _ := strings.Cut(pair, "=")
		file.Data = fmt.Appendf(file.Data, "%s=\"%s\"\n", key, escape(value))
	}
	return file
}

// Kubelet gives the proxy to the kubelet, whose credential provider calls ECR.
func (s Settings) Kubelet() unit.Service {
	const env = "/etc/nodeboot/proxy.env"
	return unit.Service{Unit: "kubelet.service", IfStarted: true, Files: []host.File{s.File(env), {
		Path:   "/etc/systemd/system/kubelet.service.d/20-nodeboot-proxy.conf",
		Data:   []byte("# Written by nodeboot.\n[Service]\nEnvironmentFile=" + env + "\n"),
		Absent: !s.Enabled(),
	}}}
}

// CheckKubelet finds how the kubelet's proxy differs from s.
func (s Settings) CheckKubelet(ctx context.Context, v host.View) (engine.Finding, error) {
	service := s.Kubelet()
	// Only these files are looked at. The unit, and a restart that is already due, are the kubelet step's.
	files, err := engine.Files(v, service.Files...)
	if err != nil || len(files.Changes) == 0 {
		return files, err
	}
	if state, err := v.Unit(ctx, service.Unit); err != nil || state.Load == "not-found" {
		return files, err
	}
	return service.Check(ctx, v)
}

// escape percent-encodes what systemd would read as syntax, which leaves a URL's meaning alone.
func escape(value string) string {
	var out strings.Builder
	for _, b := range []byte(value) {
		if b > unicode.MaxASCII || unicode.IsControl(rune(b)) || strings.IndexByte("\"\\`$", b) >= 0 {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}
