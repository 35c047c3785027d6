package dns

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// A pod that asks over TCP goes on through its search list only if it hears that a name doesn't exist.
func TestAnswersOverTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = ServeTCP(listener, &vpc.Table{}, &faults.Set{}) }()
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", listener.Addr().String())
	}}

	if got, err := resolver.LookupHost(t.Context(), "git."+vpc.ServiceDomain+"."); !slices.Equal(got, []string{vpc.Gateway}) {
		t.Errorf("a service is at %q: %v", got, err)
	}
	var missing *net.DNSError
	if _, err := resolver.LookupHost(t.Context(), "nothing."+vpc.Domain+"."); !errors.As(err, &missing) || !missing.IsNotFound {
		t.Errorf("an unknown name gives %v", err)
	}
}
