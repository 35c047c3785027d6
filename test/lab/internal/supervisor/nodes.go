package supervisor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// Launch is a node to launch.
type Launch struct {
	Instance vpc.Instance
	Image    machine.Image
	Files    map[string]machine.File
}

// Launch adds instances, in order, and then boots them together.
func (l *Lab) Launch(launches []Launch, launched *[]vpc.Instance) error {
	instances := make([]vpc.Instance, len(launches))
	var err error
	for n, launch := range launches {
		if instances[n], err = l.instances.Add(launch.Instance); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(l.faults.List(), faults.Fault.Filtered) {
		l.mu.Lock()
		err = l.filter()
		l.mu.Unlock()
	}
	results := make(chan error)
	for n, launch := range launches {
		go func() { results <- l.boot(instances[n], launch) }()
	}
	for n := range launches {
		err = errors.Join(err, <-results)
		instances[n].State = vpc.Running
	}
	*launched = instances
	return err
}

func (l *Lab) boot(instance vpc.Instance, launch Launch) error {
	m, err := machine.New(machine.Config{
		Instance: instance, Dir: l.config.Dir.Node(instance.Name), Image: launch.Image, Files: launch.Files,
		Cgroup: l.config.Cgroup.Child(instance.ID),
		OnPower: func(on bool) {
			if on {
				l.setState(instance.Name, vpc.Running)
			} else {
				l.setState(instance.Name, vpc.Stopped)
			}
		},
	})
	if err == nil {
		err = m.Start()
	}
	if err != nil {
		l.setState(instance.Name, vpc.Terminated)
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.machines[instance.Name] = m
	return nil
}

func (l *Lab) setState(name, state string) {
	l.instances.Update(name, func(i *vpc.Instance) { i.State = state })
}

func (l *Lab) machine(name string) (*machine.Machine, error) {
	instance, known := l.instances.Find(func(i vpc.Instance) bool { return i.Name == name })
	l.mu.Lock()
	defer l.mu.Unlock()
	switch m := l.machines[name]; {
	case !known:
		return nil, fmt.Errorf("no node is named %q; lab ls lists them", name)
	case m == nil && instance.State == vpc.Running:
		return nil, fmt.Errorf("%s is a virtual machine, which the lab doesn't run", name)
	case m == nil || instance.State == vpc.Terminated:
		return nil, fmt.Errorf("%s is %s", name, instance.State)
	default:
		return m, nil
	}
}

// Power is a change to a node's power.
type Power struct {
	Node string
	// Action is reboot, poweroff, start or terminate.
	Action       string
	LoseUnsynced bool
}

// Power makes the change, and returns the files that lost data by it.
func (l *Lab) Power(p Power, truncated *[]string) error {
	m, err := l.machine(p.Node)
	if err != nil {
		return err
	}
	switch p.Action {
	case "reboot":
		return m.Reboot()
	case "start":
		return m.Start()
	}
	*truncated, err = m.PowerOff(p.LoseUnsynced)
	if p.Action == "terminate" {
		l.setState(p.Node, vpc.Terminated)
	}
	return err
}

// PID returns a node's PID 1, as the supervisor's namespace numbers it.
func (l *Lab) PID(name string, pid *int) error {
	m, err := l.machine(name)
	if err == nil {
		*pid, err = m.PID()
	}
	return err
}

// Notice is news for a node's IMDS: "spot", "none" or a target lifecycle state.
type Notice struct{ Node, Notice string }

// Notice makes IMDS give the news.
func (l *Lab) Notice(n Notice, _ *None) error {
	if _, err := l.machine(n.Node); err != nil {
		return err
	}
	var err error
	l.instances.Update(n.Node, func(i *vpc.Instance) {
		switch n.Notice {
		case "spot":
			i.SpotDeadline = time.Now().Add(2 * time.Minute)
		case "none":
			i.SpotDeadline = time.Time{}
		default:
			if err = vpc.CheckLifecycle(n.Notice); err == nil {
				i.Lifecycle = n.Notice
			}
		}
	})
	return err
}

// Access is a way into the cluster.
type Access struct{ Kubeconfig, Server string }

// Access picks a control plane that is ready or, failing that, one that answers at all.
func (l *Lab) Access(_ None, access *Access) error {
	// The probe carries no credential. kubectl verifies the server.
	probe := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	for _, instance := range l.instances.List() {
		m, err := l.machine(instance.Name)
		if err != nil || instance.State != vpc.Running {
			continue
		}
		candidate := Access{filepath.Join(m.Root(), "etc/kubernetes/admin.conf"), fmt.Sprintf("https://%s:6443", instance.Address)}
		if _, err := os.Stat(candidate.Kubeconfig); err != nil {
			continue
		}
		reply, err := probe.Get(candidate.Server + "/readyz")
		if err != nil {
			continue
		}
		_ = reply.Body.Close()
		if *access = candidate; reply.StatusCode == http.StatusOK {
			break
		}
	}
	if access.Server == "" {
		return errors.New("no control plane answers")
	}
	return nil
}
