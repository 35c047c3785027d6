package validate

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

var (
	systemConfig = regexp.MustCompile(`^/(?:etc|run|usr/lib|usr/local/lib)/(sysctl|modprobe)\.d/[^/]*\.conf$`)
	execStart    = regexp.MustCompile(`(?m)^\s*ExecStart\s*=`)
	kubeletArgs  = regexp.MustCompile(`(?m)^\s*Environment\s*=.*\b(KUBELET_\w+_ARGS)=[^\s"']`)
	// publicSetting matches the settings of a unit that systemd shows to every user, whatever the file's mode.
	publicSetting = regexp.MustCompile(`(?m)^\s*(?:Environment|Exec\w+)\s*=(?:.*\\\n)*.*`)
	// stubbedModule matches the line by which hardening guides keep a module from loading.
	stubbedModule = regexp.MustCompile(`(?m)^\s*install\s+(\S+)\s+\S*\b(?:true|false)\s*$`)
)

// checkContent refuses an entry of files that has a path of its own, and still undoes the agent's
// work or has no effect. content is empty if it comes from SSM.
func (p profile) checkContent(entry *yamldoc.Value, name, content string) {
	at, system := entry.Get("content"), systemConfig.FindStringSubmatch(name)
	if strings.Contains(name, "/systemd/system/") && redact.HoldsSecret(strings.Join(publicSetting.FindAllString(content, -1), "\n")) {
		p.refuse(at, "systemctl show prints Environment= and Exec lines for every user, so they hold no password or token; "+
			"put it in a file of its own, and name that in EnvironmentFile=")
	}
	switch dir, base := path.Dir(name), path.Base(name); {
	case dir == kubeadm.ManifestDir && !strings.HasPrefix(base, "."): // the kubelet reads every other name, etcd.yaml.bak too
		p.checkStaticPod(at, content)
	case dir == path.Dir(kubelet.DropIn) && path.Ext(base) == ".conf":
		p.checkKubeletDropIn(at, name, content)
	case containerd.IsDropIn(dir+"/any.toml") && !containerd.IsDropIn(name):
		p.checkImported(entry.Get("path"), name)
	case system != nil && system[1] == "modprobe":
		p.checkModprobeFile(at, content)
	// The agent's file overrides those that sort before it. sysctl --system reads sysctl.conf last.
	case system != nil && base > path.Base(kernel.SysctlFile), name == "/etc/sysctl.conf":
		p.checkSysctlFile(at, content)
	}
}

func (p profile) checkStaticPod(at *yamldoc.Value, content string) {
	var pod struct {
		Kind     string
		Metadata struct{ Name, Namespace string }
	}
	switch err := yaml.Unmarshal([]byte(content), &pod); {
	case err != nil:
		p.refuse(at, "the kubelet would skip this static pod, which is not a Pod in YAML: %s", describe(err))
	case pod.Kind != "" && pod.Kind != "Pod":
		p.refuse(at, "the kubelet runs only a Pod from this directory; use manifests for a %s", yamldoc.Quote(pod.Kind))
	case pod.Metadata.Namespace == "kube-system" && slices.Contains(revision.StaticPods(), pod.Metadata.Name):
		p.refuse(at, "this static pod would take the place of kubeadm's %s; %s", pod.Metadata.Name, useClusterConfiguration)
	}
}

func (p profile) checkKubeletDropIn(at *yamldoc.Value, name, content string) {
	if name > kubelet.DropIn && execStart.MatchString(content) {
		p.refuse(at, "this ExecStart would replace the kubelet's command line, which the agent writes; use kubelet.extraArgs")
	} else if variable := kubeletArgs.FindStringSubmatch(content); variable != nil && !p.cluster.Adopt {
		p.refuse(at, "%s is not read by the kubelet's unit; use kubelet.extraArgs", variable[1])
	}
}

// checkImported refuses a file among containerd's drop-ins that containerd would not read.
func (p profile) checkImported(at *yamldoc.Value, name string) {
	imported := slices.ContainsFunc(p.entries("containerd", "config", "imports"), func(pattern *yamldoc.Value) bool {
		matched, _ := path.Match(path.Base(pattern.Text()), path.Base(name)) // a bad pattern imports nothing
		return matched
	})
	if !imported && !slices.Contains([]string{".crt", ".key", ".pem"}, path.Ext(name)) {
		p.refuse(at, "containerd reads only *.toml in this directory; end the name with .toml, or choose another directory")
	}
}

func (p profile) checkModprobeFile(at *yamldoc.Value, content string) {
	needed := kernel.Modules(p.Modules).All()
	for _, line := range stubbedModule.FindAllStringSubmatch(content, -1) {
		// modprobe takes - and _ for one another.
		same := func(module string) bool {
			return strings.ReplaceAll(module, "-", "_") == strings.ReplaceAll(line[1], "-", "_")
		}
		if slices.ContainsFunc(needed, same) {
			p.refuse(at, "this keeps the module %s from loading, which Kubernetes or modules needs; leave that line out", yamldoc.Quote(line[1]))
			return
		}
	}
}

func (p profile) checkSysctlFile(at *yamldoc.Value, content string) {
	needed := kernel.Forwarding()
	for line := range strings.Lines(content) {
		key, value, isSetting := strings.Cut(line, "=") // a comment's key matches no setting
		if name := needed.ChangedBy(strings.TrimPrefix(strings.TrimSpace(key), "-"), value); isSetting && name != "" {
			p.refuse(at, "pods and Services need %s to be 1, and this file overrides the agent's; leave that line out, and use sysctls for the others", name)
		}
	}
}
