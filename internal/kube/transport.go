package kube

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
)

// PlaceholderHost stands for the API server in URLs, and so in errors, until a request is sent.
const PlaceholderHost = "kube-apiserver"

// transport sends each request with what the kubeconfig says at that moment.
type transport struct {
	read   func() (Access, error)
	source string // of what is read, for errors
	server string

	mu      sync.Mutex
	access  Access
	current *http.Transport
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	access, next, err := t.load()
	if err == nil && req.Method != http.MethodGet && !req.URL.Query().Has("dryRun") {
		err = engine.MayWrite(req.Context())
	}
	var server *url.URL
	if err == nil {
		server, err = url.Parse(cmp.Or(t.server, access.Server))
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	req = req.Clone(req.Context())
	req.URL.Host, req.Host = server.Host, ""
	req.Header.Set("User-Agent", Manager)
	if access.Token != "" {
		req.Header.Set("Authorization", "Bearer "+access.Token)
	}
	return next.RoundTrip(req)
}

func (t *transport) load() (Access, *http.Transport, error) {
	access, err := t.read()
	if err != nil {
		return Access{}, nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil && bytes.Equal(access.CA, t.access.CA) && bytes.Equal(access.Certificate, t.access.Certificate) {
		return access, t.current, nil
	}
	next, err := access.transport()
	if err != nil {
		return Access{}, nil, fmt.Errorf("%s: %w", t.source, err)
	}
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
	t.access, t.current = access, next
	return access, next, nil
}

// transport has no Proxy: the API server is always reached directly.
func (a Access) transport() (*http.Transport, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(a.CA) {
		return nil, errors.New("no certificate authority")
	}
	if len(a.Certificate) > 0 {
		pair, err := tls.X509KeyPair(a.Certificate, a.Key)
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return &http.Transport{
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 30 * time.Second,
		IdleConnTimeout:       90 * time.Second,
		ForceAttemptHTTP2:     true,
		// Without pings, a watch on a server that lost power would stay silent for ever.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second},
	}, nil
}
