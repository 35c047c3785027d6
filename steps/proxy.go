package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
)

// kubeletProxy gives the proxy to the kubelet. Other steps pass it to what they run themselves.
func kubeletProxy(e *Env) engine.Step {
	return engine.Step{Name: "proxy", Check: e.Proxy().CheckKubelet}
}
