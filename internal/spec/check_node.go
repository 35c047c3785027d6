package spec

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // so that a spec is judged alike on every machine

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

var (
	zoneName     = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)
	moduleName   = regexp.MustCompile(`^\w[\w-]*$`)
	sysctlName   = regexp.MustCompile(`^[a-z]\w*([./][\w@:*?-]+)+$`)
	packageName  = regexp.MustCompile(`^[A-Za-z0-9]([\w.+:=~-]*[\w+~])?$`)
	userName     = regexp.MustCompile(`^\w[\w.@-]{0,63}$`)
	registryHost = regexp.MustCompile(`^(_default|[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?)$`)
	noProxyEntry = regexp.MustCompile(`^[\w.*:/\[\]-]+$`)
)

func (r *reader) checkProfiles(v *yamldoc.Value, c *Cluster) {
	minor := c.kubernetesMinor()
	r.checkNode(v.Get("defaults"), &c.Defaults, minor)
	defaultStartup := v.Get("defaults", "startupTaints")
	r.checkStartupTaints(defaultStartup, c.Defaults.StartupTaints, c.Defaults.Taints)

	profiles := v.Get("profiles")
	if len(c.Profiles) == 0 {
		c.Profiles = map[string]ProfileSpec{string(ControlPlane): {Role: ControlPlane}, string(Worker): {Role: Worker}}
		return
	}
	names, matches := map[string]*yamldoc.Value{}, map[string]*yamldoc.Value{}
	allWorkers := true
	for _, at := range profiles.Children {
		p := c.Profiles[at.Key]
		r.checkKey(at, simpleName, "a profile name: use at most 63 letters, digits, '-', '_' and '.'")
		r.CheckUnique(names, at, strings.ToLower(at.Key), "name, but for letter case,")
		if p.Role == "" && (at.Key == string(ControlPlane) || at.Key == string(Worker)) {
			p.Role = Role(at.Key)
		}
		if p.Role == "" {
			r.Report(at.Get("role"), "role is required: control-plane or worker")
		}
		allWorkers = allWorkers && p.Role == Worker
		r.checkMatch(at.Get("match"), p.Match, matches)
		r.checkNode(at, &p.NodeSettings, minor)
		r.checkStartupTaints(defaultStartup, c.Defaults.StartupTaints, p.Taints)
		r.checkStartupTaints(at.Get("startupTaints"), p.StartupTaints, slices.Concat(c.Defaults.Taints, p.Taints))
		c.Profiles[at.Key] = p
	}
	if allWorkers {
		r.Report(profiles, "no profile has the role control-plane, so no node could start or serve the cluster")
	}
}

func (r *reader) checkMatch(v *yamldoc.Value, match map[string]string, seen map[string]*yamldoc.Value) {
	for _, pattern := range v.Children {
		if pattern.Key == "" || !printable(pattern.Key) {
			r.Report(pattern, "not a tag's key")
		}
		r.checkLine(pattern)
	}
	if len(match) > 0 {
		// fmt prints a map in the order of its keys.
		r.CheckUnique(seen, v, fmt.Sprintf("%q", match), "match")
	}
}

func (r *reader) checkNode(v *yamldoc.Value, n *NodeSettings, minor int) {
	r.checkNodeName(v.Get("nodeName"), n.NodeName)
	r.checkLabels(v.Get("labels"))
	r.checkTaints(v.Get("taints"), n.Taints)
	r.checkTaints(v.Get("startupTaints"), n.StartupTaints)
	r.checkVolumes(v.Get("disks", "volumes"))
	if n.Timezone != "" {
		if _, err := time.LoadLocation(n.Timezone); err != nil || n.Timezone == "Local" || !zoneName.MatchString(n.Timezone) {
			r.Report(v.Get("timezone"), "unknown time zone %s; want an IANA name such as Asia/Seoul or UTC", yamldoc.Quote(n.Timezone))
		}
	}
	// Auto Scaling holds an instance for 100 heartbeat timeouts at most, and the module's are ten minutes.
	if limit := n.ScaleInLimit(); limit < time.Minute || limit > 16*time.Hour {
		r.Report(v.Get("scaleInTimeout"), "must be from 1m to 16h")
	}
	r.checkEach(v.Get("modules"), moduleName, "a kernel module's name")
	r.checkEach(v.Get("packages"), packageName, "a package's name")
	r.checkEach(v.Get("kubeconfigFor"), userName, "a user's name")
	for _, sysctl := range v.Get("sysctls").Children {
		r.checkKey(sysctl, sysctlName, "a kernel setting such as fs.file-max")
		if sysctl.Text() == "" {
			r.Report(sysctl, "has no value")
		}
		if strings.HasSuffix(sysctl.Text(), `\`) {
			r.Report(sysctl, "ends in a backslash, which would join it to the next line")
		}
		// The kernel itself prints several numbers with tabs between them.
		if !printable(strings.ReplaceAll(sysctl.Text(), "\t", " ")) {
			r.checkLine(sysctl)
		}
	}
	r.checkFiles(v.Get("files"))
	r.checkCommands(v.Get("commands"), n.Commands)

	r.checkURL(v.Get("proxy", "http"), "http", "https", "socks5")
	r.checkURL(v.Get("proxy", "https"), "http", "https", "socks5")
	r.checkEach(v.Get("proxy", "noProxy"), noProxyEntry, "one host, domain or range; give each as an entry of a list")
	r.checkKubeletFlags(v.Get("kubelet", "extraArgs"), &n.Kubelet, minor)
	n.Containerd.Version = strings.TrimPrefix(n.Containerd.Version, "v")
	n.Containerd.RuncVersion = strings.TrimPrefix(n.Containerd.RuncVersion, "v")
	r.checkText(v.Get("containerd", "version"), fullVersion, "a full version such as "+ContainerdVersion)
	r.checkText(v.Get("containerd", "runcVersion"), fullVersion, "a full version such as 1.5.4")
	for _, registry := range v.Get("containerd", "mirrors").Children {
		r.checkKey(registry, registryHost, "a registry's host, or _default")
	}
}

func (r *reader) checkTaints(v *yamldoc.Value, taints []Taint) {
	seen := map[string]*yamldoc.Value{}
	for i, at := range v.Items()[:len(taints)] {
		if t := taints[i]; t.Key != "" || at.Kind == yamldoc.Scalar {
			r.checkLabel(at, t.Key, t.Value)
			r.CheckUnique(seen, at, t.Identity(), "key and effect")
		}
	}
}

// checkStartupTaints refuses a key that a profile has in both lists of taints, by itself or from the defaults.
func (r *reader) checkStartupTaints(v *yamldoc.Value, startup, lasting []Taint) {
	for i, at := range v.Items()[:len(startup)] {
		if key := startup[i].Key; key != "" && slices.ContainsFunc(lasting, func(t Taint) bool { return t.Key == key }) {
			r.Report(at, "the key %s is also in taints, which the steward puts back; keep it in one of the two lists", yamldoc.Quote(key))
		}
	}
}

func (r *reader) checkNodeName(v *yamldoc.Value, source string) {
	key, fromTag := strings.CutPrefix(source, NameFromTag)
	switch {
	case fromTag && (key == "" || key != strings.TrimSpace(key) || !printable(key)):
		r.Report(v, "want a tag's key straight after the colon, such as tag:Name")
	case !fromTag && source != "":
		r.CheckChoice(v, "source of the name", source, []string{NameFromPrivateDNS, NameFromInstanceID, NameFromTag + "KEY"})
	}
}

func (r *reader) checkFiles(v *yamldoc.Value) {
	seen := map[string]*yamldoc.Value{}
	for _, file := range v.Items() {
		at := file.Get("path")
		if at.Empty() {
			continue
		}
		name := at.Text()
		if !path.IsAbs(name) || path.Clean(name) != name || name == "/" || !printable(name) {
			r.Report(at, "%s is not a file's absolute path, free of .., // and control characters", yamldoc.Quote(name))
		}
		for _, owned := range []string{"/etc/kubernetes/pki/ca.", "/etc/kubernetes/pki/sa.", "/etc/kubernetes/pki/etcd/", "/var/lib/etcd/", "/var/lib/nodeboot/"} {
			if strings.HasPrefix(name+"/", owned) {
				r.Report(at, "%s is the cluster's own state, which files may not overwrite; set the PKI and etcd through kubernetes.clusterConfiguration, and bring data back with agent restore", yamldoc.Quote(name))
			}
		}
		r.CheckUnique(seen, at, name, "path")
	}
}

func (r *reader) checkCommands(v *yamldoc.Value, commands []Command) {
	seen := map[string]*yamldoc.Value{}
	for i, at := range v.Items()[:len(commands)] {
		c := commands[i]
		r.checkLine(at.Get("name"))
		r.CheckUnique(seen, at.Get("name"), c.Name, "name")
		r.checkInterval(at.Get("timeout"), c.Timeout, time.Second)
		if strings.ContainsRune(strings.Join(slices.Concat(c.Run, c.Check), ""), 0) {
			r.Report(at, "an argument can't hold a NUL character")
		}
	}
}
