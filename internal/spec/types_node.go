package spec

import (
	"cmp"
	"io/fs"
	"strconv"
	"time"
)

// Role is what a node does in the cluster.
type Role string

// The roles.
const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
)

// ProfileSpec is a profile as written, before the defaults are merged in.
// Most callers want a [Profile].
type ProfileSpec struct {
	Role         Role              `yaml:"role" enum:"control-plane,worker" doc:"What these nodes do. Required, unless the profile is named after its role."`
	Match        map[string]string `yaml:"match" doc:"EC2 tags that select this profile. All must match; * stands for any text and ? for one character."`
	NodeSettings `yaml:",inline"`
}

// Profile is everything the spec asks of one kind of node.
type Profile struct {
	Name string
	Role Role
	NodeSettings
}

// The values of [NodeSettings.NodeName]. NameFromTag is followed by the tag's key.
const (
	NameFromPrivateDNS = "private-dns"
	NameFromInstanceID = "instance-id"
	NameFromTag        = "tag:"
)

// NodeSettings holds the settings that defaults and profiles share.
type NodeSettings struct {
	NodeName      string            `yaml:"nodeName" doc:"Where the node's name comes from: private-dns (the default), instance-id or tag:KEY."`
	Labels        map[string]string `yaml:"labels" doc:"Node labels, node-role.kubernetes.io/* included."`
	Taints        []Taint           `yaml:"taints" doc:"Node taints, each key=value:Effect, key:Effect or written out. Control planes also get kubeadm's own."`
	StartupTaints []Taint           `yaml:"startupTaints" doc:"Taints that a new Node starts with, for a controller to remove. They are never put back."`
	Timezone      string            `yaml:"timezone" doc:"An IANA time zone, such as Asia/Seoul. By default, the image's."`
	Modules       []string          `yaml:"modules" doc:"Kernel modules to load, besides those Kubernetes needs."`
	Sysctls       map[string]string `yaml:"sysctls" doc:"Kernel settings, besides those Kubernetes needs."`
	Packages      []string          `yaml:"packages" doc:"OS packages to install with apt or dnf."`
	Files         []File            `yaml:"files" doc:"Files to write. A profile's file replaces a default one at the same path."`
	Commands      []Command         `yaml:"commands" doc:"Commands to run, in order. A profile's command replaces a default one of the same name."`
	KubeconfigFor []string          `yaml:"kubeconfigFor" doc:"Users of a control plane who get an admin ~/.kube/config. One who doesn't exist is a warning."`
	PodIMDS       PodIMDS           `yaml:"podIMDS" enum:"block,allow" doc:"Whether pods outside the host's network may reach IMDS, and so use the node's role. By default they may not, unless the profile has a Terraform pool with hop_limit = 2."`
	Proxy         Proxy             `yaml:"proxy" doc:"The HTTP proxy for downloads and image pulls."`
	Kubelet       Kubelet           `yaml:"kubelet" doc:"Kubelet settings."`
	Containerd    Containerd        `yaml:"containerd" doc:"containerd settings."`
	Disks         Disks             `yaml:"disks" doc:"Instance store and data volumes."`

	ScaleInTimeout *time.Duration `yaml:"scaleInTimeout" doc:"How long a node that Auto Scaling takes away may wait for disruption budgets and grace periods. 1h by default; from 1m to 16h."`
}

// ScaleInLimit is ScaleInTimeout, or its default.
func (n NodeSettings) ScaleInLimit() time.Duration { return *cmp.Or(n.ScaleInTimeout, new(time.Hour)) }

// PodIMDS says whether pods may reach the instance metadata service. It is empty if the spec doesn't say.
type PodIMDS string

// The values of [NodeSettings.PodIMDS].
const (
	BlockIMDS PodIMDS = "block"
	AllowIMDS PodIMDS = "allow"
)

// Taint is a Node taint.
type Taint struct {
	Key    string `yaml:"key" required:"true" doc:"The taint's key."`
	Value  string `yaml:"value" doc:"The taint's value."`
	Effect string `yaml:"effect" required:"true" enum:"NoSchedule,PreferNoSchedule,NoExecute" doc:"What happens to pods that don't tolerate it."`
}

// String gives the form that kubectl and the kubelet take.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// Identity is what no two taints of a Node share.
func (t Taint) Identity() string { return t.Key + ":" + t.Effect }

// Text is a value that the spec either holds, or leaves in SSM as a secret.
type Text struct {
	// Plain is the value, unless SSM is set.
	Plain string
	// SSM names the parameter that holds the value.
	SSM string
}

// File is a file that the user wants on the node.
type File struct {
	Path    string      `yaml:"path" required:"true" doc:"An absolute path."`
	Content Text        `yaml:"content" doc:"The whole text. Every node can read the spec, so give a secret as {ssm: NAME}."`
	Mode    fs.FileMode `yaml:"mode" default:"0644" doc:"Permissions in octal, quoted or not. If the content is from SSM, or holds a password, token or private key, the default is 0600."`
}

// Private reports whether the file's mode keeps some users from reading it.
func (f File) Private() bool { return f.Mode != 0 && f.Mode&0o004 == 0 }

// When places a command before or after the node joins.
type When string

// The places of a command.
const (
	BeforeJoin When = "before-join"
	AfterJoin  When = "after-join"
)

// Argv is a program and its arguments. A plain string in the spec is the
// user's own shell script, and becomes /bin/sh -c SCRIPT.
type Argv []string

// Command is a task that no other field covers, with a check that says whether it is done.
type Command struct {
	Name    string        `yaml:"name" required:"true" doc:"A short name, shown in status."`
	Run     Argv          `yaml:"run" required:"true" doc:"What to run as root: a list of arguments, or a string for /bin/sh."`
	Check   Argv          `yaml:"check" required:"true" doc:"Exits 0 when the work is done. It must change nothing: plan runs it too."`
	When    When          `yaml:"when" default:"before-join" enum:"before-join,after-join" doc:"Whether it runs before or after the node joins."`
	Timeout time.Duration `yaml:"timeout" default:"10m" doc:"How long run may take before it is killed. At least 1s. check gets 30s at most."`
}

// Proxy is an HTTP proxy. The zero value means none.
type Proxy struct {
	HTTP    string   `yaml:"http" doc:"The proxy's URL for plain HTTP."`
	HTTPS   string   `yaml:"https" doc:"The proxy's URL for HTTPS."`
	NoProxy []string `yaml:"noProxy" doc:"More hosts, domains and ranges to reach directly."`
}

// Kubelet tunes the kubelet. The keys of ExtraArgs have no leading dashes.
type Kubelet struct {
	Config    map[string]any    `yaml:"config" doc:"Fields of the v1beta1 KubeletConfiguration, merged last."`
	ExtraArgs map[string]string `yaml:"extraArgs" doc:"Command-line flags, by name."`
}

// ProtectsKernelDefaults reports whether the kubelet is told to exit on the kernel settings that it would otherwise change.
func (k Kubelet) ProtectsKernelDefaults() bool {
	if flag, err := strconv.ParseBool(cmp.Or(k.ExtraArgs["protect-kernel-defaults"], k.ExtraArgs["protect_kernel_defaults"])); err == nil {
		return flag
	}
	return k.Config["protectKernelDefaults"] == true
}

// Containerd tunes the runtime. Its versions are like "2.3.7", never with a "v", or empty.
type Containerd struct {
	Version     string              `yaml:"version" doc:"A full version of containerd, from 1.7, such as 2.3.8. By default, what the machine has."`
	RuncVersion string              `yaml:"runcVersion" doc:"A full version of runc, such as 1.5.4. By default, what the machine has."`
	Mirrors     map[string][]Mirror `yaml:"mirrors" doc:"Mirrors by registry host, tried in order. Each is a URL, or written out. The host _default stands for every registry."`
	Config      map[string]any      `yaml:"config" doc:"The tables of config.toml, written as YAML and merged last."`
}

// Mirror is a registry that is asked for another registry's images.
type Mirror struct {
	URL      string     `yaml:"url" required:"true" doc:"The mirror's URL, with no password in it."`
	Username Text       `yaml:"username" doc:"The user to log in as."`
	Password *SecretRef `yaml:"password" doc:"That user's password or token."`
	CA       Text       `yaml:"ca" doc:"The certificate authority to trust for this mirror, in PEM."`
}
