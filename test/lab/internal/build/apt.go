package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// hostPackages installs what the lab runs and links with on this machine, and
// returns the path of haproxy.
func (b *builder) hostPackages(ctx context.Context) (string, error) {
	if len(missingPackages()) > 0 {
		if err := b.install(ctx); err != nil {
			return "", err
		}
	}
	return hostProgram("haproxy")
}

func missingPackages() []string {
	var missing []string
	for program, pkg := range map[string]string{"mmdebstrap": "mmdebstrap", "ip": "iproute2", "haproxy": "haproxy", "git": "git", "gcc": "gcc", "pkg-config": "pkgconf"} {
		if _, err := hostProgram(program); err != nil {
			missing = append(missing, pkg)
		}
	}
	// runc is linked with these.
	for library, pkg := range map[string]string{"libc.a": "libc6-dev", "libseccomp.a": "libseccomp-dev"} {
		if !exists(filepath.Join("/usr", amd64.libraryDir, library)) {
			missing = append(missing, pkg)
		}
	}
	slices.Sort(missing)
	return missing
}

// hostProgram also looks in /usr/sbin, which not every PATH holds.
func hostProgram(name string) (string, error) {
	if path := filepath.Join("/usr/sbin", name); exists(path) {
		return path, nil
	}
	return exec.LookPath(name)
}

func (b *builder) install(ctx context.Context) error {
	held, err := b.lock(ctx, filepath.Join(b.cache, "apt.lock"), "this machine's packages")
	if err != nil {
		return err
	}
	defer func() { _ = held.Close() }()
	missing := missingPackages()
	if len(missing) == 0 {
		return nil
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("the lab needs root, to install %s", strings.Join(missing, ", "))
	}
	b.log.Printf("installing %s", strings.Join(missing, ", "))
	return b.retry(ctx, func() error {
		// An update fails if any source does, even one that has none of these packages.
		updateErr := run(aptGet(ctx, "update"))
		if err := run(aptGet(ctx, append([]string{"install", "--no-install-recommends"}, missing...)...)); err != nil {
			return errors.Join(updateErr, err)
		}
		return nil
	})
}

func aptGet(ctx context.Context, args ...string) *exec.Cmd {
	cmd := command(ctx, "apt-get", append([]string{"--yes", "-o", "DPkg::Lock::Timeout=300", "-o", "Acquire::Retries=3"}, args...)...)
	cmd.Env = append(cmd.Env, "DEBIAN_FRONTEND=noninteractive")
	return cmd
}

// codename returns this machine's release. Nodes run the same one, since it is
// the only one that the machine's mirror is sure to have.
func codename() (string, error) {
	data, err := os.ReadFile("/etc/os-release")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if name, ok := strings.CutPrefix(line, "VERSION_CODENAME="); ok {
			return strings.Trim(name, "\"\n"), nil
		}
	}
	return "", errors.New("/etc/os-release has no VERSION_CODENAME; the lab needs Debian or Ubuntu")
}

// aptSource picks, from lines of "URI SUITE COMPONENT", the sources.list line
// of the release itself.
func aptSource(targets, suite string) (string, error) {
	var uris []string
	components := map[string][]string{}
	for line := range strings.Lines(targets) {
		f := strings.Fields(line)
		if len(f) != 3 || f[1] != suite || (f[2] != "main" && f[2] != "universe") {
			continue
		}
		if f[2] == "main" {
			uris = append(uris, f[0])
		}
		if !slices.Contains(components[f[0]], f[2]) {
			components[f[0]] = append(components[f[0]], f[2])
		}
	}
	// Other vendors name their suites after the release too, and apt lists
	// sources by file name, so prefer what looks like the distribution's own.
	own := slices.IndexFunc(uris, func(uri string) bool {
		return slices.Contains([]string{"debian", "ubuntu", "debian.list"}, filepath.Base(uri))
	})
	if len(uris) == 0 {
		return "", fmt.Errorf("none of this machine's apt sources has %s main", suite)
	}
	uri := uris[max(own, 0)]
	return fmt.Sprintf("deb %s %s %s", uri, suite, strings.Join(components[uri], " ")), nil
}

// bootstrap makes a part with mmdebstrap, from this machine's mirror, and then
// calls finish. More names what finish reads.
func (b *builder) bootstrap(ctx context.Context, name string, args, more []string, finish func(dir string) error) (string, error) {
	suite, err := codename()
	if err != nil {
		return "", err
	}
	return b.part(ctx, name, slices.Concat([]string{suite}, args, more), func(dir string) error {
		if os.Geteuid() != 0 {
			return errors.New("mmdebstrap needs root")
		}
		// Without release information, apt lists its sources even if it has never been updated.
		targets, err := output(command(ctx, "apt-get", "indextargets", "--no-release-info",
			"--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Identifier: Packages"))
		if err != nil {
			return err
		}
		source, err := aptSource(targets, suite)
		if err != nil {
			return err
		}
		// mmdebstrap ignores the machine's settings, without which its mirror may be out of reach.
		settings, err := output(command(ctx, "apt-config", "dump", "--no-empty",
			"Acquire::http", "Acquire::https", "Acquire::Check-Date", "Acquire::Check-Valid-Until"))
		if err != nil {
			return err
		}
		conf := dir + ".apt.conf"
		if err := os.WriteFile(conf, []byte(settings+"Acquire::Retries \"3\";\n"), 0o600); err != nil {
			return err
		}
		defer func() { _ = os.Remove(conf) }()

		err = b.retry(ctx, func() error {
			if err := emptyDir(dir); err != nil {
				return err
			}
			cmd := command(ctx, "mmdebstrap", slices.Concat([]string{"--mode=root", "--aptopt=" + conf}, args, []string{suite, dir, source})...)
			// In a namespace of its own, its mounts end with it however it ends.
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			return run(cmd)
		})
		if err != nil {
			return err
		}
		if err := os.RemoveAll(filepath.Join(dir, "etc/apt/apt.conf.d/99mmdebstrap")); err != nil {
			return err
		}
		return finish(dir)
	})
}
