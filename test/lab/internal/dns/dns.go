// Package dns is the VPC's resolver. It knows the instances and the lab's
// services, and says at once that any other name does not exist.
package dns

import (
	"encoding/binary"
	"io"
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
		if reply := respond(packet[:n], client, instances, faults); reply != nil {
			_, _ = conn.WriteTo(reply, client) // the client asks again
		}
	}
}

// ServeTCP is Serve for TCP, by which CoreDNS forwards each query that reached it that way.
func ServeTCP(listener net.Listener, instances *vpc.Table, faults *faults.Set) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			var size uint16
			for binary.Read(conn, binary.BigEndian, &size) == nil {
				packet := make([]byte, size)
				if _, err := io.ReadFull(conn, packet); err != nil {
					return
				}
				if reply := respond(packet, conn.RemoteAddr(), instances, faults); reply != nil {
					_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) // the next read fails too
				}
			}
		}()
	}
}

// respond returns nil if the client is to get no reply.
func respond(packet []byte, client net.Addr, instances *vpc.Table, faults *faults.Set) []byte {
	var query dnsmessage.Message
	if query.Unpack(packet) != nil || len(query.Questions) != 1 {
		return nil
	}
	if from, _ := instances.At(client.String()); faults.Down("dns", from.Name) {
		return nil
	}
	reply, err := answer(query, instances).Pack()
	if err != nil {
		return nil
	}
	return reply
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
