// Package kubelet owns the kubelet's settings and credentials, and says why it exits.
//
// kubeadm's files under /var/lib/kubelet stay kubeadm's. The agent's settings are in drop-ins that
// override them, so neither undoes the other.
package kubelet

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// Unit is the kubelet's systemd unit.
	Unit = "kubelet.service"
	// DropIn is on every node whose kubelet the agent set up.
	DropIn = "/etc/systemd/system/kubelet.service.d/20-nodeboot.conf"

	// ConfigDir holds the drop-ins of the kubelet's configuration.
	ConfigDir  = "/etc/kubernetes/nodeboot/kubelet.conf.d"
	configFile = ConfigDir + "/50-nodeboot.conf"
	labelsFile = "/etc/kubernetes/nodeboot/labels.env"
)

// Settings is all that the agent decides about one node's kubelet.
type Settings struct {
	kubeadm.Kubelet
	NodeName string
	Address  netip.Addr
	Labels   map[string]string
	Taints   []corev1.Taint
	// StartupTaints are added to Taints for the machine's first Node only.
	StartupTaints []corev1.Taint
}

// configHeader shows which of the agent's defaults a node was set up with. Raise its number when they change.
const configHeader = "# Written by nodeboot, with its defaults number 2.\n"

// MarkNewDefaults marks some changes as new defaults, if the node was set up by an agent with other ones.
func MarkNewDefaults(v host.View, changes []host.Change) {
	if len(changes) == 0 {
		return
	}
	text, err := v.ReadFile(configFile)
	for i := range changes {
		changes[i].NewDefault = err == nil && !bytes.HasPrefix(text, []byte(configHeader))
	}
}

// Service returns the unit with the files that it must restart for.
func (s Settings) Service() (unit.Service, error) {
	config, err := kubeadm.KubeletConfig(s.Kubelet)
	return unit.Service{Unit: Unit, Files: []host.File{
		{Path: DropIn, Data: s.dropIn(), Mode: 0o600},
		{Path: configFile, Data: append([]byte(configHeader), config...), Mode: 0o600},
	}}, err
}

const unitText = `# Written by nodeboot. The command line is in kubelet.service.d.
[Unit]
Description=kubelet, the Kubernetes node agent
After=network.target containerd.service

[Service]
ExecStart=kubelet

[Install]
WantedBy=multi-user.target
`

// UnitFile returns the unit's own file, unless a package has brought one.
func UnitFile(v host.View) []host.File {
	if v.Exists("/usr/lib/systemd/system/"+Unit) || v.Exists("/lib/systemd/system/"+Unit) {
		return nil
	}
	return []host.File{{Path: "/etc/systemd/system/" + Unit, Data: []byte(unitText), Mode: 0o600}}
}

// Registration returns the files that the kubelet uses only when it creates its Node. A change to them
// needs no restart, because the steward sets the labels and taints of an existing Node.
func (s Settings) Registration() ([]host.File, error) {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if maySet(key) {
			labels = append(labels, key+"="+s.Labels[key])
		}
	}
	joined := strings.Join(labels, ",")
	if !regexp.MustCompile(`^[\w./=,-]*$`).MatchString(joined) {
		return nil, fault.Fail("the labels %q hold a character that no label may", joined)
	}
	taints, err := kubeadm.KubeletTaints(s.Taints)
	return []host.File{
		{Path: labelsFile, Data: []byte("NODE_LABELS=" + joined + "\n")},
		{Path: ConfigDir + "/40-taints.conf", Data: taints},
	}, err
}

// maySet reports whether a kubelet may give itself a label. Any other label makes the kubelet exit.
func maySet(key string) bool {
	prefix, _, prefixed := strings.Cut(key, "/")
	reserved := strings.HasSuffix("."+prefix, ".kubernetes.io") || strings.HasSuffix("."+prefix, ".k8s.io")
	return !prefixed || !reserved || kubeletapis.IsKubeletLabel(key)
}

const dropIn = `# Written by nodeboot from the cluster's spec. Edits here are undone.
[Unit]
# The kubelet starts once this node has credentials, and not before.
ConditionPathExists=%s
StartLimitIntervalSec=0

[Service]
EnvironmentFile=%s
Restart=always
RestartSec=2
ExecStart=
ExecStart=kubelet --node-labels=${NODE_LABELS} \
  %s
`

func (s Settings) dropIn() []byte {
	args := []string{
		"--kubeconfig=" + kubeadm.KubeletConf,
		"--config=" + kubeadm.KubeletConfigFile,
		"--config-dir=" + ConfigDir,
		"--hostname-override=" + s.NodeName,
		"--node-ip=" + s.Address.String(),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Flags)) {
		args = append(args, "--"+name+"="+s.Flags[name])
	}
	for i, arg := range args {
		args[i] = quote(arg)
	}
	return fmt.Appendf(nil, dropIn, kubeadm.KubeletConf, labelsFile, strings.Join(args, " \\\n  "))
}

// quote makes systemd pass text as one argument, and expand nothing in it.
func quote(arg string) string {
	var quoted strings.Builder
	for _, b := range []byte(arg) {
		switch {
		case b == '%' || b == '$':
			quoted.Write([]byte{b, b})
		case b <= ' ' || b >= 0x7f || strings.IndexByte(`"'\;`, b) >= 0:
			fmt.Fprintf(&quoted, `\x%02x`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	return quoted.String()
}
