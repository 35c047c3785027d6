// Package dns is the VPC's resolver. It knows the instances and the lab's
// services, and says at once that any other name does not exist.
package dns

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// Serve answers queries until conn is closed.
func Serve(conn net.PacketConn, instances *vpc.Table, faults *faults.Set) error {
	packet := make([]byte, 4096)
	for {
		n, client, err := conn.ReadFrom(packet)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		if from, _ := instances.At(client.String()); faults.Down("dns", from.Name) {
			continue
		}
		if reply, err := answer(query, instances).Pack(); err == nil {
			_, _ = conn.WriteTo(reply, client) // the client asks again
		}
	}
}

func answer(query dnsmessage.Message, instances *vpc.Table) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	address, ok := resolve(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")), instances)
	switch {
	case !ok:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 5},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
	}
	return reply
}

func resolve(name string, instances *vpc.Table) (netip.Addr, bool) {
	// systemd-resolved treats names under .local differently, so the services have such names too.
	if strings.HasSuffix(name, "."+vpc.ServiceDomain) || strings.HasSuffix(name, ".lab.local") {
		return netip.MustParseAddr(vpc.Gateway), true
	}
	instance, ok := instances.Find(func(i vpc.Instance) bool { return i.PrivateDNS == name && i.State != vpc.Terminated })
	return instance.Address, ok
}
