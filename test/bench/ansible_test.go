//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// sshUserData starts sshd as early as cloud-init can, with the one kind of host key that is quick to make.
const sshUserData = `#cloud-config
bootcmd:
  - mkdir -p /root/.ssh && echo '%s' >/root/.ssh/authorized_keys
  - rm -f /etc/ssh/ssh_host_* && ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  - systemctl --no-block start ssh
`

// player runs playbooks on nodes that were launched with its flags.
type player struct {
	lab, home   string
	launchFlags []string
}

func newPlayer(t *testing.T) player {
	lab.Install(t, "ansible-playbook", "ansible")
	lab.Install(t, "ssh", "openssh-client")
	p := player{lab: filepath.Join(lab.Checkout(t), "bin", "lab"), home: t.TempDir()}
	if out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", p.file("key")).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen: %v\n%s", err, out)
	}
	public, err := os.ReadFile(p.file("key.pub"))
	if err != nil {
		t.Fatal(err)
	}
	p.launchFlags = []string{"--no-agent", "--user-data", lab.WriteFile(t, fmt.Sprintf(sshUserData, strings.TrimSpace(string(public))))}
	return p
}

func (p player) file(name string) string { return filepath.Join(p.home, name) }

// play takes the control planes first.
func (p player) play(nodes []*lab.Node, playbook string, flags ...string) error {
	hosts, role := "", ""
	for _, n := range nodes {
		if n.Role != role {
			role, hosts = n.Role, hosts+map[string]string{"control-plane": "[control_plane]\n", "worker": "[workers]\n"}[n.Role]
		}
		hosts += fmt.Sprintf("%s ansible_host=%s node_name=%s provider_id=%s labels=%s\n", n.Name, n.Address, n.PrivateDNS, n.ProviderID(), labels(n))
	}
	if err := os.WriteFile(p.file("inventory"), []byte(hosts), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(p.lab, "run", "--", "env", "ANSIBLE_CONFIG=testdata/ansible.cfg", "ANSIBLE_HOME="+p.home, "ANSIBLE_SSH_CONTROL_PATH_DIR="+p.home,
		"LC_ALL=C.UTF-8", "ansible-playbook", "--inventory", p.file("inventory"), "--private-key", p.file("key"), "testdata/"+playbook)
	cmd.Args = append(cmd.Args, flags...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", playbook, err, out)
	}
	return nil
}
