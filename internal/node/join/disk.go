package join

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/disks"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// asideDir is made in each directory that has something to set aside, since any of them may
	// be a volume of its own, and a rename can't cross volumes.
	asideDir = "set-aside"

	// These files hold secrets and are needed only briefly. They are under /run, so a reboot removes
	// them.
	kubeadmConfig = host.RunDir + "/kubeadm.yaml"
	temporaryConf = host.RunDir + "/joining.conf"

	// firstStartNote exists if etcd's first start was during this boot. Power loss during that start can
	// leave a log without the membership, from which etcd runs but never elects a leader.
	firstStartNote = host.RunDir + "/etcd-first-start"
)

func manifests() []string {
	return []string{kubeadm.APIServer.Manifest(), kubeadm.ControllerManager.Manifest(), kubeadm.Scheduler.Manifest()}
}

func kubeconfigs() []string {
	return []string{kubeadm.AdminConf, kubeadm.ControllerManagerConf, kubeadm.SchedulerConf}
}

// ownFiles lists what kubeadm and the kubelet make for one node. Anything else in their
// directories is the user's, and is never touched. The kubelet's kubeconfig is first: without it
// the unit doesn't start.
func ownFiles() []string {
	files := slices.Concat([]string{kubeadm.KubeletConf, kubeadm.BootstrapKubeletConf, kubeadm.SuperAdminConf, kubeadm.Etcd.Manifest()}, manifests(), kubeconfigs())
	for _, leaf := range pki.Leaves() {
		files = append(files, path.Join(pki.Dir, leaf.Name+".crt"), path.Join(pki.Dir, leaf.Name+".key"))
	}
	return append(files, kubelet.ClientCert, kubelet.ServingCert, requestKey, kubeadm.KubeletConfigFile, kubeadm.KubeletFlagsFile, kubeadm.KubeletInstanceConfig)
}

// kubeadmFiles lists the files that an init or a join has left on the disk, with etcd's data last.
func kubeadmFiles(v host.View) []string {
	files := ownFiles()
	for _, name := range pki.SharedFiles() {
		files = append(files, path.Join(pki.Dir, name))
	}
	return present(v, append(files, kubeadm.EtcdMemberDir))
}

func present(v host.View, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !v.Exists(name) })
}

// verify checks the files that kubeadm wrote for a control plane. An exit code of 0 doesn't prove that
// they are complete.
func verify(v host.View, staticPods ...string) error {
	errs := []error{pki.Verify(v), kubelet.CheckConfig(v)}
	for _, name := range kubeconfigs() {
		access, err := kube.ReadAccess(v, name)
		if err == nil {
			if _, err = (pki.Pair{Cert: access.Certificate, Key: access.Key}).TLS(); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		errs = append(errs, err)
	}
	for _, name := range append(manifests(), staticPods...) {
		var pod corev1.Pod
		data, err := v.ReadFile(name)
		if err == nil && (yaml.Unmarshal(data, &pod) != nil || len(pod.Spec.Containers) == 0) {
			err = fmt.Errorf("%s is not a whole static pod", name)
		}
		errs = append(errs, err)
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// syncAndVerify makes what kubeadm wrote for a control plane survive power loss, and then verifies it.
func syncAndVerify(m *host.Machine, staticPods ...string) error {
	if err := flush(m); err != nil {
		return err
	}
	if err := verify(m, staticPods...); err != nil {
		return fault.Wait("kubeadm succeeded, but %w", err)
	}
	return nil
}

// flush syncs kubeadm's files, and the directories that lead to them. It also makes the kubelet's private.
func flush(m *host.Machine) error {
	if err := m.Write(kubelet.PrivateConfig(m)...); err != nil {
		return err
	}

	synced := map[string]bool{}
	for _, name := range kubeadmFiles(m) {
		for ; !synced[name]; name = path.Dir(name) {
			if err := m.Sync(name); err != nil && !errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("sync %s: %w", name, err)
			}
			synced[name] = true
		}
	}
	return disks.SaveKubeletFiles(m)
}

// Stop stops the kubelet and every container, so that nothing holds etcd's data or a port.
func (n *Joiner) Stop(ctx context.Context, m *host.Machine) error {
	if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
		return err
	}
	return n.StopPods(ctx, m)
}

// setAside stops the kubelet and its pods, and moves kubeadm's files and etcd's data into asideDir,
// under a name made of prefix and the time.
func (n *Joiner) setAside(ctx context.Context, m *host.Machine, prefix string) error {
	if err := n.Stop(ctx, m); err != nil {
		return err
	}
	return moveAside(m, prefix+time.Now().UTC().Format("20060102-150405.000"), append(kubeadmFiles(m), datedKubeletKeys(m)...))
}

// clearUnstarted sets aside the files of an earlier attempt that never started a pod. It then writes
// the join state, which shows that the files kubeadm writes next are the agent's. Only the latest such
// attempt is kept: its files were never used, and a kubeadm that keeps failing must not fill the disk.
func (n *Joiner) clearUnstarted(m *host.Machine) error {
	if m.Exists(kubeadm.EtcdMemberDir) {
		return fault.Fail("%s holds data that this attempt did not make", kubeadm.EtcdDataDir).
			Hint("finish the agent restore that was cut off; or, if the data is not needed: agent reset --force")
	}
	if err := moveAside(m, unstartedAttempt, kubeadmFiles(m)); err != nil {
		return err
	}
	return n.newState(state.Preparing).Write(m)
}

func moveAside(m *host.Machine, attempt string, names []string) error {
	for _, name := range names {
		for _, dir := range asideParents(m) {
			rest, within := strings.CutPrefix(name, dir+"/")
			if !within {
				continue
			}
			if err := m.MkdirAll(path.Join(dir, asideDir), 0o700); err != nil {
				return err
			}
			if err := m.Rename(name, path.Join(dir, asideDir, attempt, rest)); err != nil {
				return fmt.Errorf("set %s aside: %w", name, err)
			}
			break
		}
	}
	return disks.SaveKubeletFiles(m)
}

// kubeadm writes config to a file that only root can read, runs kubeadm's phases with it, and removes
// it. The given secrets are masked in the error.
func (n *Joiner) kubeadm(m *host.Machine, config []byte, run func(kubeadm.Phases) error, secrets ...string) error {
	if err := n.writePatches(m); err != nil {
		return err
	}
	if err := m.Write(host.File{Path: kubeadmConfig, Data: config, Mode: 0o600}); err != nil {
		return err
	}
	// kubeadm needs no proxy, and would copy the agent's own into the static pods and kube-proxy.
	direct := []string{"HTTP_PROXY=", "http_proxy=", "HTTPS_PROXY=", "https_proxy=", "NO_PROXY=", "no_proxy="}
	err := run(kubeadm.Phases{Config: kubeadmConfig, Run: func(ctx context.Context, name string, args ...string) ([]byte, error) {
		return m.RunCommand(ctx, host.Command{Name: name, Args: args, Env: direct})
	}})
	if err == nil {
		return m.Remove(kubeadmConfig)
	}
	_ = m.Remove(kubeadmConfig)
	return explain(err.Error(), secrets)
}

// finishPods must follow each run of kubeadm that writes static pods from a ClusterConfiguration. See
// [kubeadm.Finish].
func finishPods(m *host.Machine, clusterConfig []byte, hardened bool, components ...kubeadm.Component) error {
	config, err := kubeadm.ParseCluster(clusterConfig)
	if err != nil {
		return err
	}
	for _, component := range components {
		manifest, err := m.ReadFile(component.Manifest())
		if errors.Is(err, fs.ErrNotExist) {
			continue // syncAndVerify reports it
		}
		if err == nil {
			manifest, err = kubeadm.Finish(manifest, config, hardened)
		}
		if err == nil {
			err = m.Write(host.File{Path: component.Manifest(), Data: manifest, Mode: 0o600})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", component.Manifest(), err)
		}
	}
	return nil
}

// explain turns what a failed kubeadm printed into a fault.
func explain(text string, secrets []string) error {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "(secret)")
		}
	}
	var checks []string
	lasting := false
	for line := range strings.Lines(text) {
		if _, check, ok := strings.Cut(line, "[ERROR "); ok {
			checks = append(checks, "["+strings.TrimSpace(check))
			lasting = lasting || !strings.HasPrefix(check, "Port-") && !strings.HasPrefix(check, "CRI") && !strings.HasPrefix(check, "ImagePull")
		}
	}
	switch {
	case lasting:
		return fault.Fail("kubeadm's preflight checks fail: %s", strings.Join(checks, "; ")).
			Hint("fix the failed check, or name it in kubernetes.ignorePreflightErrors")
	case len(checks) > 0:
		return fault.Wait("kubeadm's preflight checks fail: %s", strings.Join(checks, "; "))
	}
	return fault.Wait("%s", text)
}
