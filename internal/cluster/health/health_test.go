package health

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// want requires an error whose message or hint has the text, or no error if the text is empty.
func want(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error()+"; "+fault.Remedy(err), text) {
		t.Errorf("got %v (%s), want %q", err, fault.Remedy(err), text)
	}
}

func TestStewardMustBeRenewingItsLease(t *testing.T) {
	lease := func(holder string, ago time.Duration) []runtime.Object {
		return []runtime.Object{&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: kube.StewardLease},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: time.Now().Add(-ago)}},
		}}
	}
	for name, c := range map[string]struct {
		objects []runtime.Object
		want    string
	}{
		"held":                {lease("i-1", 2*time.Second), ""},
		"being taken over":    {lease("i-1", 20*time.Second), ""},
		"held by a dead node": {lease("i-1", time.Minute), "no steward since"},
		"released":            {lease("", 0), "no steward"},
		"never taken":         {nil, "no steward"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Checker{Kube: kubetest.New(t, c.objects...).Client}.CheckSteward(t.Context(), nil)
			want(t, err, c.want)
		})
	}
}

func TestControllersMustBeRenewingTheirLeases(t *testing.T) {
	for name, c := range map[string]struct {
		lease       string
		unelected   bool
		ago, period int32
		want        string
	}{
		"both are":                {lease: "kube-scheduler", ago: 2, period: 15},
		"the scheduler is not":    {lease: "kube-scheduler", ago: 40, period: 15, want: "no kube-scheduler has been at work"},
		"nor the other":           {lease: "kube-controller-manager", ago: 40, period: 15, want: "no kube-controller-manager"},
		"its Lease is a long one": {lease: "kube-scheduler", ago: 40, period: 137},
		"it has stopped electing": {lease: "kube-scheduler", unelected: true, ago: 40, period: 15},
	} {
		t.Run(name, func(t *testing.T) {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: c.lease}, Spec: coordinationv1.LeaseSpec{
				LeaseDurationSeconds: &c.period, RenewTime: &metav1.MicroTime{Time: time.Now().Add(-time.Duration(c.ago) * time.Second)},
			}}
			elects := func(host.View, kubeadm.Component) bool { return !c.unelected }
			_, err := Checker{Kube: kubetest.New(t, lease).Client, Elects: elects}.CheckControllers(t.Context(), nil)
			want(t, err, c.want)
		})
	}
}

// members is an etcd of three voters.
type members struct {
	noQuorum bool
	silent   string
	alarms   []string
}

func (m members) connect() (Etcd, error)                   { return m, nil }
func (m members) Alarms(context.Context) ([]string, error) { return m.alarms, nil }

func (m members) Members(context.Context) (etcd.Members, error) {
	if m.noQuorum {
		return nil, etcd.ErrNoQuorum
	}
	return etcd.Members{{Name: "a", PeerURL: "https://10.0.0.1:2380"}, {Name: "b", PeerURL: "https://10.0.0.2:2380"}, {Name: "c", PeerURL: "https://10.0.0.3:2380"},
		{PeerURL: "https://10.0.0.4:2380", Learner: true}}, nil
}

func (m members) Healthy(_ context.Context, address netip.Addr) error {
	if address.String() == m.silent {
		return errors.New("no answer")
	}
	return nil
}

func TestWritesMustPassAdmissionAndBeStored(t *testing.T) {
	for name, c := range map[string]struct {
		answer error
		only   string
		etcd   members
		want   string
	}{
		"they do":                     {},
		"a policy refuses the probe":  {answer: apierrors.NewForbidden(schema.GroupResource{}, "probe", errors.New("it lacks a label"))},
		"a webhook has no server":     {answer: apierrors.NewInternalError(errors.New(`failed calling webhook "x.test": no Service`)), want: `webhook "x.test"`},
		"one for pods has none":       {only: "pods", answer: apierrors.NewInternalError(errors.New(`failed calling webhook "x.test"`)), want: "takes no new pods"},
		"the API server is not there": {answer: errors.New("connection refused"), want: "connection refused"},
		"etcd is full":                {etcd: members{alarms: []string{"NOSPACE"}}, want: "takes no writes: etcd has raised the alarm NOSPACE"},
	} {
		t.Run(name, func(t *testing.T) {
			api := kubetest.New(t)
			api.Typed.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
				if len(action.(clienttesting.CreateActionImpl).CreateOptions.DryRun) == 0 {
					t.Error("the probe is a real write")
				}
				if c.only != "" && c.only != action.GetResource().Resource {
					return true, nil, nil
				}
				return true, nil, c.answer
			})
			_, err := Checker{Kube: api.Client, Etcd: c.etcd.connect}.CheckWrites(t.Context(), nil)
			want(t, err, c.want)
		})
	}
}

func TestEtcdNeedsEveryVoterAndARestoreNeedsEvidence(t *testing.T) {
	ids := []string{"i-2"}
	for name, c := range map[string]struct {
		etcd   members
		others ec2.Census
		want   string
	}{
		"all answer":                  {},
		"a learner is catching up":    {etcd: members{silent: "10.0.0.4"}},
		"a voter is silent":           {etcd: members{silent: "10.0.0.2"}, want: "member b at 10.0.0.2 does not answer"},
		"an alarm":                    {etcd: members{alarms: []string{"CORRUPT"}}, want: "CORRUPT"},
		"no quorum, and EC2 is quiet": {etcd: members{noQuorum: true}, want: "no quorum"},
		"another is stopped":          {etcd: members{noQuorum: true}, others: ec2.Census{Stopped: ids, Terminated: []string{"i-3"}}, want: "start i-2"},
		"another is running":          {etcd: members{noQuorum: true}, others: ec2.Census{Running: ids, Terminated: []string{"i-3"}}, want: "port 2380"},
		"the others are terminated":   {etcd: members{noQuorum: true}, others: ec2.Census{Terminated: ids}, want: "agent restore --from-local"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Quorum{Etcd: c.etcd.connect, Others: func(context.Context) (ec2.Census, error) { return c.others, nil }}.Check(t.Context(), nil)
			if want(t, err, c.want); strings.Contains(fault.Remedy(err), "agent restore") != strings.Contains(c.want, "agent restore") {
				t.Errorf("the hint is: %s", fault.Remedy(err))
			}
		})
	}
}

func TestDNSAndKubeProxyAreNeededUnlessLeftOutByChoice(t *testing.T) {
	in := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "kube-system", Name: name} }
	proxy := &appsv1.DaemonSet{ObjectMeta: in("kube-proxy")}
	dns := func(replicas int32) runtime.Object {
		return &appsv1.Deployment{ObjectMeta: in("coredns"), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": "kube-dns"}}},
			Status: appsv1.DeploymentStatus{ReadyReplicas: replicas}}
	}
	for name, c := range map[string]struct {
		objects []runtime.Object
		wanted  bool
		calico  error
		want    string
	}{
		"both work":             {objects: []runtime.Object{proxy, dns(2)}, wanted: true},
		"kube-proxy is deleted": {objects: []runtime.Object{dns(2)}, wanted: true, want: "kube-proxy is not installed"},
		"DNS is scaled to zero": {objects: []runtime.Object{proxy, dns(0)}, wanted: true, want: "coredns is not ready"},
		"Calico is the cause":   {objects: []runtime.Object{proxy, dns(0)}, wanted: true, calico: errors.New("calico: Felix exits"), want: "Felix exits"},
		"neither is wanted":     {},
	} {
		t.Run(name, func(t *testing.T) {
			addons := Addons{Kube: kubetest.New(t, c.objects...).Client, Installed: func(context.Context) error { return c.calico }, KubeProxy: c.wanted, CoreDNS: c.wanted}
			_, err := addons.Check(t.Context(), nil)
			want(t, err, c.want)
		})
	}
}

func TestBackupIsOverdueByItsAgeWhateverS3Does(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entries []backup.Entry
		var s3Error error
		joined := time.Now()
		b := &Backups{Interval: time.Hour, Since: func() time.Time { return joined }, List: func(context.Context) ([]backup.Entry, error) { return entries, s3Error }}
		after := func(d time.Duration, text string) {
			t.Helper()
			time.Sleep(d)
			finding, err := b.Check(t.Context(), nil)
			if want(t, err, text); (finding.Gauges["backup_overdue"] == 1) != (err != nil) {
				t.Errorf("the gauges are %v", finding.Gauges)
			}
		}
		after(0, "")
		after(11*time.Minute, "has no backup")
		b = &Backups{Interval: b.Interval, Since: b.Since, List: b.List} // as after a restart of the daemon
		after(0, "has no backup")
		s3Error = errors.New("S3 is down")
		after(0, "can't see whether the cluster has a backup: S3 is down")
		entries, s3Error = []backup.Entry{{Time: time.Now()}}, nil
		after(0, "")
		s3Error = errors.New("S3 is down")
		after(119*time.Minute, "")
		after(2*time.Minute, "overdue: it is from 2000-01-01 00:11:00 UTC")
		entries, s3Error = []backup.Entry{{Time: time.Now()}}, nil
		after(0, "")
	})
}
