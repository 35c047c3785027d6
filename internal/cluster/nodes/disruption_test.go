package nodes

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/cluster/instances/instancestest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// disrupted returns a cluster of 900 Nodes that all look dead. All but the last are in a disrupted zone.
func disrupted(t *testing.T, lastState string) (*kubetest.Cluster, *ec2.Client) {
	const count = 900
	account := awstest.New()
	account.Disrupt("eu-west-1b")
	var nodes []runtime.Object
	for n := 1; n <= count; n++ {
		instance := instancestest.Instance(n, "worker")
		if n < count {
			instance.Zone = "eu-west-1b"
		} else {
			instance.State = lastState
		}
		account.SetInstance(instance)
		nodes = append(nodes, nodeWith(instance.PrivateDNS, instance.ProviderID(), "Unknown"))
	}
	return kubetest.New(t, nodes...), ec2.New(account.Session())
}

func TestNodeInAHealthyZoneGetsItsLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, client := disrupted(t, ec2.Running)
		shop, err := spec.Parse("spec", []byte("name: shop\ndefaults: {labels: {tier: a}}"))
		if err != nil {
			t.Fatal(err)
		}
		finding, err := (&Labeller{Kube: cluster.Client, Instances: instances.New(client, shop)}).Check(t.Context(), nil)
		if err != nil || len(finding.Changes) != 1 || !strings.HasPrefix(finding.Changes[0].Summary, "node-900: ") {
			t.Errorf("planned %v, %v", finding.Changes, err)
		}
	})
}

func TestOnlyANodeInAHealthyZoneIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, client := disrupted(t, ec2.Terminated)
		cleaner := &Cleaner{Kube: cluster.Client, Terminated: client.TerminatedAmong, Region: "eu-west-1"}
		for range 4 {
			finding, err := cleaner.Check(t.Context(), nil)
			if err != nil || len(finding.Changes) != 1 || !strings.Contains(finding.Changes[0].Summary, "i-900") || !strings.Contains(finding.Warning, "disrupted") {
				t.Fatalf("planned %v, warned %q, %v", finding.Changes, finding.Warning, err)
			}
			time.Sleep(time.Hour)
		}
	})
}
