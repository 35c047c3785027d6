//go:build e2e && full

package scale

import (
	"context"
	"flag"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var restFor = flag.Duration("rest", 5*time.Minute, "how long to watch the steward at rest; in the default, it rereads every instance's tags")

// The most that the steward may take at rest.
const mostMB, mostPercent, mostCallsAMinute = 300, 5, 30

func TestTheStewardWith500Nodes(t *testing.T)  { testSteward(t, 500) }
func TestTheStewardWith5000Nodes(t *testing.T) { testSteward(t, 5000) }

func testSteward(t *testing.T, size int) {
	c := startCluster(t)
	workers := map[string]*worker{}
	for n := range size {
		w := c.launch(n)
		workers[w.PrivateDNS] = w
	}
	c.deliver(t, workers)

	var took time.Duration
	c.measure(t, "while the crowd joins", func() { took = c.join(t, workers) })
	// This time follows the machine's cores. TestLargeCrowdStaysWithinTheQuota holds the agent to the quotas.
	t.Logf("%d workers joined in %.0f s; the quotas allow %.0f s", size, took.Seconds(), awstest.LeastToJoin(size).Seconds())
	c.awaitGeneration(t, 1, size)

	c.askForAnothersAddress(t, workers)
	lab.Eventually(t, "the steward to refuse those requests", func() error {
		if status := c.plane.Status(); !strings.Contains(strings.Join(strings.Fields(status), " "), fmt.Sprintf("(and %d more)", size-1)) {
			return fmt.Errorf("%s", status)
		}
		return nil
	})
	if cost := c.measure(t, "at rest", func() { time.Sleep(*restFor) }); cost.mb > mostMB || cost.percent > mostPercent || cost.callsAMinute > mostCallsAMinute {
		t.Error("that is over the targets")
	}

	c.measure(t, "during a rollout", func() {
		c.publish(t, 2)
		c.awaitGeneration(t, 2, size)
		c.show(t, "rollout", "status", name, "--wait")
	})
	c.show(t, "rollout", "status", name)
	if fleet := c.show(t, "fleet", name); !strings.Contains(fleet, fmt.Sprintf("%d of %[1]d ready", size+1)) {
		t.Error("agent fleet doesn't count every node as ready")
	}
}

// deliver tells the workers of their certificates and orders, by one watch of each kind.
func (c *cluster) deliver(t *testing.T, workers map[string]*worker) {
	factory := informers.NewSharedInformerFactory(c.client, 0)
	_, err := factory.Certificates().V1().CertificateSigningRequests().Informer().AddEventHandler(onUpdate(func(before, csr *certificatesv1.CertificateSigningRequest) {
		if w := workers[csr.Labels["node"]]; w != nil && len(csr.Status.Certificate) > len(before.Status.Certificate) {
			w.signed.Send()
		}
	}))
	must(t, err)
	_, err = factory.Core().V1().Nodes().Informer().AddEventHandler(onUpdate(func(before, node *corev1.Node) {
		if w := workers[node.Name]; w != nil && node.Annotations[revision.OrderAnnotation] != before.Annotations[revision.OrderAnnotation] {
			w.orders <- revision.OrderOf(node.Annotations)
		}
	}))
	must(t, err)
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
}

func onUpdate[T metav1.Object](handle func(before, after T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) { handle(before.(T), after.(T)) }}
}

// join boots all workers at once, and returns how long the last took. They live until the test ends.
func (c *cluster) join(t *testing.T, workers map[string]*worker) time.Duration {
	began, instances := time.Now(), ec2.New(c.account.Session())
	limited, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	joining, ctx := errgroup.WithContext(limited)
	var living sync.WaitGroup
	t.Cleanup(living.Wait)
	for _, w := range workers {
		joining.Go(func() error {
			err := w.join(ctx, instances)
			if err == nil {
				living.Go(func() {
					if err := w.live(t.Context()); err != nil {
						t.Error(err)
					}
				})
			}
			return err
		})
	}
	must(t, joining.Wait())
	return time.Since(began)
}

// askForAnothersAddress leaves each worker with a request that stays pending.
func (c *cluster) askForAnothersAddress(t *testing.T, workers map[string]*worker) {
	var requests errgroup.Group
	requests.SetLimit(8)
	for _, w := range workers {
		requests.Go(func() error {
			return w.request(w.asNode(t.Context()), certificatesv1.KubeletServingSignerName, net.ParseIP(c.plane.Address))
		})
	}
	must(t, requests.Wait())
}

// awaitGeneration waits until the steward has given every worker the label of a spec.
func (c *cluster) awaitGeneration(t *testing.T, generation, size int) {
	lab.Within(t, 20*time.Minute, fmt.Sprint("the label of generation ", generation), func() error {
		// The API server answers this from its cache, and stops at the first that it finds.
		left, err := c.client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{
			LabelSelector: fmt.Sprintf("generation!=%d,!node-role.kubernetes.io/control-plane", generation), Limit: 1,
		})
		if err == nil && len(left.Items) > 0 {
			time.Sleep(time.Duration(size) * time.Millisecond)
			return fmt.Errorf("%s lacks it", left.Items[0].Name)
		}
		return err
	})
}

// show runs a command that must succeed, and fit on two screens.
func (c *cluster) show(t *testing.T, args ...string) string {
	began := time.Now()
	out, err := c.agent(t, args...)
	must(t, err)
	if t.Logf("agent %s took %.1f s:\n%s", strings.Join(args, " "), time.Since(began).Seconds(), out); strings.Count(out, "\n") > 48 {
		t.Error("that is too long to read")
	}
	return out
}

type cost struct{ mb, percent, callsAMinute float64 }

// measure returns what the control plane's daemon takes while something goes on. The calls are everybody's.
func (c *cluster) measure(t *testing.T, when string, during func()) cost {
	before, began := c.plane.DaemonUsage(t), time.Now()
	c.ec2Calls()
	during()
	after, took := c.plane.DaemonUsage(t), time.Since(began)
	if before.PID != after.PID {
		t.Fatal("the daemon has restarted")
	}
	used := cost{after.ResidentMB, 100 * float64(after.CPU-before.CPU) / float64(took), float64(c.ec2Calls()) / took.Minutes()}
	t.Logf("%s, for %.0f s: %.1f%% of a core and %.0f calls to EC2 a minute; then %.0f MB, and at most %.0f MB so far",
		when, took.Seconds(), used.percent, used.callsAMinute, used.mb, after.PeakMB)
	return used
}
