package supervisor

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/balancer"
	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// startProgram starts a server that the lab can't do without.
func startProgram(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { log.Fatalf("%s ended: %v", cmd.Path, cmd.Wait()) }()
	return nil
}

// startMoto returns at once. Requests wait for moto, which takes seconds to load.
func (l *Lab) startMoto() (http.Handler, error) {
	host, port, _ := net.SplitHostPort(vpc.Moto)
	cmd := exec.Command(l.config.Parts.Moto, "--host", host, "--port", port)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + string(l.config.Dir), "TMPDIR=" + string(l.config.Dir),
		"MOTO_ACCOUNT_ID=" + vpc.Account, "MOTO_EC2_LOAD_DEFAULT_AMIS=false", "AWS_EC2_METADATA_DISABLED=true",
	}
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		for range time.Tick(50 * time.Millisecond) {
			if conn, err := net.Dial("tcp", vpc.Moto); err == nil {
				_ = conn.Close()
				return
			}
		}
	}()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: vpc.Moto})
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-listening
		// moto would take the first label of a host name for an S3 bucket.
		r.Host = vpc.AWS
		proxy.ServeHTTP(w, r)
	}), startProgram(cmd)
}

func (l *Lab) startBalancer() error {
	config := l.config.Dir.Path("haproxy.cfg")
	if err := os.WriteFile(config, []byte(balancer.Config()), 0o644); err != nil {
		return err
	}
	return startProgram(exec.Command(l.config.Parts.HAProxy, "-db", "-f", config))
}

// filter makes the bridge's packet filter show the faults in force.
func (l *Lab) filter() error {
	rules := [][]string{{"--flush"}}
	for _, f := range l.faults.List() {
		if !f.Filtered() {
			continue
		}
		rule := []string{"--append", "PREROUTING", "--protocol", "tcp", "--jump", "DROP", "--dport", f.Target}
		if f.Kind == faults.Outage {
			host, port, _ := net.SplitHostPort(vpc.Balancer)
			rule = append(rule[:len(rule)-1], port, "--destination", host)
		}
		if f.Node != "" {
			instance, ok := l.instances.Find(func(i vpc.Instance) bool { return i.Name == f.Node })
			if !ok {
				continue // until it is launched
			}
			rule = append(rule, "--source", instance.Address.String())
		}
		rules = append(rules, rule)
	}
	for _, rule := range rules {
		// The nodes' iptables, so that the machine needs none.
		cmd := &exec.Cmd{
			Path: "/usr/sbin/iptables", Args: append([]string{"iptables", "--table", "raw"}, rule...),
			Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: l.config.Parts.RootFS},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", cmd, err, out)
		}
	}
	return nil
}
