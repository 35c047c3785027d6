package join

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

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
		data, err := v.ReadFile(name)
		if err == nil {
			if _, err = state.ParsePod(data); err != nil {
				err = fmt.Errorf("%s is not a whole static pod", name)
			}
		}
		errs = append(errs, err)
	}
	return cmp.Or(errs...)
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

// flush syncs kubeadm's files, and the directories that lead to them. It also makes the kubelet's
// configuration private.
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
