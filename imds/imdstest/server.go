// Package imdstest has a metadata service on loopback, for tests. Like an instance that requires
// IMDSv2, it serves nothing without a token.
package imdstest

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/imds"
)

// Sample returns an instance with every field set.
func Sample() imds.Instance {
	return imds.Instance{
		ID: "i-0123456789abcdef0", Account: "123456789012", Region: "eu-west-1", Zone: "eu-west-1a",
		Type: "t3.medium", ImageID: "ami-0123456789abcdef0", MAC: "02:00:00:00:00:01",
		PrivateIP: netip.MustParseAddr("10.0.1.10"), VPCCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")},
	}
}

// Server is one instance's metadata service.
type Server struct {
	URL string

	mu    sync.Mutex
	token int
	paths map[string]string
}

// New serves an instance that has role credentials and no tags, until the test ends.
func New(t testing.TB, self imds.Instance) *Server {
	t.Helper()
	document, err := json.Marshal(map[string]string{
		"instanceId": self.ID, "accountId": self.Account, "region": self.Region, "availabilityZone": self.Zone,
		"instanceType": self.Type, "imageId": self.ImageID, "privateIp": self.PrivateIP.String(),
	})
	if err != nil {
		t.Fatal(err)
	}
	var ranges []string
	for _, r := range self.VPCCIDRs {
		ranges = append(ranges, r.String())
	}
	s := &Server{paths: map[string]string{"/latest/dynamic/instance-identity/document": string(document)}}
	s.Set("mac", self.MAC)
	s.Set("network/interfaces/macs/"+self.MAC+"/vpc-ipv4-cidr-blocks", strings.Join(ranges, "\n"))
	s.Set("iam/security-credentials", "node")
	s.Set("iam/security-credentials/node", `{"Code":"Success","AccessKeyId":"role-key","SecretAccessKey":"secret","Token":"token",`+
		`"Expiration":"`+time.Now().Add(6*time.Hour).UTC().Format(time.RFC3339)+`"}`)
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Client returns a client of this server.
func (s *Server) Client() *imds.Client { return imds.New(s.URL) }

// Set serves value at a path below meta-data, such as spot/instance-action.
func (s *Server) Set(path, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paths["/latest/meta-data/"+path] = value
}

// Delete makes a path below meta-data answer 404.
func (s *Server) Delete(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.paths, "/latest/meta-data/"+path)
}

// SetTags turns tags in metadata on.
func (s *Server) SetTags(tags map[string]string) {
	for key, value := range tags {
		s.Set("tags/instance/"+key, value)
	}
	s.Set("tags/instance", strings.Join(slices.Sorted(maps.Keys(tags)), "\n"))
}

// ExpireToken refuses every token given so far.
func (s *Server) ExpireToken() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token++
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	const ttl = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	s.mu.Lock()
	defer s.mu.Unlock()
	token := "token-" + strconv.Itoa(s.token)
	value, found := s.paths[strings.TrimSuffix(r.URL.Path, "/")]
	switch {
	case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
		w.Header().Set(ttl, r.Header.Get(ttl))
		_, _ = io.WriteString(w, token)
	case r.Header.Get("X-Aws-Ec2-Metadata-Token") != token:
		w.WriteHeader(http.StatusUnauthorized)
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = io.WriteString(w, value)
	}
}
