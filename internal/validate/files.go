package validate

import (
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	useClusterConfiguration = "use kubernetes.clusterConfiguration"
	useKubeletFields        = "use kubelet.config or kubelet.extraArgs"
)

// owned is a set of paths that the agent, kubeadm or the kubelet writes.
type owned struct {
	// dir holds them. They are its entries that fit one of the patterns, and all below those.
	dir      string
	patterns string
	// what and instead complete "PATH is ...; ...".
	what, instead string
}

// ownedPaths lists the owned paths that are not among a profile's rendered files. The first entry that fits gives the advice.
func (p profile) ownedPaths() []owned {
	const (
		agents   = "the agent's own"
		programs = "agent kubeadm kubelet kubectl containerd containerd-shim-runc-v2 ctr runc crictl"
		program  = "a program that the agent installs"
		version  = "use kubernetes.version, or artifacts.mirror for a build of your own"
		units    = "nodeboot.service kubelet.service containerd.service"
		unit     = "a unit that the agent relies on"
		dropIn   = "add a drop-in under /etc/systemd/system/UNIT.d"
	)
	all := []owned{
		{kubeadm.ManifestDir, strings.Join(revision.StaticPods(), ".yaml ") + ".yaml", "a static pod that kubeadm writes for each control plane", useClusterConfiguration},
		{kubeadm.Dir, "admin.conf super-admin.conf kubelet.conf bootstrap-kubelet.conf controller-manager.conf scheduler.conf",
			"a kubeconfig that holds this node's credentials", "use kubernetes.endpoint for the address, or kubeconfigFor to give a user access"},
		{kubeadm.PKIDir, "ca.* sa.* etcd apiserver.* apiserver-etcd-client.* apiserver-kubelet-client.* front-proxy-ca.* front-proxy-client.*",
			"a part of the cluster's PKI", "use kubernetes.certSANs for more names, or kubernetes.clusterConfiguration"},
		{"/etc/kubernetes/nodeboot", "kubelet.conf.d", agents, "use kubelet.config"},
		{"/etc/kubernetes/nodeboot", "labels.env", agents, "use labels"},
		{"/etc/kubernetes/nodeboot", "*.*", agents, "choose another directory"},
		{kubeadm.KubeletDir, "config.yaml instance-config.yaml kubeadm-flags.env", "written by kubeadm", useKubeletFields},
		{kubeadm.KubeletDir, "pki pods *_state", "the kubelet's own state", useKubeletFields},
		{"/etc/nodeboot", "agent.yaml", agents, "write it in user-data"},
		{"/etc/nodeboot", "proxy.env", agents, "use proxy"},
		{"/etc/nodeboot", "credential-providers.yaml", agents, "name a file of your own in kubelet.extraArgs.image-credential-provider-config"},
		{"/etc/containerd", "config.toml", "written by the agent", "use containerd.config, or a file in /etc/containerd/conf.d"},
		{"/etc/containerd", "proxy.env", "written by the agent", "use proxy"},
		{"/etc/sysctl.d", "*-nodeboot*.conf", agents, "use sysctls"},
		{"/etc/modules-load.d", "nodeboot.conf", agents, "use modules"},
		{"/etc", "hostname", "written by the agent", "use nodeName"},
		{"/etc", "hosts", "kept by the agent, which adds the node's name", "add your lines with commands"},
		{"/etc/systemd/system/kubelet.service.d", "*-nodeboot*.conf", agents, useKubeletFields + ", or a drop-in of another name"},
		{"/etc/systemd/system", units, unit, dropIn},
		{"/usr/lib/systemd/system", units, unit, dropIn},
		{"/usr/share", "nodeboot", agents, "use artifacts, or the add-ons' patches"},
		{"/var/lib", "nodeboot etcd containerd", "the node's own state", "choose another directory"},
		{"/run", "nodeboot containerd", "the node's own state", "choose another directory"},
		{"/", "proc sys dev", "the kernel's, and can't be replaced", "use sysctls, or commands"},
		{"/opt/cni/bin", "bandwidth bridge calico calico-ipam dhcp dummy firewall host-device host-local ipvlan loopback macvlan portmap ptp sbr static tap tuning vlan vrf", program, version},
		{artifact.CredentialProviderDir, "ecr-credential-provider", program, version},
	}
	for _, dir := range []string{"/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin"} {
		all = append(all, owned{dir, programs, program, version})
	}
	if !p.cluster.Adopt {
		for _, dir := range []string{"/etc/default", "/etc/sysconfig"} {
			all = append(all, owned{dir, "kubelet", "not read by the kubelet's unit", "use kubelet.extraArgs"})
		}
	}
	if p.cluster.CalicoEnabled() {
		all = append(all, owned{"/etc/cni/net.d", "10-calico.conflist calico-kubeconfig", "written by Calico", "use calico.mtu or calico.patches"})
	}
	if p.Timezone != "" {
		all = append(all, owned{"/etc", "localtime timezone", "written by the agent", "use timezone alone"})
	}
	if p.Role == spec.ControlPlane {
		for _, user := range p.KubeconfigFor {
			home := path.Join("/home", user)
			if user == "root" {
				home = "/root"
			}
			all = append(all, owned{home + "/.kube", "config", "the kubeconfig that kubeconfigFor asks for", "use only one of the two"})
		}
	}
	return all
}

func (o owned) has(name string) bool {
	rest, below := strings.CutPrefix(name, strings.TrimSuffix(o.dir, "/")+"/")
	entry, _, _ := strings.Cut(rest, "/")
	return below && slices.ContainsFunc(strings.Fields(o.patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, entry) // its only error is a bad pattern
		return matched
	})
}

// resolveLinks follows the links that every supported distribution has.
func resolveLinks(name string) string {
	for link, target := range map[string]string{"/bin/": "/usr/bin/", "/sbin/": "/usr/sbin/", "/lib/": "/usr/lib/", "/var/run/": "/run/"} {
		if rest, ok := strings.CutPrefix(name+"/", link); ok {
			return path.Clean(target + rest)
		}
	}
	return name
}

// file returns the entry of files that is in force for a path.
func (p profile) file(name string) *yamldoc.Value {
	for _, entry := range slices.Backward(p.entries("files")) {
		if entry.Get("path").Text() == name {
			return entry
		}
	}
	return p.own
}

// checkFiles refuses a file that something else on the node writes too. rendered are the paths
// of the agent's own files.
func (p profile) checkFiles(rendered []string) {
	if len(p.Files) == 0 {
		return
	}
	reserved := p.ownedPaths()
	directories := map[string]bool{}
	entryAt := map[string]*yamldoc.Value{}
	addDirectories := func(name string) {
		for dir := path.Dir(name); !directories[dir]; dir = path.Dir(dir) {
			directories[dir] = true
		}
	}
	for _, entry := range p.entries("files") {
		entryAt[entry.Get("path").Text()] = entry
	}
	for _, name := range rendered {
		instead := "use the spec's own field for it, or a drop-in of another name"
		if strings.HasPrefix(name, containerd.MirrorDir) {
			instead = "use containerd.mirrors alone for this registry"
		}
		reserved = append(reserved, owned{path.Dir(name), path.Base(name), "written by the agent", instead})
	}
	for _, o := range reserved {
		addDirectories(o.dir + "/entry")
	}
	for _, f := range p.Files {
		addDirectories(resolveLinks(f.Path))
	}

	for _, f := range p.Files {
		entry, name := entryAt[f.Path], resolveLinks(f.Path)
		if entry == nil || !path.IsAbs(name) {
			continue // package spec has refused it
		}
		at := entry.Get("path")
		switch i := slices.IndexFunc(reserved, func(o owned) bool { return o.has(name) }); {
		case i >= 0:
			p.refuse(at, "%s is %s; %s", yamldoc.Quote(f.Path), reserved[i].what, reserved[i].instead)
		case directories[name] || name == containerd.MirrorDir || containerd.IsDropIn(name+"/any.toml"):
			p.refuse(at, "%s is a directory on the node; name a file in it", yamldoc.Quote(f.Path))
		case name != f.Path && entryAt[name] != nil:
			p.refuse(at, "this is the same file as on line %d; keep one of the two", entryAt[name].Line)
		case len(name) > 1024 || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > 200 }):
			p.refuse(at, "over the limit of 1024 bytes for a path, or of 200 for a name in it")
		default:
			p.checkContent(entry, name, f.Content.Plain)
		}
		if mode := entry.Get("mode"); !mode.Empty() && strings.Trim(mode.Text(), "0o") == "" {
			p.refuse(mode, "the agent writes no file with mode 0; use 0400")
		}
	}
}
