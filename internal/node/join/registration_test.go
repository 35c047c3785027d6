package join

import (
	"net"
	"strings"
	"testing"
)

func TestBlockedLoopBackIsNamed(t *testing.T) {
	balancer, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	endpoint := balancer.Addr().String()
	if warning := loopBack(t.Context(), endpoint); warning != "" {
		t.Errorf("while the balancer answers: %s", warning)
	}
	_ = balancer.Close()
	if warning := loopBack(t.Context(), endpoint); !strings.Contains(warning, endpoint) || !strings.Contains(warning, "client IP preservation") {
		t.Errorf("while it doesn't: %q", warning)
	}
}
