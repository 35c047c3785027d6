package rollout

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// answering returns an API server that has only some paths.
func answering(paths map[string]string) *kube.Client {
	return &kube.Client{Raw: func(_ context.Context, path string) ([]byte, error) {
		if body, has := paths[path]; has {
			return []byte(body), nil
		}
		return nil, errors.New("no answer")
	}}
}

// surveying returns control planes at 10.0.0.1 and up, each with an API server that has those paths.
func surveying(servers ...map[string]string) (s *Surveyor, nodes []Node) {
	for i := range servers {
		nodes = append(nodes, Node{Name: fmt.Sprint("plane-", i+1), ControlPlane: true, Address: netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})})
	}
	return &Surveyor{APIServer: func(a netip.Addr) *kube.Client { return answering(servers[a.As4()[3]-1]) }}, nodes
}

func TestRemovedAPIsAreGatheredFromEveryAPIServer(t *testing.T) {
	s, nodes := surveying(map[string]string{"/metrics": `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1
apiserver_request_total{code="200",group="batch",resource="jobs",verb="LIST",version="v1"} 1
`}, map[string]string{"/metrics": `
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="status",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="",version="v1beta1"} 1
`})
	const flowSchemas = "flowcontrol.apiserver.k8s.io/v1beta3/flowschemas"
	for version, want := range map[string][]string{
		"1.31.9": nil,
		"1.32.0": {flowSchemas},
		"1.37.1": {flowSchemas, "networking.k8s.io/v1beta1/servicecidrs"},
	} {
		if got, err := s.RemovedAPIs(t.Context(), nodes, version); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", version, got, err)
		}
	}
}

func TestSilentAPIServerLeavesRemovedAPIsUnknown(t *testing.T) {
	s, nodes := surveying(map[string]string{"/metrics": ""}, nil)
	if _, err := s.RemovedAPIs(t.Context(), nodes, "1.35.2"); !strings.Contains(fmt.Sprint(err), "plane-2") {
		t.Errorf("got %v", err)
	}
}

func TestSurveyCountsOnlyHealthyProgramsAndFindsMembersByAddress(t *testing.T) {
	const version = `{"major": "1", "minor": "34", "gitVersion": "v1.34.3"}`
	s, nodes := surveying(map[string]string{"/readyz": "ok", "/version": version}, map[string]string{"/version": version})
	s.Etcd = func(context.Context) ([]etcd.MemberVersion, error) {
		return []etcd.MemberVersion{
			{Member: etcd.Member{Name: "etcd-a", PeerURL: "https://10.0.0.1:2380"}, Version: "3.6.5"},
			{Member: etcd.Member{Name: "joining", PeerURL: "https://10.0.0.9:2380"}, Version: "3.6.5", Err: errors.New("a learner")},
		}, nil
	}
	want := Survey{
		APIs: map[string]string{"plane-1": "1.34.3", "plane-2": ""},
		Etcd: []Member{{Node: "plane-1", Version: "3.6.5"}, {Node: "joining", Trouble: "a learner"}},
	}
	if got := s.Survey(t.Context(), nodes); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
