//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// A contender is one way to turn launched instances into a cluster. Its functions get the control
// plane first, and a new worker last.
type contender struct {
	name        string
	launchFlags []string
	// rerun is nil if the contender can't be run twice.
	build, add, rerun func(*lab.Lab, []*lab.Node) error
}

func nodeboot() contender {
	unaided := func(*lab.Lab, []*lab.Node) error { return nil }
	return contender{name: "nodeboot", build: unaided, add: unaided, rerun: func(_ *lab.Lab, nodes []*lab.Node) error {
		var all errgroup.Group
		for _, node := range nodes {
			all.Go(func() error {
				_, err := node.TryExec("agent", "apply")
				return err
			})
		}
		return all.Wait()
	}}
}

func script(t *testing.T) contender {
	program := filepath.Join(lab.Checkout(t), "bin", "lab")
	run := func(job string, nodes ...*lab.Node) error {
		cmd := exec.Command("testdata/script.sh", program, job)
		for _, n := range nodes {
			cmd.Args = append(cmd.Args, strings.Join([]string{n.Name, n.PrivateDNS, n.Address, n.ProviderID(), labels(n)}, " "))
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("script.sh %s: %w\n%s", job, err, out)
		}
		return nil
	}
	return contender{
		name: "script", launchFlags: []string{"--no-agent"},
		build: func(_ *lab.Lab, nodes []*lab.Node) error { return run("cluster", nodes...) },
		add:   func(_ *lab.Lab, nodes []*lab.Node) error { return run("join", nodes[0], nodes[len(nodes)-1]) },
	}
}

// sshUserData starts sshd as early as cloud-init can, with the one kind of host key that is quick to make.
const sshUserData = `#cloud-config
bootcmd:
  - mkdir -p /root/.ssh && echo '%s' >/root/.ssh/authorized_keys
  - rm -f /etc/ssh/ssh_host_* && ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  - systemctl --no-block start ssh
`

func ansible(t *testing.T) contender {
	lab.Install(t, "ansible-playbook", "ansible")
	lab.Install(t, "ssh", "openssh-client")
	home := t.TempDir()
	key, inventory := filepath.Join(home, "key"), filepath.Join(home, "inventory")
	if out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen: %v\n%s", err, out)
	}
	public, err := os.ReadFile(key + ".pub")
	if err != nil {
		t.Fatal(err)
	}
	play := func(l *lab.Lab, nodes []*lab.Node, limit string) error {
		hosts := "[control_plane]\n"
		for i, n := range nodes {
			if i == 1 {
				hosts += "[workers]\n"
			}
			hosts += fmt.Sprintf("%s ansible_host=%s node_name=%s provider_id=%s labels=%s\n", n.Name, n.Address, n.PrivateDNS, n.ProviderID(), labels(n))
		}
		if err := os.WriteFile(inventory, []byte(hosts), 0o600); err != nil {
			return err
		}
		_, err := l.Try("run", "--", "env", "ANSIBLE_CONFIG=testdata/ansible.cfg", "ANSIBLE_HOME="+home, "ANSIBLE_SSH_CONTROL_PATH_DIR="+home, "LC_ALL=C.UTF-8",
			"ansible-playbook", "--inventory", inventory, "--private-key", key, "--limit", limit, "testdata/playbook.yaml")
		return err
	}
	everywhere := func(l *lab.Lab, nodes []*lab.Node) error { return play(l, nodes, "all") }
	return contender{
		name:        "ansible",
		launchFlags: []string{"--no-agent", "--user-data", lab.WriteFile(t, fmt.Sprintf(sshUserData, strings.TrimSpace(string(public))))},
		build:       everywhere, rerun: everywhere,
		add: func(l *lab.Lab, nodes []*lab.Node) error { return play(l, nodes, nodes[len(nodes)-1].Name) },
	}
}

// labels are those that the agent gives each Node.
func labels(n *lab.Node) string {
	return "topology.kubernetes.io/region=" + lab.Region + ",topology.kubernetes.io/zone=" + n.Zone + ",node.kubernetes.io/instance-type=t3.large"
}
