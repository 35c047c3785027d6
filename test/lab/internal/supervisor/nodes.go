package supervisor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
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
	*launched = instances
	return l.bootAll(instances, launches)
}

func (l *Lab) bootAll(instances []vpc.Instance, launches []Launch) (err error) {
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
	return err
}

func (l *Lab) boot(instance vpc.Instance, launch Launch) error {
	m, err := machine.New(machine.Config{
		Instance: instance, Dir: l.config.Dir.Node(instance.Name), Image: launch.Image, Files: l.trustingIssuer(launch.Files),
		Cgroup: l.config.Cgroup.Child(instance.ID),
		OnPower: func(on bool) {
			l.instances.Update(instance.Name, func(i *vpc.Instance) {
				switch {
				case on:
					i.State = vpc.Running
				case i.State == vpc.ShuttingDown:
					i.State = vpc.Terminated
				default:
					i.State = vpc.Stopped
				}
			})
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
	// Action is reboot, shutdown, poweroff, start or terminate.
	Action string
	// Orderly makes terminate shut the node down, and not cut its power.
	Orderly      bool
	LoseUnsynced bool
}

// Power reboots, stops, starts or terminates a node. It returns the files that LoseUnsynced truncated.
func (l *Lab) Power(p Power, truncated *[]string) error {
	m, err := l.machine(p.Node)
	if err != nil {
		return err
	}
	switch p.Action {
	case "reboot":
		return m.Reboot()
	case "start":
		// EC2's launch time is that of the last start. A reboot leaves it.
		l.instances.Update(p.Node, func(i *vpc.Instance) {
			if i.State == vpc.Stopped {
				i.Launched = time.Now().UTC()
			}
		})
		return m.Start()
	}
	switch {
	case p.Action == "shutdown":
		err = l.shutDown(m, vpc.Stopping)
	case p.Orderly:
		err = l.shutDown(m, vpc.ShuttingDown)
	default:
		*truncated, err = m.PowerOff(p.LoseUnsynced)
	}
	if p.Action == "terminate" {
		l.setState(p.Node, vpc.Terminated)
	}
	return err
}

// shutDown shuts a node down. EC2 reports the given state until the node is off.
func (l *Lab) shutDown(m *machine.Machine, meanwhile string) error {
	l.instances.Update(m.Instance.Name, func(i *vpc.Instance) {
		if i.State == vpc.Running {
			i.State = meanwhile
		}
	})
	return m.Shutdown()
}

// Process describes a running node's systemd.
type Process struct {
	// PID is its ID in the supervisor's PID namespace.
	PID int
	// Environment holds the variables that point the node at the lab's services.
	Environment []string
}

// Process finds a node's systemd.
func (l *Lab) Process(name string, process *Process) error {
	m, err := l.machine(name)
	if err == nil {
		process.Environment = machine.Environment(m.Instance)
		process.PID, err = m.PID()
	}
	return err
}

// Notice is what a node's IMDS should announce: "spot", "none" or a target lifecycle state.
type Notice struct {
	Node, Notice string
	// HookTimeout is the heartbeat timeout of the hook that Terminated starts.
	HookTimeout time.Duration
}

// Notice changes what IMDS announces to the node.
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
			if i.Member.Group != "" {
				err = fmt.Errorf("the group %s sets the lifecycle state of %s", i.Member.Group, i.Name)
			} else if err = vpc.CheckLifecycle(n.Notice); err == nil {
				i.SetLifecycle(n.Notice, n.HookTimeout)
			}
		}
	})
	return err
}

// Access is what kubectl needs to reach one control plane as its administrator.
type Access struct{ Kubeconfig, Server string }

// Access picks a control plane that is ready or, failing that, one that answers at all.
func (l *Lab) Access(_ None, access *Access) error {
	// The probe carries no credential. kubectl verifies the server.
	probe := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	for _, instance := range l.instances.List() {
		if instance.State != vpc.Running {
			continue
		}
		candidate := Access{l.config.Dir.Kubeconfig(instance.Name), fmt.Sprintf("https://%s:6443", instance.Address)}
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
