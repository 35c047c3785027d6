package etcd

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// Member is one entry in etcd's membership.
type Member struct {
	ID uint64
	// Name is empty until the member has started once.
	Name    string
	PeerURL string
	Learner bool
}

// Address returns the member's IP address, or the zero value if its peer URL has a host name.
func (m Member) Address() netip.Addr {
	peer, err := url.Parse(m.PeerURL)
	if err != nil {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(peer.Hostname())
	return address
}

func (m Member) String() string {
	if m.Name == "" {
		return fmt.Sprintf("%x at %s", m.ID, m.Address())
	}
	return fmt.Sprintf("%s at %s", m.Name, m.Address())
}

// Members is etcd's whole membership.
type Members []Member

// At returns the member that holds an address.
func (ms Members) At(address netip.Addr) (Member, bool) {
	return ms.find(func(m Member) bool { return m.Address() == address })
}

// WithID returns the member that has an ID.
func (ms Members) WithID(id uint64) (Member, bool) {
	return ms.find(func(m Member) bool { return m.ID == id })
}

// Addresses returns the address of each member.
func (ms Members) Addresses() (addresses []netip.Addr) {
	for _, m := range ms {
		addresses = append(addresses, m.Address())
	}
	return addresses
}

// Learner returns the member that has no vote yet. etcd allows one.
func (ms Members) Learner() (Member, bool) {
	return ms.find(func(m Member) bool { return m.Learner })
}

// Voters returns the members that count towards quorum.
func (ms Members) Voters() Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return m.Learner })
}

// InitialCluster returns the value of --initial-cluster for the member at an address.
func (ms Members) InitialCluster(address netip.Addr, name string) string {
	var entries []string
	for _, m := range ms {
		switch {
		case m.Address() == address:
			m.Name = name
		case m.Name == "":
			m.Name = fmt.Sprintf("%x", m.ID)
		}
		entries = append(entries, m.Name+"="+m.PeerURL)
	}
	return strings.Join(entries, ",")
}

// CanLose returns an error if etcd would have no quorum without the leaving member. answers says
// whether another member is reachable.
func (ms Members) CanLose(leaving Member, answers func(Member) bool) error {
	if leaving.Learner {
		return nil
	}
	left, alive := 0, 0
	for _, m := range ms.Voters() {
		if m.ID == leaving.ID {
			continue
		}
		left++
		if answers(m) {
			alive++
		}
	}
	if left == 0 {
		return fault.Fail("%s is %w", leaving, ErrLastVoter)
	}
	if alive <= left/2 {
		return fault.Wait("removing etcd member %s would leave %d voters, of which only %d answer", leaving, left, alive).
			Hint("start the control planes that are stopped")
	}
	return nil
}

func (ms Members) find(match func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(ms, match); i >= 0 {
		return ms[i], true
	}
	return Member{}, false
}
