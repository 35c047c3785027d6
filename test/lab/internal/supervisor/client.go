package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// Client talks to a running supervisor, and starts programs inside its lab.
type Client struct {
	rpc *rpc.Client
	pid int
}

// Connect finds the lab in dir.
func Connect(dir Dir) (*Client, error) {
	connection, err := withSocket(dir, rpc.Dial)
	if err != nil {
		return nil, errors.New("this checkout has no running lab; start one with lab up")
	}
	r, err := readRecord(dir)
	return &Client{connection, r.PID}, err
}

// Call calls one of Lab's methods, by name.
func Call[Reply, Args any](c *Client, method string, args Args) (Reply, error) {
	var reply Reply
	err := c.rpc.Call("Lab."+method, args, &reply)
	return reply, err
}

// Do is Call for a method with no reply.
func Do[Args any](c *Client, method string, args Args) error {
	_, err := Call[None](c, method, args)
	return err
}

// State returns the lab as it is now.
func (c *Client) State() (State, error) {
	return Call[State](c, "State", None(false))
}

// process returns the /proc directory of a node's PID 1, and the node's environment.
func (c *Client) process(name string) (dir string, environment []string, err error) {
	p, err := Call[Process](c, "Process", name)
	return fmt.Sprintf("/proc/%d/root/proc/%d", c.pid, p.PID), p.Environment, err
}

// NodePath returns where this machine sees a running node's file.
func (c *Client) NodePath(name, path string) (string, error) {
	process, _, err := c.process(name)
	return process + "/root" + path, err
}

// OnNode returns a command that runs as root on a node.
func (c *Client) OnNode(ctx context.Context, name string, command ...string) (*exec.Cmd, error) {
	process, environment, err := c.process(name)
	if err != nil {
		return nil, err
	}
	var args []string
	for flag, kind := range map[string]string{"mount": "mnt", "pid": "pid", "net": "net", "uts": "uts", "ipc": "ipc", "cgroup": "cgroup"} {
		args = append(args, fmt.Sprintf("--%s=%s/ns/%s", flag, process, kind))
	}
	if _, err := os.Stat("/proc/self/ns/time"); err == nil {
		args = append(args, "--time="+process+"/ns/time")
	}
	cmd := exec.CommandContext(ctx, "nsenter", slices.Concat(args, []string{"--"}, command)...)
	cmd.Env = append(environment,
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8", "TERM="+os.Getenv("TERM"))
	return cmd, nil
}

// OnLaptop returns a command that runs with this machine's files, in the lab's
// network, as the administrator of the lab's AWS account.
func (c *Client) OnLaptop(ctx context.Context, command ...string) (*exec.Cmd, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	enter := []string{"--target", fmt.Sprint(c.pid), "--mount", "--pid", "--net", "--", "env", "--chdir", here, "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, command...)...)
	// Drop the user's own AWS credentials and proxy, so that the command can reach only the lab's AWS.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "AWS_") || strings.HasSuffix(name, "_PROXY")
	})
	cmd.Env = append(slices.Concat(cmd.Env, machine.Environment(vpc.Instance{})),
		"AWS_REGION="+vpc.Region, "AWS_ACCESS_KEY_ID="+vpc.LaptopKey, "AWS_SECRET_ACCESS_KEY="+vpc.UserSecret,
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null", "AWS_EC2_METADATA_DISABLED=true",
		"LAB_MOTO=http://"+vpc.Moto)
	return cmd, nil
}

// Network returns the file of the lab's network namespace.
func (c *Client) Network() string { return fmt.Sprintf("/proc/%d/ns/net", c.pid) }
