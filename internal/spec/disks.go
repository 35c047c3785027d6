package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// ContainerdDir is where containerd keeps images, and containers' files.
const ContainerdDir = "/var/lib/containerd"

// Disks is what a node uses besides its root disk.
type Disks struct {
	InstanceStore *bool    `yaml:"instanceStore" doc:"Keep containerd's and the kubelet's data, and pods' logs, on the instance's NVMe instance store, if it has any. For new nodes only."`
	Volumes       []Volume `yaml:"volumes" doc:"EBS volumes to mount. A profile's volume replaces a default one at the same path."`
}

// UsesInstanceStore is InstanceStore, or its default.
func (d Disks) UsesInstanceStore() bool { return d.InstanceStore != nil && *d.InstanceStore }

// DataVolumes returns the volumes that may change on a running node: all but containerd's and etcd's.
func (d Disks) DataVolumes() []Volume {
	return slices.DeleteFunc(slices.Clone(d.Volumes), Volume.ForSystem)
}

// Filesystem is a kind of file system, as mkfs and blkid name it.
type Filesystem string

// The file systems that the agent makes.
const (
	Ext4 Filesystem = "ext4"
	XFS  Filesystem = "xfs"
)

// Volume is an EBS volume that something else attaches to the instance.
type Volume struct {
	Device     string     `yaml:"device" required:"true" doc:"The name that it is attached under in EC2, such as /dev/sdf."`
	Path       string     `yaml:"path" required:"true" doc:"Where to mount it: an absolute path with no files in it."`
	Filesystem Filesystem `yaml:"filesystem" default:"ext4" enum:"ext4,xfs" doc:"What a blank volume is formatted with. One that has a file system keeps it."`
}

// ForSystem reports whether the volume is for containerd's or etcd's data, which can't move while a node runs.
func (v Volume) ForSystem() bool { return v.Path == ContainerdDir || v.Path == kubeadm.EtcdDataDir }

// Within reports whether a clean path is dir, or lies below it.
func Within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// deviceName leaves out /dev/sda1 and /dev/xvda, which are the root disk.
var deviceName = regexp.MustCompile(`^/dev/(sd[b-z]|xvd[b-z]|xvd[a-d][a-z])$`)

func (r *reader) checkVolumes(v *yamldoc.Value) {
	seen := map[string]*yamldoc.Value{}
	for _, volume := range v.Items() {
		r.checkText(volume.Get("device"), deviceName, "the name of a data volume in EC2, such as /dev/sdf or /dev/xvdf")
		at := volume.Get("path")
		if at.Empty() {
			continue
		}
		switch name := at.Text(); {
		case !path.IsAbs(name) || path.Clean(name) != name || !printable(name) || len(name) > 255:
			r.Report(at, "%s is not a directory's absolute path of at most 255 bytes, free of .., //, control characters and a final /", yamldoc.Quote(name))
		case strings.HasSuffix(name, " ") || strings.HasSuffix(name, `\`):
			r.Report(at, "ends in a space or a backslash, which systemd would not keep")
		}
		r.CheckUnique(seen, at, at.Text(), "path")
	}
}
