package spec

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // so that a spec is judged alike on every machine
)

var (
	zoneName     = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)
	moduleName   = regexp.MustCompile(`^\w[\w-]*$`)
	sysctlName   = regexp.MustCompile(`^[a-z]\w*([./][\w@:-]+)+$`)
	packageName  = regexp.MustCompile(`^[A-Za-z0-9]([\w.+:=~-]*[\w+~])?$`)
	userName     = regexp.MustCompile(`^\w[\w.@-]{0,63}$`)
	flagName     = regexp.MustCompile(`^(--)?[a-z][a-z0-9_-]*$`)
	registryHost = regexp.MustCompile(`^(_default|[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?)$`)
	noProxyEntry = regexp.MustCompile(`^[\w.*:/\[\]-]+$`)
)

func (r *reader) checkProfiles(v *value, c *Cluster) {
	minor := c.kubernetesMinor()
	r.checkNode(v.get("defaults"), &c.Defaults, minor)

	profiles := v.get("profiles")
	if len(c.Profiles) == 0 {
		c.Profiles = map[string]ProfileSpec{string(ControlPlane): {Role: ControlPlane}, string(Worker): {Role: Worker}}
		return
	}
	names, matches := map[string]*value{}, map[string]*value{}
	allWorkers := true
	for _, at := range profiles.children {
		p := c.Profiles[at.key]
		r.checkKey(at, simpleName, "a profile name: use at most 63 letters, digits, '-', '_' and '.'")
		r.checkUnique(names, at, strings.ToLower(at.key), "name, but for letter case,")
		if p.Role == "" && (at.key == string(ControlPlane) || at.key == string(Worker)) {
			p.Role = Role(at.key)
		}
		if p.Role == "" {
			r.report(at.get("role"), "role is required: control-plane or worker")
		}
		allWorkers = allWorkers && p.Role == Worker
		r.checkMatch(at.get("match"), p.Match, matches)
		r.checkNode(at, &p.Node, minor)
		c.Profiles[at.key] = p
	}
	if allWorkers {
		r.report(profiles, "no profile has the role control-plane, so no node could start or serve the cluster")
	}
}

func (r *reader) checkMatch(v *value, match map[string]string, seen map[string]*value) {
	for _, pattern := range v.children {
		if pattern.key == "" || !printable(pattern.key) {
			r.report(pattern, "not a tag's key")
		}
		r.checkLine(pattern)
	}
	if len(match) > 0 {
		// fmt prints a map in the order of its keys.
		r.checkUnique(seen, v, fmt.Sprintf("%q", match), "match")
	}
}

func (r *reader) checkNode(v *value, n *Node, minor int) {
	r.checkNodeName(v.get("nodeName"), n.NodeName)
	r.checkLabels(v.get("labels"))
	seen := map[string]*value{}
	for i, at := range v.get("taints").items()[:len(n.Taints)] {
		if t := n.Taints[i]; t.Key != "" || at.kind == scalar {
			r.checkLabel(at, t.Key, t.Value)
			r.checkUnique(seen, at, t.Key+":"+t.Effect, "key and effect")
		}
	}
	if n.Timezone != "" {
		if _, err := time.LoadLocation(n.Timezone); err != nil || n.Timezone == "Local" || !zoneName.MatchString(n.Timezone) {
			r.report(v.get("timezone"), "unknown time zone %s; want an IANA name such as Asia/Seoul or UTC", quote(n.Timezone))
		}
	}
	r.checkEach(v.get("modules"), moduleName, "a kernel module's name")
	r.checkEach(v.get("packages"), packageName, "a package's name")
	r.checkEach(v.get("kubeconfigFor"), userName, "a user's name")
	for _, sysctl := range v.get("sysctls").children {
		r.checkKey(sysctl, sysctlName, "a kernel setting such as fs.file-max")
		if sysctl.text() == "" {
			r.report(sysctl, "has no value")
		}
		if strings.HasSuffix(sysctl.text(), `\`) {
			r.report(sysctl, "ends in a backslash, which would join it to the next line")
		}
		// The kernel itself prints several numbers with tabs between them.
		if !printable(strings.ReplaceAll(sysctl.text(), "\t", " ")) {
			r.checkLine(sysctl)
		}
	}
	r.checkFiles(v.get("files"))
	r.checkCommands(v.get("commands"), n.Commands)

	r.checkURL(v.get("proxy", "http"), "http", "https", "socks5")
	r.checkURL(v.get("proxy", "https"), "http", "https", "socks5")
	r.checkEach(v.get("proxy", "noProxy"), noProxyEntry, "one host, domain or range; give each as an entry of a list")
	r.checkKubeletFlags(v.get("kubelet", "extraArgs"), &n.Kubelet, minor)
	for _, registry := range v.get("containerd", "mirrors").children {
		r.checkKey(registry, registryHost, "a registry's host, or _default")
		for _, mirror := range registry.items() {
			r.checkURL(mirror, "https", "http")
		}
	}
}

func (r *reader) checkNodeName(v *value, source string) {
	key, fromTag := strings.CutPrefix(source, NameFromTag)
	switch {
	case fromTag && (key == "" || key != strings.TrimSpace(key) || !printable(key)):
		r.report(v, "want a tag's key straight after the colon, such as tag:Name")
	case !fromTag && source != "":
		r.checkChoice(v, "source of the name", source, []string{NameFromPrivateDNS, NameFromInstanceID, NameFromTag + "KEY"})
	}
}

func (r *reader) checkFiles(v *value) {
	seen := map[string]*value{}
	for _, file := range v.items() {
		at := file.get("path")
		if at.empty() {
			continue
		}
		name := at.text()
		if !path.IsAbs(name) || path.Clean(name) != name || name == "/" || !printable(name) {
			r.report(at, "%s is not a file's absolute path, free of .., // and control characters", quote(name))
		}
		for _, owned := range []string{"/etc/kubernetes/pki/ca.", "/etc/kubernetes/pki/sa.", "/etc/kubernetes/pki/etcd/", "/var/lib/etcd/", "/var/lib/nodeboot/"} {
			if strings.HasPrefix(name+"/", owned) {
				r.report(at, "%s is the cluster's own state, which files may not overwrite", quote(name))
			}
		}
		r.checkUnique(seen, at, name, "path")
	}
}

func (r *reader) checkCommands(v *value, commands []Command) {
	seen := map[string]*value{}
	for i, at := range v.items()[:len(commands)] {
		c := commands[i]
		r.checkLine(at.get("name"))
		r.checkUnique(seen, at.get("name"), c.Name, "name")
		if strings.ContainsRune(strings.Join(slices.Concat(c.Run, c.Check), ""), 0) {
			r.report(at, "an argument can't hold a NUL character")
		}
	}
}

func (r *reader) checkKubeletFlags(v *value, k *Kubelet, minor int) {
	seen := map[string]*value{}
	for _, flag := range v.children {
		name := strings.TrimPrefix(flag.key, "--")
		r.checkKey(flag, flagName, "a flag's name")
		r.checkLine(flag)
		r.checkUnique(seen, flag, name, "flag")
		if instead := agentsFlag(name); instead != "" {
			r.report(flag, "the agent sets --%s; %s", name, instead)
		}
		if since := KubeletFlagRemovedIn(name); since != 0 && minor >= since {
			r.report(flag, "Kubernetes 1.%d removed --%s, and the kubelet exits if it is given", since, name)
		}
	}
	for _, flag := range slices.Collect(maps.Keys(k.ExtraArgs)) {
		if name, dashed := strings.CutPrefix(flag, "--"); dashed {
			k.ExtraArgs[name] = k.ExtraArgs[flag]
			delete(k.ExtraArgs, flag)
		}
	}
}

// agentsFlag says what to use in place of a flag that the agent owns, or "".
func agentsFlag(name string) string {
	switch name {
	case "node-labels":
		return "use labels"
	case "register-with-taints":
		return "use taints"
	case "hostname-override":
		return "use nodeName"
	case "config":
		return "use kubelet.config"
	case "provider-id", "kubeconfig", "bootstrap-kubeconfig":
		return "leave it out"
	}
	return ""
}

// KubeletFlagRemovedIn returns the first minor version of Kubernetes whose
// kubelet exits when given the flag, or 0. [Parse] can judge only by the
// spec's version or the agent's pin, so a node asks again for its own.
func KubeletFlagRemovedIn(name string) int {
	name = strings.ReplaceAll(name, "_", "-") // the kubelet takes either
	switch name {
	case "network-plugin", "network-plugin-mtu", "cni-bin-dir", "cni-conf-dir", "cni-cache-dir",
		"docker-endpoint", "image-pull-progress-deadline", "dynamic-config-dir":
		return 24
	case "logtostderr", "alsologtostderr", "log-dir", "log-file", "log-file-max-size":
		return 26
	case "container-runtime":
		return 27
	case "pod-infra-container-image":
		return 35
	case "containerd", "containerd-namespace", "machine-id-file", "boot-id-file", "global-housekeeping-interval":
		return 37
	}
	if strings.HasPrefix(name, "storage-driver-") {
		return 37
	}
	return 0
}
