package identity

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/imds/imdstest"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const privateDNS = "ip-10-0-0-5.ec2.internal"

// world is one instance, with an IMDS and an AWS account of its own.
type world struct {
	*testing.T
	host     *hosttest.Host
	aws      *awstest.AWS
	imds     *imdstest.Server
	resolver Resolver
	standing Standing
}

func newWorld(t *testing.T, tags map[string]string) *world {
	self := imdstest.Sample()
	w := &world{T: t, host: hosttest.New(t), aws: awstest.New(), imds: imdstest.New(t, self)}
	w.resolver = Resolver{Instance: self, IMDS: w.imds.Client(), EC2: ec2.New(w.aws.Session()), Parameters: ssm.New(w.aws.Session())}
	w.describe(privateDNS, tags)
	return w
}

func workerTags() map[string]string {
	return map[string]string{ec2.ClusterTag: "demo", ec2.ProfileTag: "worker"}
}

func (w *world) describe(name string, tags map[string]string) {
	self := w.resolver.Instance
	w.aws.SetInstance(ec2.Instance{ID: self.ID, State: ec2.Running, PrivateDNS: name, PrivateIP: self.PrivateIP, Tags: tags})
}

func (w *world) publish(prefix, text string, newCluster bool) {
	w.Helper()
	if _, err := rendezvous.New(w.resolver.Parameters, prefix).PublishSpec(w.Context(), []byte(text), newCluster); err != nil {
		w.Fatal(err)
	}
}

func (w *world) resolve() (Answer, error) { return w.resolver.Resolve(w.Context(), w.host, w.standing) }

// keep resolves and stores the answer, as the spec step does.
func (w *world) keep() Answer {
	w.Helper()
	a, err := w.resolve()
	if err != nil {
		w.Fatal(err)
	}
	file, err := a.Kept.File()
	if err == nil {
		err = w.host.Write(file)
	}
	if err != nil {
		w.Fatal(err)
	}
	return a
}

func joinedWorker(t *testing.T) (*world, Answer) {
	w := newWorld(t, workerTags())
	w.publish("/nodeboot/demo", "name: demo", false)
	a := w.keep()
	w.standing = Standing{ClusterID: a.Kept.ClusterID, Role: spec.Worker}
	return w, a
}

func TestTagsComeFromEC2WhereIMDSHasNone(t *testing.T) {
	_, a := joinedWorker(t)
	if a.Profile.Role != spec.Worker || a.Kept.NodeName != privateDNS || a.Kept.Cluster != "demo" {
		t.Errorf("got %+v", a.Kept)
	}
}

func TestFileNamesTheClusterAndTagOverrulesItsProfile(t *testing.T) {
	w := newWorld(t, nil)
	w.host.Put(ConfigPath, "cluster: 2024\r\nprofile: worker\r\nprefix: /team/k8s/\r\n")
	w.publish("/team/k8s", "name: 2024", false)
	w.describe(privateDNS, map[string]string{ec2.StatusTag: "1 - - waiting spec -"})
	w.host.Put("/proc/uptime", "12.50 3.00\n")
	if _, err := w.resolve(); !errors.Is(err, ec2.ErrUntagged) {
		t.Errorf("just after boot, with no tags: %v", err)
	}
	w.host.Put("/proc/uptime", "61.00 3.00\n")
	if a := w.keep(); a.Profile.Name != "worker" {
		t.Errorf("with no tags the profile is %s", a.Profile.Name)
	}
	w.imds.SetTags(map[string]string{ec2.ClusterTag: "other", ec2.ProfileTag: "control-plane"})
	if a := w.keep(); a.Profile.Name != "control-plane" || a.Kept.Cluster != "2024" {
		t.Errorf("got %+v", a.Kept)
	}
}

func TestNothingIsGuessed(t *testing.T) {
	for name, c := range map[string]struct {
		tags              map[string]string
		config, dns, spec string
		want              string
		failed            bool
	}{
		"no tags yet":       {dns: privateDNS, want: "no tags"},
		"no profile":        {tags: map[string]string{ec2.ClusterTag: "demo"}, want: "profile"},
		"near miss":         {tags: map[string]string{"Nodeboot:Cluster ": "demo"}, want: `"Nodeboot:Cluster "`},
		"blank private DNS": {tags: workerTags(), want: "DNS"},
		"misspelt file":     {config: "cluster: demo\nprofle: worker\n", want: "line 2: field profle", failed: true},
		"another's spec":    {tags: workerTags(), spec: "name: shop", want: `cluster "shop"`, failed: true},
		"invalid spec":      {tags: workerTags(), spec: "name: demo\nprofles: {}", want: "/nodeboot/demo/spec:2", failed: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			w.describe(c.dns, c.tags)
			w.host.Put(ConfigPath, c.config)
			if c.spec == "" {
				c.spec = "name: demo"
			}
			w.publish("/nodeboot/demo", c.spec, false)
			if _, err := w.resolve(); !strings.Contains(fmt.Sprint(err), c.want) || fault.Failed(err) != c.failed {
				t.Errorf("got %v (failed: %v)", err, fault.Failed(err))
			}
		})
	}
}

func TestMemberKeepsItsLastGoodAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		upset func(*world)
		want  string
	}{
		"SSM refuses":  {func(w *world) { w.aws.Deny("GetParameters") }, "ssm:GetParameters"},
		"invalid spec": {func(w *world) { w.publish("/nodeboot/demo", "name: [", false) }, "/nodeboot/demo/spec"},
		"new pod range": {func(w *world) {
			w.publish("/nodeboot/demo", "name: demo\nkubernetes: {podCIDR: 172.16.0.0/16}", false)
		}, "podCIDR"},
		"new cluster": {func(w *world) { w.publish("/nodeboot/demo", "name: demo", true) }, "now describes cluster ID"},
		"new role":    {func(w *world) { w.imds.SetTags(map[string]string{ec2.ProfileTag: "control-plane"}) }, "joined as a worker"},
	} {
		t.Run(name, func(t *testing.T) {
			w, before := joinedWorker(t)
			c.upset(w)
			if a := w.keep(); !a.Kept.Same(before.Kept) || !strings.Contains(fmt.Sprint(a.Stale), c.want) {
				t.Errorf("got %+v, stale because: %v", a.Kept, a.Stale)
			}
		})
	}
}

func TestNodeThatHasNotJoinedFollowsANewClusterID(t *testing.T) {
	w, before := joinedWorker(t)
	w.standing = Standing{}
	w.publish("/nodeboot/demo", "name: demo", true)
	if a := w.keep(); a.Kept.ClusterID == before.Kept.ClusterID {
		t.Error("it kept the destroyed cluster's ID")
	}
}

func TestNameIsChosenOnce(t *testing.T) {
	w, _ := joinedWorker(t)
	w.describe("renamed.corp.example", workerTags())
	w.publish("/nodeboot/demo", "name: demo\ndefaults: {timezone: UTC}", false)
	if a := w.keep(); a.Kept.NodeName != privateDNS || a.Profile.Timezone != "UTC" {
		t.Errorf("got %+v, stale: %v", a.Kept, a.Stale)
	}
}

func TestDamagedOrForeignRecordIsNotUsed(t *testing.T) {
	w, _ := joinedWorker(t)
	if k, err := ReadKept(w.host, "i-other"); err != nil || k.NodeName != "" {
		t.Errorf("another instance got %+v, %v", k, err)
	}
	w.host.Put(KeptPath, w.host.Get(KeptPath)[:40])
	if a := w.keep(); a.Stale != nil || a.Kept.NodeName != privateDNS {
		t.Errorf("got %+v, stale: %v", a.Kept, a.Stale)
	}
}

func TestNameFromATag(t *testing.T) {
	for value, want := range map[string]string{" K8s-API ": "k8s-api", "my node": "", "a\nb": "", strings.Repeat("a", 64): ""} {
		got, err := NodeName("tag:Name", ec2.Instance{Tags: map[string]string{"Name": value}})
		if got != want || fault.Failed(err) != (want == "") {
			t.Errorf("%q: got %q, %v", value, got, err)
		}
	}
}
