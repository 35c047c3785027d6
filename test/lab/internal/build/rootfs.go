package build

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// rootFS returns a stock system, as a cloud image would be before nodeboot.
func (b *builder) rootFS(ctx context.Context) (string, error) {
	args := []string{
		"--variant=apt",
		"--include=systemd,systemd-sysv,dbus,cloud-init,iptables,conntrack,kmod,libseccomp2,tzdata,sudo,curl,procps,ca-certificates,iproute2,openssh-server",
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/man/*",
	}
	// These would change the machine's own kernel, or wake up in the middle of a test.
	masked := []string{
		"systemd-udevd.service", "systemd-udevd-control.socket", "systemd-udevd-kernel.socket", "systemd-udev-trigger.service",
		"systemd-sysctl.service", "systemd-modules-load.service", "systemd-timesyncd.service",
		"systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount",
		"getty.target", "getty@.service", "console-getty.service", "apt-daily.timer", "apt-daily-upgrade.timer",
	}
	// mmdebstrap copies the first two from this machine.
	files := [][2]string{
		{"etc/hostname", "localhost\n"},
		{"etc/resolv.conf", ""},
		{"etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"},
		{"etc/machine-id", ""},
	}
	setup := [][]string{
		// Only the benchmark's playbook needs SSH, and its user-data starts it.
		{"/bin/systemctl", "disable", "ssh.service"},
		{"/usr/sbin/useradd", "--create-home", "--shell", "/bin/bash", "ubuntu"},
		{"/usr/sbin/useradd", "--create-home", "--shell", "/bin/bash", "ssm-user"},
	}

	inputs := slices.Clone(masked)
	for _, f := range files {
		inputs = append(inputs, f[0], f[1])
	}
	for _, words := range setup {
		inputs = append(inputs, strings.Join(words, " "))
	}
	return b.bootstrap(ctx, "rootfs", args, inputs, func(dir string) error {
		for _, unit := range masked {
			if err := os.Symlink("/dev/null", filepath.Join(dir, "etc/systemd/system", unit)); err != nil {
				return err
			}
		}
		for _, f := range files {
			path := filepath.Join(dir, f[0])
			// It may be a link, which would lead out of dir.
			if err := os.RemoveAll(path); err != nil {
				return err
			}
			if err := os.WriteFile(path, []byte(f[1]), 0o644); err != nil {
				return err
			}
		}
		for _, words := range setup {
			chroot, err := hostProgram("chroot")
			if err != nil {
				return err
			}
			if err := run(command(ctx, chroot, append([]string{dir}, words...)...)); err != nil {
				return err
			}
		}
		return nil
	})
}

// userland returns the packages that images take programs from, unpacked but
// not installed.
func (b *builder) userland(ctx context.Context) (string, error) {
	args := []string{"--variant=extract", "--include=busybox,conntrack,git,iptables,netbase,redis-server,tini"}
	return b.bootstrap(ctx, "userland", args, nil, func(string) error { return nil })
}
