package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	homeDir  = ".kube"
	homeFile = ".kube/config"
	homeUser = "nodeboot-admin"
	// largest limits the size of a user's file, so that reading it can't exhaust the daemon's memory.
	largest = 4 << 20
)

// Homes keeps admin.conf's credentials in some local users' ~/.kube/config, and out of the others'.
type Homes struct {
	Users []string
	// Root adds root to Users, with no warning if root has a file of its own.
	Root bool
	// Cluster names the cluster and the context in a new file.
	Cluster string
	// Server is this node's own API server, which answers even if the load balancer can't loop back.
	Server string
}

type account struct {
	home     string
	uid, gid int
}

type pending struct {
	account
	data []byte
}

// Check finds the files to write. A user who doesn't exist, or whose file is their own, is a warning.
func (h Homes) Check(_ context.Context, v host.View) (engine.Finding, error) {
	files, warnings, err := h.survey(v)
	finding := Revoke(v, h.users()...)
	finding.Warning = strings.Join(warnings, "; ")
	for _, f := range files {
		name := path.Join(f.home, homeFile)
		finding.Also(engine.Fix(engine.OnMachine(func(_ context.Context, m *host.Machine) error {
			if err := f.write(m); err != nil {
				return fmt.Errorf("write %s: %w", name, err)
			}
			return nil
		}), "write %s", name))
	}
	return finding, err
}

func (h Homes) users() []string {
	if h.Root && !slices.Contains(h.Users, "root") {
		return append(slices.Clip(h.Users), "root")
	}
	return h.Users
}

func (h Homes) survey(v host.View) (files []pending, warnings []string, err error) {
	if len(h.users()) == 0 {
		return nil, nil, nil
	}
	admin, err := kube.ReadAccess(v, kubeadm.AdminConf)
	if err != nil {
		return nil, nil, err
	}
	accounts, err := readAccounts(v)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range h.users() {
		var warning string
		if who, ok := accounts[name]; !ok {
			warning = fmt.Sprintf("there is no user %q yet", name)
		} else if data, err := h.render(v, who, admin); err != nil {
			warning = fmt.Sprintf("%s is left alone: %v", path.Join(who.home, homeFile), err)
		} else if data != nil {
			files = append(files, pending{who, data})
		}
		if warning != "" && slices.Contains(h.Users, name) {
			warnings = append(warnings, warning)
		}
	}
	return files, warnings, nil
}

// render returns the user's file as it should be, or nil if it needs no change. In a file that exists,
// only the agent's own credentials change, so the user's namespace and other contexts stay.
func (h Homes) render(v host.View, who account, admin kube.Access) ([]byte, error) {
	if _, err := v.Stat(who.home); err != nil {
		return nil, err
	}
	config, err := readHome(v, who.home)
	if errors.Is(err, fs.ErrNotExist) {
		cluster := &api.Cluster{Server: h.Server, CertificateAuthorityData: admin.CA}
		return clientcmd.Write(single(h.Cluster, homeUser, cluster, pki.Pair{Cert: admin.Certificate, Key: admin.Key}))
	} else if err != nil {
		return nil, err
	}
	user := config.AuthInfos[homeUser+"@"+h.Cluster]
	if user == nil {
		return nil, errNotOurs
	}
	if bytes.Equal(user.ClientCertificateData, admin.Certificate) && bytes.Equal(user.ClientKeyData, admin.Key) {
		return nil, nil
	}
	user.ClientCertificateData, user.ClientKeyData = admin.Certificate, admin.Key
	return clientcmd.Write(*config)
}

var errNotOurs = errors.New("the agent didn't write it")

// readHome reads the kubeconfig in a home directory.
func readHome(v host.View, dir string) (*api.Config, error) {
	// The user controls everything in their home, so it is opened as an os.Root, which follows no link
	// out of it.
	home, err := os.OpenRoot(v.Path(dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = home.Close() }()
	file, err := home.OpenFile(homeFile, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO would block
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return nil, errors.New("it is not a regular file of at most 4 MiB")
	}
	data, err := io.ReadAll(io.LimitReader(file, largest))
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, errNotOurs
	}
	return config, nil
}

func (p pending) write(m *host.Machine) error {
	home, err := os.OpenRoot(m.Path(p.home))
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	if err := home.Mkdir(homeDir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := home.Lchown(homeDir, p.uid, p.gid); err != nil {
		return err
	}
	// The name is fixed, so that no power cut leaves a copy of the key for longer than until the next write.
	const temporary = homeFile + ".nodeboot"
	_ = home.Remove(temporary)
	file, err := home.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = home.Remove(temporary) }()
	_, err = file.Write(p.data)
	if err = errors.Join(err, file.Chown(p.uid, p.gid), file.Sync(), file.Close()); err != nil {
		return err
	}
	return home.Rename(temporary, homeFile)
}

func readAccounts(v host.View) (map[string]account, error) {
	data, err := v.ReadFile("/etc/passwd")
	accounts := map[string]account{}
	for line := range strings.Lines(string(data)) {
		fields := strings.Split(line, ":")
		if len(fields) != 7 {
			continue
		}
		uid, uidErr := strconv.Atoi(fields[2])
		gid, gidErr := strconv.Atoi(fields[3])
		if uidErr == nil && gidErr == nil {
			accounts[fields[0]] = account{fields[5], uid, gid}
		}
	}
	return accounts, err
}
