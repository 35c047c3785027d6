// Package etcd reads and changes the membership of a cluster's stacked etcd, takes snapshots, and
// tells whose data a member or a snapshot holds. It has the rules that keep a quorum: who may leave,
// and how long a learner may take.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/pki"
)

const (
	clientPort, peerPort = 2379, 2380
	// callLimit is how long a member may take to answer before it counts as silent.
	callLimit = 5 * time.Second
)

var (
	// ErrLastVoter is the refusal to remove etcd's only voting member.
	ErrLastVoter = errors.New("etcd's last voter")
	// ErrNoQuorum means that no member could answer a request that needs a quorum.
	ErrNoQuorum = errors.New("etcd has no quorum")
)

// ClientURL returns where the member at an address serves clients.
func ClientURL(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, clientPort).String()
}

// PeerURL returns where the member at an address serves its peers.
func PeerURL(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, peerPort).String()
}

// Client speaks to etcd through whichever of some members can answer. It holds no connection
// between calls, so it needs no closing and never sticks to a member that has died.
type Client struct {
	tls       *tls.Config
	addresses []netip.Addr
}

// New returns a client for the members at some addresses. It signs its own credentials with the
// etcd CA in files.
func New(files pki.Files, addresses ...netip.Addr) (*Client, error) {
	ca, err := pki.LoadAuthority(files, pki.EtcdCA)
	if err != nil {
		return nil, err
	}
	return &Client{tls: ca.ClientTLS("nodeboot"), addresses: addresses}, nil
}

// Members returns the membership as a quorum has it. Without one, the error is ErrNoQuorum.
func (c *Client) Members(ctx context.Context) (Members, error) {
	_, members, err := c.voter(ctx, c.addresses)
	return members, err
}

// AddLearner adds a member without a vote, and returns the new membership. etcd refuses a second
// learner, which makes this the lock that joining control planes take.
func (c *Client) AddLearner(ctx context.Context, address netip.Addr) (members Members, err error) {
	err = c.change(ctx, c.addresses, func(ctx context.Context, client *clientv3.Client) error {
		reply, err := client.MemberAddAsLearner(ctx, []string{PeerURL(address)})
		if err == nil {
			members = convert(reply.Members)
		}
		return err
	})
	switch {
	case errors.Is(err, rpctypes.ErrTooManyLearners):
		return nil, fault.Wait("another control plane is joining etcd")
	case errors.Is(err, rpctypes.ErrUnhealthy):
		return nil, fault.Wait("etcd takes no new member until all its voters have been connected for five seconds").
			Hint("start any control plane that is stopped; the steward removes the member of a terminated one")
	case err != nil:
		return nil, fmt.Errorf("add an etcd learner: %w", err)
	}
	return members, nil
}

// Promote makes a learner a voter. A member that is a voter already is no error.
func (c *Client) Promote(ctx context.Context, id uint64) error {
	err := c.change(ctx, c.addresses, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.MemberPromote(ctx, id)
		return err
	})
	switch {
	case err == nil, errors.Is(err, rpctypes.ErrMemberNotLearner):
		return nil
	case errors.Is(err, rpctypes.ErrMemberLearnerNotReady):
		return fault.Wait("the etcd learner has not caught up with the leader")
	}
	return fmt.Errorf("promote the etcd learner: %w", err)
}

// Remove removes a member if the others keep a quorum. One that was removed already is no error, and
// the last voter gives ErrLastVoter.
func (c *Client) Remove(ctx context.Context, id uint64) error {
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	leaving, ok := members.WithID(id)
	if !ok {
		return nil
	}
	if err := members.CanLose(leaving, func(m Member) bool { return c.Healthy(ctx, m.Address()) == nil }); err != nil {
		return err
	}
	// A member that removes itself may stop before it replies, so another is asked.
	var others []netip.Addr
	for _, m := range members.Voters() {
		if m.ID != id {
			others = append(others, m.Address())
		}
	}
	err = c.change(ctx, others, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.MemberRemove(ctx, id)
		return err
	})
	if err != nil && !errors.Is(err, rpctypes.ErrMemberNotFound) {
		return fmt.Errorf("remove etcd member %s: %w", leaving, err)
	}
	return nil
}

// Leave removes the member at an address, as Remove does.
func (c *Client) Leave(ctx context.Context, address netip.Addr) error {
	members, err := c.Members(ctx)
	if member, ok := members.At(address); ok {
		return c.Remove(ctx, member.ID)
	}
	return err
}

// AllHealthy returns the error of the first voter that is not healthy.
func (c *Client) AllHealthy(ctx context.Context) error {
	members, err := c.Members(ctx)
	for _, m := range members.Voters() {
		if err := c.Healthy(ctx, m.Address()); err != nil {
			return err
		}
	}
	return err
}

// Healthy returns nil if the member at an address is a voter in touch with a quorum.
func (c *Client) Healthy(ctx context.Context, address netip.Addr) error {
	_, err := c.list(ctx, address)
	return err
}

// Alarms returns the names of the alarms that etcd has raised, such as NOSPACE. While there is one,
// it refuses writes.
func (c *Client) Alarms(ctx context.Context) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err = c.with(ctx, c.addresses[0], func(ctx context.Context, client *clientv3.Client) error {
		reply, err := client.AlarmList(ctx)
		if err != nil {
			return fmt.Errorf("list etcd's alarms: %w", err)
		}
		for _, alarm := range reply.Alarms {
			names = append(names, alarm.Alarm.String())
		}
		return nil
	})
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// DatabaseSize returns the bytes that count against a voter's quota.
func (c *Client) DatabaseSize(ctx context.Context) (size int64, err error) {
	address, _, err := c.voter(ctx, c.addresses)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err = c.with(ctx, address, func(ctx context.Context, client *clientv3.Client) error {
		status, err := client.Status(ctx, ClientURL(address))
		if err != nil {
			return fmt.Errorf("ask for the size of etcd's database: %w", err)
		}
		size = status.DbSize
		return nil
	})
	return size, err
}

// voter asks every address at once, and returns the first that answers for a quorum.
func (c *Client) voter(ctx context.Context, addresses []netip.Addr) (netip.Addr, Members, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		address netip.Addr
		members Members
		err     error
	}
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		go func() {
			members, err := c.list(ctx, address)
			answers <- answer{address, members, err}
		}()
	}
	var reasons []string
	for range addresses {
		a := <-answers
		if a.err == nil {
			return a.address, a.members, nil
		}
		reasons = append(reasons, a.err.Error())
	}
	slices.Sort(reasons)
	return netip.Addr{}, nil, fault.Wait("%w: %v", ErrNoQuorum, reasons).
		Hint("see which control planes are down: agent fleet")
}

func (c *Client) list(ctx context.Context, address netip.Addr) (members Members, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err = c.with(ctx, address, func(ctx context.Context, client *clientv3.Client) error {
		reply, err := client.MemberList(ctx) // linearizable, so it proves a quorum
		if err == nil {
			members = convert(reply.Members)
		}
		return err
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%s does not answer", ClientURL(address))
	case err != nil:
		return nil, fmt.Errorf("%s: %w", ClientURL(address), err)
	}
	return members, nil
}

func (c *Client) change(ctx context.Context, through []netip.Addr, call func(context.Context, *clientv3.Client) error) error {
	if err := engine.MayWrite(ctx); err != nil {
		return err
	}
	address, _, err := c.voter(ctx, through)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callLimit)
	defer cancel()
	return c.with(ctx, address, call)
}

func (c *Client) with(ctx context.Context, address netip.Addr, call func(context.Context, *clientv3.Client) error) error {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{ClientURL(address)}, TLS: c.tls, Context: ctx, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	return call(ctx, client)
}

func convert(list []*pb.Member) Members {
	members := make(Members, 0, len(list))
	for _, m := range list {
		member := Member{ID: m.ID, Name: m.Name, Learner: m.IsLearner}
		if len(m.PeerURLs) > 0 {
			member.PeerURL = m.PeerURLs[0]
		}
		members = append(members, member)
	}
	return members
}
