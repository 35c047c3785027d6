package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/rpc"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeboot/nodeboot/test/lab/internal/artifacts"
	"github.com/nodeboot/nodeboot/test/lab/internal/autoscaling"
	"github.com/nodeboot/nodeboot/test/lab/internal/awsfront"
	"github.com/nodeboot/nodeboot/test/lab/internal/dns"
	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/githost"
	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/metadata"
	"github.com/nodeboot/nodeboot/test/lab/internal/settings"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// Lab is the supervisor's state. Its exported methods are what Client calls.
type Lab struct {
	config    Config
	instances vpc.Table
	faults    faults.Set
	groups    *autoscaling.Service
	aws       *awsfront.Front
	git       *githost.Host
	issuerPEM []byte

	mu       sync.Mutex
	machines map[string]*machine.Machine
	images   map[string]Launch // what groups launch, by AMI ID
	spec     settings.Summary
	balanced bool
}

// Serve is the supervisor's main function. It returns only on failure.
func Serve() error {
	if os.Getpid() != 1 {
		return errors.New("only lab up runs this command")
	}
	l := &Lab{machines: map[string]*machine.Machine{}, images: map[string]Launch{}}
	if err := json.NewDecoder(os.Stdin).Decode(&l.config); err != nil {
		return err
	}
	unix.Umask(0o022)
	for _, stage := range []func() error{
		l.isolate, machine.CreateBridge, l.config.Cgroup.Create, l.config.Cgroup.Delegate, l.startServices, l.startIssuer,
	} {
		if err := stage(); err != nil {
			return err
		}
	}
	server := rpc.NewServer()
	if err := server.Register(l); err != nil {
		return err
	}
	listener, err := withSocket(l.config.Dir, net.Listen)
	if err != nil {
		return err
	}
	go l.exitWhenCheckoutIsDeleted()
	fmt.Println("ready")
	server.Accept(listener)
	return errors.New("the control socket failed")
}

// exitWhenCheckoutIsDeleted ends a lab that no lab down can reach any more.
// The next lab up in any checkout removes its cgroups and files.
func (l *Lab) exitWhenCheckoutIsDeleted() {
	for !l.config.Checkout.Deleted() {
		time.Sleep(2 * time.Second)
	}
	l.config.Cgroup.Thaw()
	log.Fatalf("the checkout %s was deleted", l.config.Checkout.Root)
}

// isolate hides the lab's mounts from the host, and gives the lab its own /proc and resolver.
func (l *Lab) isolate() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	resolver := l.config.Dir.Path("resolv.conf")
	if err := os.WriteFile(resolver, []byte("nameserver "+vpc.Gateway+"\n"), 0o644); err != nil {
		return err
	}
	// If the host has no resolv.conf, lookups go to the lab's loopback and fail at once, which is harmless.
	if err := unix.Mount(resolver, "/etc/resolv.conf", "", unix.MS_BIND, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cover /etc/resolv.conf: %w", err)
	}
	return nil
}

func (l *Lab) startServices() error {
	moto, err := l.startMoto()
	if err != nil {
		return err
	}
	l.groups = autoscaling.New(&l.instances, groupMachines{l})
	go l.groups.Run(context.Background())
	l.aws = awsfront.New(moto, &l.instances, l.groups, &l.faults)
	if l.git, err = githost.New(l.config.Dir.Path("git")); err != nil {
		return err
	}
	parts := l.config.Parts
	mirrors := append([]string{parts.Mirror}, parts.Unbaked.Mirrors...)
	registry, err := artifacts.NewRegistry(append([]string{parts.Images}, parts.Unbaked.Images...), &l.instances, &l.faults)
	if err != nil {
		return err
	}
	guard := func(service string, h http.Handler) http.Handler { return l.faults.Guard(service, &l.instances, h) }
	for address, handler := range map[string]http.Handler{
		vpc.AWS:      l.aws,
		vpc.IMDS:     guard("imds", metadata.New(&l.instances)),
		vpc.Git:      guard("git", l.git),
		vpc.Registry: guard("registry", registry),
		vpc.Mirror:   guard("mirror", artifacts.Mirror(mirrors, &l.instances, &l.faults)),
	} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		go func() { log.Fatal(http.Serve(listener, handler)) }()
	}
	resolver, err := net.ListenPacket("udp", vpc.DNS)
	if err != nil {
		return err
	}
	go func() { log.Fatal(dns.Serve(resolver, &l.instances, &l.faults)) }()
	overTCP, err := net.Listen("tcp", vpc.DNS)
	if err != nil {
		return err
	}
	go func() { log.Fatal(dns.ServeTCP(overTCP, &l.instances, &l.faults)) }()
	return nil
}
