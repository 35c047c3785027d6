package join

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func destroys(hint string) bool {
	return regexp.MustCompile(`agent restore|agent reset|terminate |--new-cluster`).MatchString(hint)
}

func TestAdviceFollowsWhatEC2Says(t *testing.T) {
	running, stopped, terminated := ec2.Census{Running: []string{"i-old"}}, ec2.Census{Stopped: []string{"i-old"}}, ec2.Census{Terminated: []string{"i-old"}}
	alone := func(m *machine) { m.node.Cluster.Endpoint = "" }
	silent := func(m *machine) { m.endpointDown = true }
	namesake := func(m *machine) { m.addNode("me", "aws:///z/i-old") }
	for name, c := range map[string]struct {
		controlPlane, backups bool
		arrange               func(*machine)
		census                ec2.Census
		want                  []string
		destructive           bool
	}{
		"the only control plane is terminated":      {true, true, alone, terminated, []string{"i-old is terminated", "agent restore"}, true},
		"the same, with no backups":                 {true, false, alone, terminated, []string{"no backups", "--new-cluster"}, true},
		"the only control plane is stopped":         {true, true, alone, stopped, []string{"i-old is stopped", "start i-old"}, false},
		"the only control plane is running":         {true, true, alone, running, []string{"i-old is running", "not needed"}, true},
		"EC2 says nothing of it":                    {true, true, alone, ec2.Census{}, []string{"agent fleet"}, false},
		"the load balancer has yet to use a target": {true, true, silent, running, []string{"normal at first"}, false},
		"a worker meets the same":                   {false, true, silent, terminated, []string{"normal at first"}, false},
		"every control plane is terminated":         {true, true, silent, terminated, []string{"agent restore"}, true},
		"a worker's predecessor is terminated":      {false, false, namesake, terminated, []string{"which is terminated", "the steward deletes"}, false},
		"a worker's namesake is running":            {false, false, namesake, running, []string{"which is running", "terminate i-old"}, true},
		"EC2 says nothing of the namesake":          {false, false, namesake, ec2.Census{}, []string{"i-old", "agent fleet"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m := w.withCluster().launch(c.controlPlane)
				w.census, m.node.Evidence.HasBackups = c.census, c.backups
				c.arrange(m)
				if hint := fault.Remedy(m.stuck(c.want...)); destroys(hint) != c.destructive {
					w.t.Errorf("the hint is: %s", hint)
				}
			})
		})
	}
}

func TestRefusedAnonymousRequestIsNotBlamedOnTheNetwork(t *testing.T) {
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer api.Close()
	n := &Joiner{Network: &Direct{}}
	_, err := n.fetchCA(t.Context(), kubeadm.Join{Endpoint: api.Listener.Addr().String()})
	if hint := fault.Remedy(err); !strings.Contains(fmt.Sprint(err), "401 Unauthorized") || !strings.Contains(hint, "anonymous-auth=false") || destroys(hint) {
		t.Errorf("got %v (%s)", err, hint)
	}
}

func TestFounderQuotesItsStaticPod(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.launch(true)
		m.etcdBroken, m.podError = true, errors.New("kube-apiserver exits: unknown flag: --audit-log-pth")
		_ = m.stuck("unknown flag: --audit-log-pth")
	})
}

func TestNodeWithNoNetworkQuotesThePodThatShouldMakeIt(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.withCluster().launch(false).converge()
		node := must(w.kube.CoreV1().Nodes().Get(w.t.Context(), "me", metav1.GetOptions{}))
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "container runtime network not ready: cni plugin not initialized"}}
		must(w.kube.CoreV1().Nodes().UpdateStatus(w.t.Context(), node, metav1.UpdateOptions{}))
		r := &Registration{Client: w.kube.Client, WhyNoNetwork: func(context.Context, host.View) error { return errors.New("failed to get sandbox image") }}
		if _, err := r.CheckReady(w.t.Context(), m); !strings.Contains(fmt.Sprint(err), "failed to get sandbox image") {
			w.t.Errorf("got %v", err)
		}
	})
}
