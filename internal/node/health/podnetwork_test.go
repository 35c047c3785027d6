package health

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// overlay is a node's network, with one peer. Its DNS server is a real one, on loopback.
type overlay struct {
	*machine
	check                             *PodNetwork
	dnsDown, tunnelDown, off, booting bool
}

var peer = network.Peer{Tunnel: netip.MustParseAddr("192.168.1.0"), Node: netip.MustParseAddr("10.0.0.2")}

func newOverlay(t *testing.T) *overlay {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-dns"}, Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.10"}}
	o, dns := &overlay{machine: newMachine(t, service)}, serveDNS(t)
	o.check = &PodNetwork{Kube: o.api.Client, Node: "me", Runtime: o, Calico: true, KubeProxy: true, CoreDNS: true, Network: Network{
		TunnelPeers: func() ([]network.Peer, error) { return []network.Peer{peer}, nil },
		Dial: func(_ context.Context, protocol, address string) (net.Conn, error) {
			switch to := netip.MustParseAddrPort(address).Addr(); {
			case address == "10.96.0.10:53" && !o.dnsDown:
				return net.Dial(protocol, dns)
			case to == peer.Node && !o.off && !o.booting:
				conn, _ := net.Pipe()
				return conn, nil
			case to == peer.Node && !o.off, to == peer.Tunnel && !o.off && !o.tunnelDown:
				return nil, syscall.ECONNREFUSED
			}
			return nil, os.ErrDeadlineExceeded
		},
	}}
	o.pod("calico-node", true, time.Hour)
	o.pod("kube-proxy", true, time.Hour)
	return o
}

func serveDNS(t *testing.T) (address string) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			name := m.Questions[0].Name
			if m.Response, m.Authoritative, m.RCode = true, true, dnsmessage.RCodeNameError; name.String() == "kubernetes.default.svc.cluster.local." {
				m.RCode = dnsmessage.RCodeSuccess
				m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: [4]byte{10, 96, 0, 1}}}}
			}
			reply, _ := m.Pack()
			_, _ = conn.WriteTo(reply, from)
		}
	}()
	return conn.LocalAddr().String()
}

// pod gives the node a DaemonSet's pod, in place of any that has its name.
func (o *overlay) pod(name string, ready bool, age time.Duration, statuses ...corev1.ContainerStatus) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "kube-system", Name: name, Labels: map[string]string{"k8s-app": name}, CreationTimestamp: metav1.NewTime(ago(age)),
		OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}},
	}, Status: corev1.PodStatus{ContainerStatuses: statuses}}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	if name != "kube-proxy" {
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/etc/cni/net.d"}}}}
	}
	o.deletePod(name)
	if err := o.api.Typed.Tracker().Add(pod); err != nil {
		o.t.Fatal(err)
	}
}

func (o *overlay) deletePod(name string) {
	_ = o.api.CoreV1().Pods("kube-system").Delete(o.t.Context(), name, metav1.DeleteOptions{})
}

func TestPodNetworkIsJudgedByWhatWorks(t *testing.T) {
	crashing := corev1.ContainerStatus{Name: "calico-node", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}}
	unpulled := corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "calico:nope not found"}}}
	localDNS := containerd.Container{Name: "coredns", Running: true}
	noDNS := func(o *overlay) {
		_ = o.api.CoreV1().Services("kube-system").Delete(o.t.Context(), "kube-dns", metav1.DeleteOptions{})
	}
	for name, c := range map[string]struct {
		arrange func(*overlay)
		want    string
	}{
		"all works": {func(*overlay) {}, ""},
		"Felix crashes": {func(o *overlay) {
			o.pod("calico-node", false, time.Hour, crashing)
			o.ran("calico-node", false, "[FATAL][1] felix: no ipset")
		}, "its log says: felix: no ipset"},
		"the CNI's image doesn't exist": {func(o *overlay) { o.pod("calico-node", false, time.Second, unpulled) }, "calico:nope not found"},
		"no sandbox can be made": {func(o *overlay) {
			o.pod("calico-node", false, 20*time.Second)
			o.journal = fmt.Sprintf(sandboxError, "calico-node")
		}, "failed to get sandbox image"},
		"the CNI's pod has stopped being ready": {func(o *overlay) { o.pod("calico-node", false, time.Hour) }, "calico-node is not ready"},
		"a new node's has yet to be":            {func(o *overlay) { o.joined(5 * time.Second); o.pod("calico-node", false, time.Second) }, "not ready"},
		"a rolling update replaces it":          {func(o *overlay) { o.pod("calico-node", false, 5*time.Second) }, ""},
		"it is missing":                         {func(o *overlay) { o.deletePod("calico-node") }, "no calico-node pod"},
		"kube-proxy is missing":                 {func(o *overlay) { o.deletePod("kube-proxy") }, "no kube-proxy pod"},
		"the only other node is booting": {func(o *overlay) {
			o.booting, o.tunnelDown, o.containers = true, true, []containerd.Container{localDNS}
		}, ""},
		"DNS is silent":                       {func(o *overlay) { o.dnsDown = true }, "10.96.0.10 does not resolve"},
		"DNS doesn't know the cluster":        {func(o *overlay) { o.Put(kubeadm.KubeletConfigFile, "clusterDomain: other.test") }, "no such host"},
		"the DNS Service was deleted":         {noDNS, "DNS Service"},
		"VXLAN is dropped":                    {func(o *overlay) { o.dnsDown, o.tunnelDown = true, true }, "UDP 4789"},
		"the same, with CoreDNS on this node": {func(o *overlay) { o.tunnelDown, o.containers = true, []containerd.Container{localDNS} }, "UDP 4789"},
		"the only other node is off":          {func(o *overlay) { o.off, o.containers = true, []containerd.Container{localDNS} }, ""},
		"another CNI":                         {func(o *overlay) { o.check.Calico = false; o.deletePod("calico-node"); o.pod("cilium", true, time.Hour) }, ""},
		"another CNI that is broken":          {func(o *overlay) { o.check.Calico = false; o.pod("cilium", false, time.Hour) }, "cilium is not ready"},
		"no kube-proxy, by choice":            {func(o *overlay) { o.check.KubeProxy, o.dnsDown = false, true; o.deletePod("kube-proxy") }, ""},
		"no CoreDNS, by choice":               {func(o *overlay) { o.check.CoreDNS = false; noDNS(o) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOverlay(t)
			c.arrange(o)
			_, err := o.check.Check(t.Context(), o)
			want(t, err, c.want)
		})
	}
}
