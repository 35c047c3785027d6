package join

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// probeLimit is how long an API server may take to answer a small request.
const probeLimit = 5 * time.Second

// refusal is the HTTP status with which an API server has refused an anonymous request.
type refusal int

func (r refusal) Error() string { return "cluster-info: " + http.StatusText(int(r)) }

// Direct is the real Network. It never uses a proxy. Its zero value is ready for use.
type Direct struct {
	clients map[[2]string]*kube.Client
}

// ClusterInfo implements Network.
func (*Direct) ClusterInfo(ctx context.Context, endpoint string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+endpoint+"/api/v1/namespaces/kube-public/configmaps/cluster-info", nil)
	if err != nil {
		return nil, err
	}
	// The CA is what is being fetched. Nothing secret is sent, and the caller checks the pin.
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if failure.Timeout() {
			return nil, fmt.Errorf("timed out after %s", probeLimit)
		}
		return nil, failure.Err
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return nil, refusal(response.StatusCode)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("cluster-info: %s", response.Status)
	}
	var info corev1.ConfigMap
	if err := json.NewDecoder(io.LimitReader(response.Body, 2<<20)).Decode(&info); err != nil {
		return nil, fmt.Errorf("cluster-info: %w", err)
	}
	return info.Data, nil
}

// Kube implements Network.
func (d *Direct) Kube(v host.View, kubeconfig, server string) *kube.Client {
	key := [2]string{kubeconfig, server}
	if d.clients == nil {
		d.clients = map[[2]string]*kube.Client{}
	}
	if d.clients[key] == nil {
		d.clients[key] = kube.New(v, kubeconfig, server)
	}
	return d.clients[key]
}

// Etcd implements Network.
func (*Direct) Etcd(v host.View, addresses ...netip.Addr) (Etcd, error) {
	return etcd.New(v, addresses...)
}
