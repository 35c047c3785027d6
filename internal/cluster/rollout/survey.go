package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const surveyLimit = 5 * time.Second

// Surveyor asks the control planes' programs themselves. Through a balancer, any one of them might answer.
type Surveyor struct {
	// APIServer returns a client for the API server at an address.
	APIServer func(netip.Addr) *kube.Client
	// Etcd asks every member. It returns none if etcd is external.
	Etcd func(context.Context) ([]etcd.MemberVersion, error)

	clients map[netip.Addr]*kube.Client
}

// Survey is what the API servers and etcd's members have said.
type Survey struct {
	// APIs has the version of each API server that is ready, by its Node's name.
	APIs    map[string]string
	Etcd    []Member
	EtcdErr error
}

func (s *Surveyor) client(n Node) *kube.Client {
	if s.clients == nil {
		s.clients = map[netip.Addr]*kube.Client{}
	}
	if s.clients[n.Address] == nil {
		s.clients[n.Address] = s.APIServer(n.Address)
	}
	return s.clients[n.Address]
}

func addressed(nodes []Node) []Node {
	return where(nodes, func(n Node) bool { return n.ControlPlane && n.Address.IsValid() })
}

// Survey asks them all at once.
func (s *Surveyor) Survey(ctx context.Context, nodes []Node) Survey {
	planes := addressed(nodes)
	versions := make([]string, len(planes))
	var calls sync.WaitGroup
	for i, n := range planes {
		client := s.client(n)
		calls.Go(func() { versions[i] = readyVersion(ctx, client) })
	}
	members, err := s.Etcd(ctx)
	calls.Wait()

	survey := Survey{APIs: map[string]string{}, EtcdErr: err}
	for i, n := range planes {
		survey.APIs[n.Name] = versions[i]
	}
	for _, m := range members {
		member := Member{Node: m.Name, Version: revision.Plain(m.Version)}
		// An adopted cluster may name its members otherwise than its Nodes.
		if at := slices.IndexFunc(planes, func(n Node) bool { return n.Address == m.Address() }); at >= 0 {
			member.Node = planes[at].Name
		}
		if m.Err != nil {
			member.Version, member.Trouble = "", m.Err.Error()
		}
		survey.Etcd = append(survey.Etcd, member)
	}
	return survey
}

func readyVersion(ctx context.Context, client *kube.Client) string {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	if _, err := client.Raw(ctx, "/readyz"); err != nil {
		return ""
	}
	var info struct{ GitVersion string }
	if data, err := client.Raw(ctx, "/version"); err != nil || json.Unmarshal(data, &info) != nil {
		return ""
	}
	return revision.Plain(info.GitVersion)
}

// deprecatedAPI matches a sample of the metric. An API server writes labels in the order of their names.
var deprecatedAPI = regexp.MustCompile(`(?m)^apiserver_requested_deprecated_apis\{group="([^"]*)",removed_release="([^"]+)",resource="([^"]*)",subresource="[^"]*",version="([^"]*)"\} 1$`)

// RemovedAPIs lists the APIs that a version no longer serves, and that some API server has been asked for
// since it started.
func (s *Surveyor) RemovedAPIs(ctx context.Context, nodes []Node, version string) (used []string, err error) {
	for _, n := range addressed(nodes) {
		metrics, err := s.client(n).Raw(ctx, "/metrics")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.Name, err)
		}
		for _, m := range deprecatedAPI.FindAllStringSubmatch(string(metrics), -1) {
			if group, removed, resource, apiVersion := m[1], m[2], m[3], m[4]; !revision.Older(version, removed) {
				used = append(used, path.Join(group, apiVersion, resource))
			}
		}
	}
	slices.Sort(used)
	return slices.Compact(used), nil
}
