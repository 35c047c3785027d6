//go:build e2e && full

package scale

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const name, prefix = "scale", "/nodeboot/scale"

// The simulated workers renew no Leases, which would take more than two cores can bear. The control plane's
// pods get a plain bridge, since Calico's stand-in would keep a route to each worker.
const spec = `name: ` + name + `
argocd: {enabled: false}
calico: {enabled: false}
kubernetes:
  podCIDR: 100.64.0.0/10
  clusterConfiguration:
    controllerManager: {extraArgs: [{name: node-monitor-grace-period, value: 24h}]}
profiles:
  control-plane:
    files:
      - path: /etc/cni/net.d/10-bridge.conflist
        content: |
          {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipMasq": true,
           "ipam": {"type": "host-local", "subnet": "100.64.0.0/24"}}]}
  worker:
    labels: {generation: "%[1]d"}
    sysctls: {net.core.somaxconn: "409%[1]d"}
`

// cluster is one lab node, which is the control plane. Its AWS is the test's own, since the lab's is not
// made for thousands of instances.
type cluster struct {
	*lab.Lab
	plane    *lab.Node
	account  *awstest.AWS
	endpoint string
	id       string
	// client is the administrator's, and acts as the user that its context names.
	client kubernetes.Interface
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{Lab: lab.Up(t, fmt.Sprintf(spec, 1)), account: awstest.New()}
	c.account.InstancesPerPage = 1000
	network := c.Network(t)
	listener, err := network.Listen()
	must(t, err)
	server := &http.Server{Handler: c.account}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	c.endpoint = "AWS_ENDPOINT_URL=http://" + listener.Addr().String()

	c.publish(t, 1)
	dropIn := lab.WriteFile(t, "[Service]\nEnvironment="+c.endpoint+"\n")
	c.plane = c.Launch(t, "control-plane", "--file", "/etc/systemd/system/nodeboot.service.d/aws.conf="+dropIn)
	address := netip.MustParseAddr(c.plane.Address)
	c.account.SetInstance(ec2.Instance{
		ID: c.plane.InstanceID, State: ec2.Running, Zone: c.plane.Zone, PrivateDNS: c.plane.PrivateDNS,
		PrivateIP: address, Addresses: []netip.Addr{address}, Tags: c.plane.Tags, Launched: time.Now(),
	})
	c.WaitDone(t, c.plane)

	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.plane.Exec(t, "cat", "/etc/kubernetes/admin.conf")))
	must(t, err)
	config.Dial, config.Proxy, config.QPS, config.WarningHandler = network.Dial, http.ProxyURL(nil), -1, rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return impersonator{next} })
	c.client, err = kubernetes.NewForConfig(config)
	must(t, err)
	c.account.EnforceQuotas()
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c *cluster) publish(t *testing.T, generation int) {
	text := c.Run(t, "spec", lab.WriteFile(t, fmt.Sprintf(spec, generation)))
	id, err := rendezvous.New(ssm.WithQuickRetry(ssm.New(c.account.Session())), prefix).PublishSpec(t.Context(), []byte(text), "")
	if must(t, err); c.id == "" {
		c.id = id
	}
}

// agent runs a command as from a laptop.
func (c *cluster) agent(t *testing.T, args ...string) (string, error) {
	return c.Try(append([]string{"run", "--", "env", c.endpoint, lab.Checkout(t) + "/bin/agent"}, args...)...)
}

// ec2Calls counts the calls to EC2 since it was last called.
func (c *cluster) ec2Calls() (n int) {
	for _, action := range c.account.Calls() {
		if strings.HasPrefix(action, "Describe") || action == "CreateTags" {
			n++
		}
	}
	return n
}

type userKey struct{}

func as(ctx context.Context, user string, groups ...string) context.Context {
	return context.WithValue(ctx, userKey{}, transport.ImpersonationConfig{UserName: user, Groups: groups})
}

// impersonator lets all workers share one connection.
type impersonator struct{ next http.RoundTripper }

func (i impersonator) RoundTrip(r *http.Request) (*http.Response, error) {
	if user, ok := r.Context().Value(userKey{}).(transport.ImpersonationConfig); ok {
		return transport.NewImpersonatingRoundTripper(user, i.next).RoundTrip(r)
	}
	return i.next.RoundTrip(r)
}
