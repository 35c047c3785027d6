package rendezvous

import (
	"context"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// Records reads and writes what is stored under one cluster ID: the claims, the cluster's record and
// its members, the join data and the certificate key, the health report, and the state of rollouts.
type Records struct {
	store *Store
	id    string
}

// Records returns the records under id. A node that has joined passes the ID that it joined under,
// even if a new ID has been published since.
func (s *Store) Records(id string) *Records { return &Records{s, id} }

// ID returns the cluster's ID.
func (c *Records) ID() string { return c.id }

func (c *Records) state(name string) string { return c.store.prefix + "/state/" + c.id + "/" + name }

var (
	instancePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9-]*$`)
	caHashPattern   = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// ClusterRecord says that the cluster exists. It never changes.
type ClusterRecord struct {
	CAHash  string `json:"caHash"`  // sha256:HEX of the CA's public key, as kubeadm pins it
	Founder string `json:"founder"` // an instance ID
}

func (r ClusterRecord) valid() bool {
	return caHashPattern.MatchString(r.CAHash) && instancePattern.MatchString(r.Founder)
}

// Record returns the cluster's record, and whether the read found it. A stale read may miss it.
func (c *Records) Record(ctx context.Context) (ClusterRecord, bool, error) {
	p, ok, err := c.store.get(ctx, c.state("cluster"))
	if !ok {
		return ClusterRecord{}, false, err
	}
	r, err := decode[ClusterRecord](c.state("cluster"), p)
	return r, err == nil, err
}

// Member is a control plane that has founded or joined the cluster, or was about to.
type Member struct {
	Instance string     `json:"instance"`
	Address  netip.Addr `json:"address"`
	Name     string     `json:"name,omitempty"` // of its Node and its etcd member
	// Empty says that the instance has no etcd data, so it blocks no restore. It registers again before it gets any.
	Empty    bool      `json:"empty,omitempty"`
	Recorded time.Time `json:"-"` // by SSM's clock; set on reading
}

func (m Member) valid() bool { return instancePattern.MatchString(m.Instance) && m.Address.IsValid() }

// Register records a control plane, which must happen before it becomes an etcd member. It writes
// only if the record is missing or differs.
func (c *Records) Register(ctx context.Context, m Member) error {
	value, err := encode(m)
	if err != nil {
		return err
	}
	name := c.state("members/" + m.Instance)
	if held, _, err := c.store.get(ctx, name); err != nil || held.Value == value {
		return err
	}
	return c.store.params.Put(ctx, ssm.Write{Name: name, Value: value, Overwrite: true})
}

// Members returns every control plane that ever registered, terminated ones too, sorted by instance ID.
func (c *Records) Members(ctx context.Context) ([]Member, error) {
	found, err := c.store.params.List(ctx, c.state("members"))
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, name := range slices.Sorted(maps.Keys(found)) {
		m, err := decode[Member](name, found[name])
		if err != nil {
			return nil, err
		}
		m.Recorded = found[name].Modified
		members = append(members, m)
	}
	return members, nil
}
