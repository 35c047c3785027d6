package kube

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// PlaceholderHost stands for the API server in URLs, and so in errors, until a request is sent.
const PlaceholderHost = "kube-apiserver"

// Access is what a kubeconfig's current context says, with the files that it names read in.
type Access struct {
	Server string
	// CA, Certificate and Key are PEM.
	CA, Certificate, Key []byte
	Token                string
}

var loadKubeconfig = host.Remembering(clientcmd.Load)

// ReadAccess reads the kubeconfig at name.
func ReadAccess(v host.View, name string) (Access, error) {
	data, err := v.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Access{}, fault.Wait("%s is not there yet: %w", name, fs.ErrNotExist)
	}
	if err != nil {
		return Access{}, err
	}
	config, err := loadKubeconfig(data)
	if err != nil {
		// The parser's own message can quote the file, which holds a key.
		return Access{}, fmt.Errorf("%s is not a valid kubeconfig", name)
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return Access{}, fmt.Errorf("%s has no current context with a cluster and a user", name)
	}
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]

	var errs []error
	read := func(inline []byte, file string) []byte {
		if len(inline) > 0 || file == "" {
			return inline
		}
		if !path.IsAbs(file) {
			file = path.Join(path.Dir(name), file)
		}
		data, err := v.ReadFile(file)
		errs = append(errs, err)
		return data
	}
	access := Access{
		Server:      cluster.Server,
		CA:          read(cluster.CertificateAuthorityData, cluster.CertificateAuthority),
		Certificate: read(user.ClientCertificateData, user.ClientCertificate),
		Key:         read(user.ClientKeyData, user.ClientKey),
		Token:       user.Token,
	}
	return access, errors.Join(errs...)
}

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
