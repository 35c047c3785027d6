package machine

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// UserDataPath is where cloud-init's NoCloud source finds the user-data.
const UserDataPath = "/var/lib/cloud/seed/nocloud/user-data"

// File is a file or a symbolic link in a layer.
type File struct {
	Content []byte
	Mode    fs.FileMode
	Link    string
	// Absent hides the file that a lower layer has.
	Absent bool
}

// Text returns a plain file.
func Text(content string) File {
	return File{Content: []byte(content), Mode: 0o644}
}

// WriteLayer writes files, by absolute path, under dir.
func WriteLayer(dir string, files map[string]File) error {
	for name, file := range files {
		path := filepath.Join(dir, filepath.Clean("/"+name))
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil {
			err = os.RemoveAll(path)
		}
		switch {
		case err != nil:
		case file.Absent:
			err = unix.Mknod(path, unix.S_IFCHR, 0) // overlayfs's whiteout
		case file.Link != "":
			err = os.Symlink(file.Link, path)
		default:
			err = os.WriteFile(path, file.Content, file.Mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Environment points programs on the instance at the lab's IMDS and AWS.
func Environment(i vpc.Instance) []string {
	aws := vpc.AWS
	if i.AWSByName {
		aws = vpc.AWSName
	}
	return []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + vpc.IMDS, "AWS_ENDPOINT_URL=http://" + aws}
}

// cloudConfig keeps cloud-init from configuring the network, which the lab has done.
// It lists the modules to run, because cloud-init's default list fails on a lab node.
const cloudConfig = `datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [bootcmd, write-files, set_hostname, update_hostname]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts-per-boot, scripts-per-instance, scripts-user]
`

// platformFiles returns files with the settings that a real instance gets from EC2 and DHCP.
func platformFiles(i vpc.Instance) map[string]File {
	files := map[string]File{
		"/etc/hostname":    Text(i.Hostname() + "\n"),
		"/etc/hosts":       Text("127.0.0.1 localhost\n::1 localhost ip6-localhost\n"),
		"/etc/resolv.conf": Text("nameserver " + vpc.Gateway + "\nsearch " + vpc.Domain + "\n"),
		"/etc/machine-id":  Text(""),
		"/etc/environment": Text(strings.Join(Environment(i), "\n") + "\n"),

		"/etc/systemd/system.conf.d/lab.conf": Text(
			"[Manager]\nDefaultTimeoutStopSec=5s\nDefaultEnvironment=" + strings.Join(Environment(i), " ") + "\n"),
		"/etc/systemd/journald.conf.d/lab.conf": Text("[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\nRateLimitBurst=0\n"),

		"/etc/cloud/cloud.cfg.d/99-lab.cfg":     Text(cloudConfig),
		"/var/lib/cloud/seed/nocloud/meta-data": Text(fmt.Sprintf("instance-id: %s\nlocal-hostname: %s\n", i.ID, i.PrivateDNS)),
		UserDataPath:                            Text("#cloud-config\n{}\n"),
	}
	// Mask the units that would change the host's kernel and devices, or waste its CPU.
	for unit := range strings.FieldsSeq(`
		systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udev-trigger.service
		systemd-sysctl.service systemd-modules-load.service modprobe@.service kmod-static-nodes.service
		systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount
		sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount
		dev-hugepages.mount systemd-pstore.service systemd-journald-audit.socket systemd-remount-fs.service
		systemd-timesyncd.service systemd-networkd-wait-online.service networking.service
		getty.target console-getty.service systemd-firstboot.service
		apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service`) {
		files["/etc/systemd/system/"+unit] = File{Link: os.DevNull}
	}
	return files
}
