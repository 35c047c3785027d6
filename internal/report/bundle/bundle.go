// Package bundle prints the agent's journal, and writes the support bundle: an archive of a node's
// status, logs and configuration. It masks secrets in both.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/report/status"
)

// maxBytes is how much of the end of each file or journal is kept.
const maxBytes = 512 << 10

// bundledFiles is an allow-list: masking can miss a secret, so a file that is meant
// to hold one is never opened. That rules out the PKI, kubeconfigs, kubeadm's
// configuration, etcd, user-data, workloads' logs, and the spec, whose files
// and manifests are the user's own text.
func bundledFiles() []string {
	// A static pod's UID is a hash, with no dashes. That tells etcd from a job that backs it up.
	staticPod := "/var/log/pods/kube-system_*_" + strings.Repeat("[0-9a-f]", 32)
	return []string{
		"/etc/os-release", "/etc/hosts", "/etc/resolv.conf", "/proc/meminfo", "/proc/swaps", "/proc/mdstat",
		"/etc/nodeboot/agent.yaml", "/etc/kubernetes/nodeboot/disks.json",
		"/etc/containerd/config.toml", "/etc/containerd/certs.d/*/hosts.toml",
		"/etc/systemd/system/kubelet.service.d/*.conf", "/etc/systemd/system/containerd.service.d/*.conf",
		"/etc/kubernetes/nodeboot/kubelet.conf.d/*.conf", "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env",
		"/etc/kubernetes/manifests/*.yaml",
		staticPod + "/etcd/*.log", staticPod + "/kube-apiserver/*.log",
		staticPod + "/kube-controller-manager/*.log", staticPod + "/kube-scheduler/*.log",
		"/var/log/pods/kube-system_kube-proxy-*/kube-proxy/*.log", "/var/log/pods/kube-system_calico-node-*/*/*.log",
	}
}

type probe struct {
	name    string
	command []string
}

func probes() []probe {
	journal := func(selector string) []string {
		return []string{"journalctl", "--no-pager", "--output=short-iso-precise", "--lines=3000", selector}
	}
	return []probe{
		{"journal/nodeboot.log", journal("--unit=nodeboot.service")},
		{"journal/disks.log", journal("--unit=nodeboot-disks.service")},
		{"journal/kubelet.log", journal("--unit=kubelet.service")},
		{"journal/containerd.log", journal("--unit=containerd.service")},
		{"journal/kernel.log", journal("--dmesg")},
		{"system/units.txt", []string{"systemctl", "list-units", "--no-pager", "--all", "--type=service"}},
		{"system/kernel.txt", []string{"uname", "-a"}},
		{"system/disks.txt", []string{"df", "-h"}},
		{"system/clock.txt", []string{"timedatectl"}},
		{"system/addresses.txt", []string{"ip", "address"}},
		{"system/routes.txt", []string{"ip", "route"}},
		{"system/pods.txt", []string{"crictl", "pods"}},
		{"system/containers.txt", []string{"crictl", "ps", "--all"}},
		{"system/images.txt", []string{"crictl", "images"}},
	}
}

// Bundle writes a gzipped tar of the node's status, journals and configuration.
// It must work on a broken node, so anything that can't be collected is not an
// error: it is listed in missing.txt, and returned.
func Bundle(ctx context.Context, v host.View, w io.Writer) (missing []string, err error) {
	rememberSecrets(v)
	zipped := gzip.NewWriter(w)
	b := &bundle{archive: tar.NewWriter(zipped), made: time.Now()}

	report := status.Read(v)
	asJSON, err := json.MarshalIndent(report, "", "  ")
	b.add("status.json", asJSON, err)
	b.add("status.txt", []byte(report.Screen(false)+"\n"+report.Timeline(false)), nil)
	for _, p := range probes() {
		limited, cancel := context.WithTimeout(ctx, 15*time.Second)
		output, err := v.Query(limited, p.command[0], p.command[1:]...)
		cancel()
		b.add(p.name, output, err)
	}
	for _, pattern := range bundledFiles() {
		names, _ := filepath.Glob(v.Path(pattern)) // its only error is a bad pattern
		for _, name := range names {
			onNode := path.Join("/", strings.TrimPrefix(name, v.Path("/")))
			if host.HoldsSecret(v, onNode) {
				b.add("files"+onNode, nil, errors.New("left out, because it holds a secret"))
				continue
			}
			content, err := readEnd(name)
			if path.Ext(name) != ".log" { // a static pod keeps a setting after it has left the spec
				redact.Remember(redact.Find(string(content))...)
			}
			b.add("files"+onNode, content, err)
		}
	}
	b.add("missing.txt", []byte(strings.Join(b.missing, "\n")), nil)
	return b.missing, errors.Join(b.err, ctx.Err(), b.archive.Close(), zipped.Close())
}

type bundle struct {
	archive *tar.Writer
	made    time.Time
	missing []string
	// err is the first failure to write.
	err error
}

func (b *bundle) add(name string, content []byte, unavailable error) {
	if unavailable != nil {
		b.missing = append(b.missing, fmt.Sprintf("%s: %v", name, unavailable))
		return
	}
	if len(content) > maxBytes {
		// Drop the partial first line: it could hold a secret without the field name that masking looks for.
		_, content, _ = bytes.Cut(content[len(content)-maxBytes:], []byte("\n"))
	}
	text := redact.Controls(redact.Secrets(string(content)))
	if b.err == nil {
		b.err = b.archive.WriteHeader(&tar.Header{Name: "nodeboot-bundle/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: b.made})
	}
	if b.err == nil {
		_, b.err = io.WriteString(b.archive, text)
	}
}

// readEnd returns the end of a file. Of a long one it reads over maxBytes, so that add sees that it was cut.
func readEnd(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var info fs.FileInfo
	if info, err = file.Stat(); err == nil && info.Size() > maxBytes {
		_, err = file.Seek(-maxBytes-1, io.SeekEnd)
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(file, 2*maxBytes))
}
