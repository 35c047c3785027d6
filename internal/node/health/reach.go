package health

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Network is the machine's own network.
type Network struct {
	Dial        func(ctx context.Context, network, address string) (net.Conn, error)
	TunnelPeers func() ([]network.Peer, error)
}

// HostNetwork returns the real Network.
func HostNetwork() Network {
	return Network{Dial: new(net.Dialer).DialContext, TunnelPeers: network.TunnelPeers}
}

// queryDNS asks the DNS Service for the API server's own Service. Each try has a new source port,
// and so may reach another replica: one replica that is lost doesn't fail every node.
func queryDNS(ctx context.Context, n Network, server netip.Addr, domain string) error {
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
		return n.Dial(ctx, protocol, netip.AddrPortFrom(server, 53).String())
	}}
	name, why := "kubernetes.default.svc."+domain, "no answer"
	for _, limit := range []time.Duration{time.Second / 2, time.Second, 2 * time.Second} {
		try, cancel := context.WithTimeout(ctx, limit)
		_, err := resolver.LookupNetIP(try, "ip4", name+".")
		cancel()
		if err == nil {
			return nil
		}
		if failure, ok := errors.AsType[*net.DNSError](err); ok && (failure.IsNotFound || strings.Contains(failure.Err, "misbehaving")) {
			why = failure.Err
		}
	}
	return fault.Wait("the cluster's DNS Service at %s does not resolve %s: %s", server, name, why).
		Hint("if this lasts on every node, see CoreDNS in agent fleet, and any NetworkPolicy in kube-system; if on some, see that nothing drops their pod traffic")
}

// The ports by which other nodes are tried.
const (
	kubeProxyPort = 10256
	kubeletPort   = 10250
)

// checkOverlay fails if other nodes answer at their own addresses, but none does through the
// overlay. A node that answers at neither is down, which says nothing about this one.
func checkOverlay(ctx context.Context, n Network) error {
	const mostTried = 3
	peers, err := n.TunnelPeers()
	if err != nil {
		return nil // the kernel's tables changed while they were being read
	}
	rand.Shuffle(len(peers), reflect.Swapper(peers))
	var tunnels, nodes []netip.Addr
	for _, peer := range peers[:min(len(peers), mostTried)] {
		tunnels, nodes = append(tunnels, peer.Tunnel), append(nodes, peer.Node)
	}
	// A refusal proves that the overlay carries packets. At a node's own address it is no evidence,
	// since a node that is booting refuses there, and has no tunnel yet. The kubelet logs each
	// connection that is closed unused, so its port is the second choice.
	carried := func(err error) bool { return err == nil || errors.Is(err, syscall.ECONNREFUSED) }
	accepted := func(err error) bool { return err == nil }
	if anyAnswers(ctx, n, carried, tunnels, kubeProxyPort) || anyAnswers(ctx, n, carried, tunnels, kubeletPort) ||
		!anyAnswers(ctx, n, accepted, nodes, kubeletPort, kubeadm.APIPort) {
		return nil
	}
	return fault.Wait("other nodes answer at their own addresses, but not over the pod network's VXLAN").
		Hint("allow UDP 4789 between all nodes, in security groups, network ACLs and host firewalls")
}

func anyAnswers(ctx context.Context, n Network, counts func(error) bool, addresses []netip.Addr, ports ...uint16) bool {
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	var answered atomic.Bool
	var all sync.WaitGroup
	for _, address := range addresses {
		for _, port := range ports {
			all.Go(func() {
				conn, err := n.Dial(ctx, "tcp", netip.AddrPortFrom(address, port).String())
				if err == nil {
					_ = conn.Close()
				}
				if counts(err) {
					answered.Store(true)
					cancel()
				}
			})
		}
	}
	all.Wait()
	return answered.Load()
}
