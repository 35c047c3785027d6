//go:build e2e && full

package scale

import (
	"context"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/cluster/jointoken"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// heartbeat is how often a kubelet posts a status that hasn't changed.
const heartbeat = 5 * time.Minute

// worker makes a real worker's calls to AWS and to the API server, and has no machine. Its Node lacks the
// label kubernetes.io/os, so it gets no pods.
type worker struct {
	*cluster
	ec2.Instance
	store  *rendezvous.Store
	report revision.Report
	// signed is told of each certificate that the worker gets, and orders of its Node's order.
	signed kube.Signal
	orders chan revision.Order
}

func (c *cluster) launch(n int) *worker {
	address := netip.AddrFrom4([4]byte{10, 1, byte(n >> 8), byte(n)})
	w := &worker{cluster: c, signed: make(kube.Signal, 1), orders: make(chan revision.Order, 8), Instance: ec2.Instance{
		ID: fmt.Sprintf("i-%017x", n), State: ec2.Running, Zone: lab.Region + string("abc"[n%3]), Type: "t3.large", Launched: time.Now(),
		PrivateDNS: "ip-" + strings.ReplaceAll(address.String(), ".", "-") + "." + lab.Region + ".compute.internal",
		PrivateIP:  address, Addresses: []netip.Addr{address},
		Tags: map[string]string{
			ec2.ClusterTag: name, ec2.ProfileTag: "worker", "Name": name + "-worker", ec2.GroupTag: name + "-worker",
			"kubernetes.io/cluster/" + name: "owned", "aws:ec2launchtemplate:id": "lt-0123456789abcdef0", "aws:ec2launchtemplate:version": "1",
		},
	}}
	w.store = rendezvous.New(ssm.WithBackoff(ssm.New(c.account.Session())), prefix)
	c.account.SetInstance(w.Instance)
	return w
}

// join returns once the worker has its Node and both certificates.
func (w *worker) join(ctx context.Context, instances *ec2.Client) error {
	if err := w.findCluster(ctx, instances); err != nil {
		return err
	}
	if err := w.obtain(as(ctx, "system:bootstrap:abcdef", jointoken.Group), certificatesv1.KubeAPIServerClientKubeletSignerName, nil); err != nil {
		return err
	}
	if _, err := w.client.CoreV1().Nodes().Create(w.asNode(ctx), w.node(), metav1.CreateOptions{}); err != nil {
		return err
	}
	w.tag()
	return w.obtain(w.asNode(ctx), certificatesv1.KubeletServingSignerName, w.PrivateIP.AsSlice())
}

// findCluster makes the calls of the steps spec and join, at their pace.
func (w *worker) findCluster(ctx context.Context, instances *ec2.Client) error {
	records := w.store.Records(w.id)
	e := &engine.Engine{Log: slog.New(slog.DiscardHandler), Statuses: &engine.Memory{}}
	return e.Converge(ssm.Sparingly(ctx), []engine.Step{
		{Name: "spec", MaxBackoff: 10 * time.Second, Check: func(ctx context.Context, _ host.View) (none engine.Finding, err error) {
			if _, err := w.store.ReadSpec(ctx, rendezvous.Spec{}); err != nil {
				return none, err
			}
			account, _, err := records.RolloutAhead(ctx)
			if err == nil {
				version := account.Workers.Kubernetes
				w.report = revision.Report{Revision: account.Workers.Revision, Profile: "worker", Versions: revision.Versions{Kubernetes: version, Kubelet: version}}
				_, err = instances.Describe(ctx, w.ID)
			}
			return none, err
		}},
		{Name: "join", Needs: []string{"spec"}, MaxBackoff: time.Second, Check: func(ctx context.Context, _ host.View) (none engine.Finding, err error) {
			_, err = records.JoinData(ctx)
			return none, err
		}},
	})
}

func (w *worker) asNode(ctx context.Context) context.Context {
	return as(ctx, "system:node:"+w.PrivateDNS, "system:nodes")
}

func (w *worker) obtain(ctx context.Context, signer string, address net.IP) error {
	if err := w.request(ctx, signer, address); err != nil {
		return err
	}
	select {
	case <-w.signed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s got no certificate from %s", w.ID, signer)
	}
}

// request asks for a serving certificate for an address, or else for a client certificate, with a proof.
func (w *worker) request(ctx context.Context, signer string, address net.IP) error {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return err
	}
	csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: w.PrivateDNS + "-", Labels: map[string]string{"node": w.PrivateDNS}}}
	csr.Spec.SignerName, csr.Spec.Usages = signer, []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth}
	subject := &pkix.Name{CommonName: "system:node:" + w.PrivateDNS, Organization: []string{"system:nodes"}}
	if address != nil {
		csr.Spec.Request, err = certutil.MakeCSR(key, subject, []string{w.PrivateDNS}, []net.IP{address})
	} else if csr.Spec.Request, err = certutil.MakeCSR(key, subject, nil, nil); err == nil {
		prover := w.account.STS(awstest.IdentityRole(w.ID))
		prover.ClusterID, csr.Annotations, csr.Spec.Usages[1] = w.id, map[string]string{}, certificatesv1.UsageClientAuth
		prover.Session.Config.BaseEndpoint = new(strings.TrimPrefix(w.endpoint, "AWS_ENDPOINT_URL="))
		csr.Annotations[kube.JoinProof], err = prover.Prove(ctx, csr.Spec.Request)
	}
	if err == nil {
		_, err = w.client.CertificatesV1().CertificateSigningRequests().Create(ctx, csr, metav1.CreateOptions{})
	}
	return err
}

// node is about as large as a real one, most of which is its list of images.
func (w *worker) node() *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: w.ProviderID()}, ObjectMeta: metav1.ObjectMeta{
		Name:        w.PrivateDNS,
		Labels:      map[string]string{corev1.LabelHostname: w.PrivateDNS, corev1.LabelTopologyRegion: lab.Region, corev1.LabelTopologyZone: w.Zone, corev1.LabelInstanceTypeStable: w.Type},
		Annotations: map[string]string{revision.ReportAnnotation: revision.Annotation(w.report)},
	}}
	node.Status.NodeInfo.KubeletVersion = "v" + w.report.Kubelet
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: w.PrivateIP.String()}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}}
	for n := range 30 {
		image := fmt.Sprint("registry.example.com/team/service-", n)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("%s@sha256:%064x", image, n), image + ":1.2.3"}, SizeBytes: 1e8})
	}
	return node
}

// tag writes the status tag, without a call that would be counted as the steward's.
func (w *worker) tag() {
	runs := ec2.Software{Revision: w.report.Revision, Kubernetes: w.report.Kubernetes, Kubelet: w.report.Kubelet}
	w.Tags[ec2.StatusTag] = ec2.Status{Cluster: name, Profile: "worker", State: ec2.StatusReady, Runs: runs, Written: time.Now()}.String()
	w.account.SetInstance(w.Instance)
}

// live posts heartbeats and takes turns until ctx ends.
func (w *worker) live(ctx context.Context) error {
	for beat := time.After(rand.N(heartbeat)); ; {
		var err error
		select {
		case <-ctx.Done():
		case order := <-w.orders:
			err = w.takeTurn(ctx, order)
		case <-beat:
			patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": %q}]}}`, time.Now().UTC().Format(time.RFC3339))
			_, err = w.client.CoreV1().Nodes().PatchStatus(w.asNode(ctx), w.PrivateDNS, patch)
			beat = time.After(heartbeat)
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// takeTurn accepts an order, reads its revision, and reports that it is done.
func (w *worker) takeTurn(ctx context.Context, order revision.Order) error {
	if order.ID <= w.report.Turn.ID {
		return nil
	}
	w.report.Turn = revision.Turn{ID: order.ID, Rollout: order.Rollout, Revision: order.Revision, Stage: revision.Fetching}
	if err := w.post(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if _, err := w.store.ReadSpec(ctx, rendezvous.Spec{}); err == nil {
			break
		}
	}
	w.report.Revision, w.report.Turn.Stage, w.report.Turn.Changed = order.Revision, revision.Done, true
	w.tag()
	return w.post(ctx)
}

func (w *worker) post(ctx context.Context) error {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{revision.ReportAnnotation: revision.Annotation(w.report)}}})
	if err == nil {
		_, err = w.client.CoreV1().Nodes().Patch(w.asNode(ctx), w.PrivateDNS, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
