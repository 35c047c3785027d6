package kubeconfig

import (
	"context"
	"crypto/x509"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Revoke finds the agent's credentials in every home but those of the users to keep, and takes
// them out. It knows them by their name and their issuer, and so needs no record of past lists.
func Revoke(v host.View, keep ...string) engine.Finding {
	var finding engine.Finding
	for _, home := range otherHomes(v, keep) {
		name := path.Join(home, homeFile)
		config, err := readHome(v, home)
		if err != nil || !removeCredentials(v, config) {
			continue
		}
		if onlyTheAgents(config) {
			finding.Also(engine.Fix(engine.OnMachine(func(_ context.Context, m *host.Machine) error { return removeHomeFile(m, home) }), "remove %s", name))
			continue
		}
		finding.Also(engine.Fix(engine.OnMachine(func(_ context.Context, m *host.Machine) error {
			return rewriteHomeFile(m, home, config)
		}), "take the agent's credentials out of %s", name))
	}
	return finding
}

// otherHomes lists the homes that have a kubeconfig, each once. Users may share a home, as root and
// operator do on Amazon Linux, and a deleted user may have left one in /home.
func otherHomes(v host.View, keep []string) []string {
	accounts, err := readAccounts(v)
	if err != nil {
		return nil // without the accounts, a kept user's home would look like a deleted user's
	}
	var seen []fs.FileInfo
	isNew := func(home string) bool {
		dir, err := v.Stat(path.Join(home, homeDir))
		if err != nil || slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(dir, other) }) {
			return false
		}
		seen = append(seen, dir)
		return true
	}
	for _, user := range keep {
		if who, ok := accounts[user]; ok {
			isNew(who.home)
		}
	}
	var homes []string
	for _, user := range slices.Sorted(maps.Keys(accounts)) {
		homes = append(homes, accounts[user].home)
	}
	entries, _ := v.ReadDir("/home") // a machine need not have one
	for _, entry := range entries {
		homes = append(homes, path.Join("/home", entry.Name()))
	}
	return slices.DeleteFunc(homes, func(home string) bool { return !isNew(home) })
}

// removeCredentials reports whether config had credentials that the agent wrote. Their entry is
// emptied but stays, so that the user's contexts remain valid and the agent can fill it in again.
func removeCredentials(v host.View, config *api.Config) (removed bool) {
	for name, user := range config.AuthInfos {
		if strings.HasPrefix(name, homeUser+"@") && isAdmin(v, user.ClientCertificateData) {
			user.ClientCertificateData, user.ClientKeyData, removed = nil, nil, true
		}
	}
	return removed
}

// isAdmin reports whether a certificate is that of this cluster's admin.conf, now or before a renewal.
func isAdmin(v host.View, pem []byte) bool {
	admin, readErr := kube.ReadAccess(v, kubeadm.AdminConf)
	have, haveErr := certutil.ParseCertsPEM(pem)
	current, currentErr := certutil.ParseCertsPEM(admin.Certificate)
	authorities, caErr := certutil.ParseCertsPEM(admin.CA)
	return errors.Join(readErr, haveErr, currentErr, caErr) == nil && have[0].Subject.CommonName == current[0].Subject.CommonName &&
		slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return have[0].CheckSignatureFrom(ca) == nil })
}

// onlyTheAgents reports whether the user has added no cluster, user, context or namespace.
func onlyTheAgents(config *api.Config) bool {
	current := config.Contexts[config.CurrentContext]
	return len(config.Clusters) == 1 && len(config.AuthInfos) == 1 && len(config.Contexts) == 1 && current != nil && current.Namespace == ""
}

func removeHomeFile(m *host.Machine, dir string) error {
	home, err := os.OpenRoot(m.Path(dir))
	if err != nil {
		return err
	}
	return errors.Join(home.Remove(homeFile), home.Close())
}

// rewriteHomeFile keeps the file's owner, who may no longer have an account.
func rewriteHomeFile(m *host.Machine, home string, config *api.Config) error {
	info, err := m.Stat(path.Join(home, homeFile))
	if err != nil {
		return err
	}
	data, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return pending{account{home, int(owner.Uid), int(owner.Gid)}, data}.write(m)
}
