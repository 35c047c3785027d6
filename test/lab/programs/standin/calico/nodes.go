package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"
)

// A node is the few fields of a Node that matter here.
type node struct {
	Metadata struct{ Name string }
	Spec     struct{ PodCIDR netip.Prefix }
	Status   struct {
		Addresses []struct{ Type, Address string }
	}
}

func (n node) address() net.IP {
	for _, a := range n.Status.Addresses {
		if a.Type == "InternalIP" {
			return net.ParseIP(a.Address)
		}
	}
	return nil
}

// watchNodes calls update with all Nodes, at first and after each change, until something fails.
func watchNodes(ctx context.Context, update func(map[string]node) error) error {
	// A watch on a server that lost power never ends by itself.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()

	body, err := getNodes(ctx, "")
	if err != nil {
		return err
	}
	var list struct {
		Metadata struct{ ResourceVersion string }
		Items    []node
	}
	err = json.NewDecoder(body).Decode(&list)
	_ = body.Close()
	if err != nil {
		return fmt.Errorf("list Nodes: %w", err)
	}
	nodes := map[string]node{}
	for _, n := range list.Items {
		nodes[n.Metadata.Name] = n
	}
	if err := update(nodes); err != nil {
		return err
	}

	if body, err = getNodes(ctx, "?watch=true&resourceVersion="+list.Metadata.ResourceVersion); err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object node
		}
		if err := events.Decode(&event); err != nil {
			return fmt.Errorf("the watch on Nodes ended: %w", err)
		}
		nodes[event.Object.Metadata.Name] = event.Object
		if event.Type == "DELETED" {
			delete(nodes, event.Object.Metadata.Name)
		}
		if err := update(nodes); err != nil {
			return err
		}
	}
}

func getNodes(ctx context.Context, query string) (io.ReadCloser, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, err := os.ReadFile(account + "token")
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(account + "ca.crt")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := http.Client{Transport: &http.Transport{
		// A connection made before kube-proxy has its rules would hang.
		DialContext:       (&net.Dialer{Timeout: time.Second}).DialContext,
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		DisableKeepAlives: true,
	}}

	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server+"/api/v1/nodes"+query, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s: %s", request.URL, response.Status)
	}
	return response.Body, nil
}
