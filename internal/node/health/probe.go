package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeboot/nodeboot/internal/kube"
)

var errUnauthorized = errors.New("it answers its probe with 401 Unauthorized")

// prober doesn't verify the server, as the kubelet doesn't: it sends nothing secret.
var prober = &http.Client{Timeout: apiTimeout, Transport: &http.Transport{
	TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, IdleConnTimeout: time.Minute,
}}

// probe makes the HTTP request of a container's readiness probe, or else of its liveness probe.
// probed is false for a container that has no such probe.
func probe(ctx context.Context, container corev1.Container) (probed bool, err error) {
	p := cmp.Or(container.ReadinessProbe, container.LivenessProbe)
	if p == nil || p.HTTPGet == nil {
		return false, nil
	}
	get, port := p.HTTPGet, p.HTTPGet.Port
	for _, named := range container.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			port = intstr.FromInt32(named.ContainerPort)
		}
	}
	address := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP))) + "://" + net.JoinHostPort(cmp.Or(get.Host, "127.0.0.1"), port.String()) + get.Path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return true, err
	}
	response, err := prober.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if failure.Timeout() {
			return true, fmt.Errorf("%s gives no answer in %s", get.Path, apiTimeout)
		}
		return true, failure.Err
	}
	if err != nil {
		return true, err
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	switch {
	case response.StatusCode < http.StatusBadRequest:
		return true, nil
	case response.StatusCode == http.StatusUnauthorized:
		return true, errUnauthorized
	}
	// The answer lists every check, and marks those that pass with [+].
	failing := slices.DeleteFunc(strings.Split(string(body), "\n"), func(line string) bool { return strings.HasPrefix(line, "[+]") })
	return true, fmt.Errorf("%s answers %d: %s", get.Path, response.StatusCode, kube.Brief(strings.Join(failing, " ")))
}
