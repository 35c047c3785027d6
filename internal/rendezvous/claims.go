package rendezvous

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// snapshot is one listing of state/, for every ID under the prefix.
type snapshot map[string]ssm.Parameter

func (c *Records) readState(ctx context.Context) (snapshot, error) {
	return c.store.params.List(ctx, c.store.prefix+"/state")
}

// claim is one generation of a lock. Without compare-and-swap, a lock can't be taken over safely,
// so the next holder creates the next name.
type claim struct {
	Instance string `json:"instance"`
	number   int
	made     time.Time
}

func (c claim) valid() bool { return instancePattern.MatchString(c.Instance) }

// claims returns the generations under dir, oldest first.
func (s snapshot) claims(dir string) ([]claim, error) {
	var claims []claim
	for name, p := range s {
		suffix, ok := strings.CutPrefix(name, dir+"/")
		if !ok {
			continue
		}
		number, err := strconv.Atoi(suffix)
		if err != nil {
			continue
		}
		c, err := decode[claim](name, p)
		if err != nil {
			return nil, err
		}
		c.number, c.made = number, p.Modified
		claims = append(claims, c)
	}
	slices.SortFunc(claims, func(a, b claim) int { return a.number - b.number })
	return claims, nil
}

// claim tries to create one generation, and returns the instance that holds it.
func (c *Records) claim(ctx context.Context, dir string, number int, instance string) (string, error) {
	value, err := encode(claim{Instance: instance})
	if err != nil {
		return "", err
	}
	name := dir + "/" + strconv.Itoa(number)
	p, err := c.store.createOnce(ctx, ssm.Write{Name: name, Value: value})
	if err != nil {
		return "", err
	}
	held, err := decode[claim](name, p)
	return held.Instance, err
}

// registration is what a member record's name and time tell, without decoding its value.
type registration struct {
	instance, id string
	at           time.Time
}

// registrations returns each control plane's latest registration, sorted by instance ID. An instance
// that was reset and has registered under another ID no longer belongs to the first.
func (c *Records) registrations(s snapshot) []registration {
	latest := map[string]registration{}
	for name, p := range s {
		id, instance, ok := strings.Cut(strings.TrimPrefix(name, c.store.prefix+"/state/"), "/members/")
		if earlier, seen := latest[instance]; ok && (!seen || p.Modified.After(earlier.at)) {
			latest[instance] = registration{instance, id, p.Modified}
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b registration) int { return strings.Compare(a.instance, b.instance) })
}

// otherMembers returns the control planes of the other cluster IDs under the prefix.
func (c *Records) otherMembers(s snapshot) []registration {
	return slices.DeleteFunc(c.registrations(s), func(r registration) bool { return r.id == c.id })
}

// firstNotTerminated returns a control plane other than self that isn't terminated, or nil. It asks
// about all of them, since one that EC2 omits counts as terminated only after several listings.
func firstNotTerminated(ctx context.Context, self Candidate, among []registration) (*registration, error) {
	var living *registration
	for _, r := range among {
		if r.instance == self.Instance {
			continue
		}
		if terminated, err := self.Terminated(ctx, r.instance, r.at); err != nil {
			return nil, err
		} else if !terminated && living == nil {
			living = &r
		}
	}
	return living, nil
}

// refuseIfOthersLive keeps an ID that was replaced by mistake from starting a second cluster
// behind the same endpoint.
func (c *Records) refuseIfOthersLive(ctx context.Context, self Candidate, s snapshot) error {
	living, err := firstNotTerminated(ctx, self, c.otherMembers(s))
	if living == nil {
		return err
	}
	return fault.Wait("the control plane %s of the cluster ID %s is not terminated, so no cluster is founded under %s", living.instance, living.id, c.id).
		Hint("terminate %s; or, to keep that cluster, put %s back in %s/id", living.instance, living.id, c.store.prefix)
}
