// Package rollout is `agent rollout` and `agent spec`: it follows a cluster's rollouts, and asks things
// of them, through SSM and the status tags alone. It never calls Kubernetes.
package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// pace is how often SSM is read while waiting.
	pace = 2 * time.Second
	// callTimeout keeps a call that hangs from ending all progress.
	callTimeout = 30 * time.Second
)

// Cluster is the cluster that a command names.
type Cluster struct {
	Name  string
	Store *rendezvous.Store
	EC2   *ec2.Client
	// Flags are those by which the cluster was found, for the commands that are suggested.
	Flags []string

	// published is the last spec that was read, which makes a reread one call.
	published rendezvous.Spec
	// named says that the prefix is known to be this cluster's.
	named bool
}

// Args returns the words by which another command finds this cluster.
func (c *Cluster) Args() string { return strings.Join(append([]string{c.Name}, c.Flags...), " ") }

// State is what SSM holds of a cluster's revisions at one moment.
type State struct {
	Published rendezvous.Spec
	// Unreadable is why Published has no text. An earlier revision can still be read, and published again.
	Unreadable error
	// Account is the steward's, if Accounted.
	Account   rendezvous.Rollout
	Accounted bool
	Records   *rendezvous.Records

	request rendezvous.Request
	// requestErr is why the last request can't be read, if trying again wouldn't help.
	requestErr error
}

// Revision is the published revision, or "" if that is unreadable.
func (s State) Revision() string {
	if s.Unreadable != nil {
		return ""
	}
	return revision.Name(s.Published.Text)
}

// Read reads the published spec, the last request and the account.
func (c *Cluster) Read(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := c.readPublished(ctx)
	if err != nil {
		return s, err
	}
	if s.request, s.requestErr = s.Records.Request(ctx); s.requestErr != nil && !lasting(s.requestErr) {
		return s, s.requestErr
	}
	// The account comes last, so that it is no older than what it is compared with.
	if s.Account, s.Accounted, err = s.Records.Rollout(ctx); err != nil {
		return s, err
	}
	return s, c.checkName(ctx, s)
}

func (c *Cluster) readPublished(ctx context.Context) (State, error) {
	published, err := c.Store.ReadSpec(ctx, c.published)
	if errors.Is(err, rendezvous.ErrNoSpec) {
		if published.ID, _, _ = c.Store.ReadID(ctx); published.ID == "" {
			return State{}, fault.Fail("%w", err).Hint("check the cluster's name, --region and --prefix")
		}
	}
	if published.ID == "" {
		return State{}, err
	}
	c.published = published
	return State{Published: published, Unreadable: err, Records: c.Store.Records(published.ID)}, nil
}

// checkName keeps a wrong --prefix from acting on another cluster. A spec that renames the cluster is
// refused by the steward, so the revision in force counts too.
func (c *Cluster) checkName(ctx context.Context, s State) error {
	if c.named {
		return nil
	}
	// Opening a spec also has its secrets masked in all that is printed later.
	other := nameIn(s.Published.Text)
	if other != c.Name {
		if text, err := s.Text(ctx, s.Account.ControlPlanes.Revision); err == nil {
			other = nameIn(text)
		}
	}
	if other != "" && other != c.Name {
		return fault.Fail("%s is the prefix of the cluster %s, not of %s", c.Store.Prefix(), other, c.Name).Hint("check the cluster's name and --prefix")
	}
	c.named = true
	return nil
}

func nameIn(text []byte) string {
	if cluster, _, err := spec.Open("the spec", text); err == nil {
		return cluster.Name
	}
	return ""
}

// NoAccount explains why there is no account, or returns nil if there is one.
func (s State) NoAccount(ctx context.Context) error {
	if s.Accounted {
		return nil
	}
	const tooOld = "the control planes' agent is too old to keep one"
	switch _, founded, err := s.Records.Record(ctx); {
	case err != nil:
		return fault.Wait("SSM has no account of rollouts: no cluster has been founded yet, or %s", tooOld).Hint("see agent fleet")
	case founded:
		return fault.Wait("SSM has no account of rollouts: the cluster has no steward yet, or %s", tooOld).
			Hint("see agent fleet; agent version on a control plane shows its agent")
	}
	return fault.Wait("SSM has no account of rollouts: no control plane has founded the cluster yet").Hint("see agent fleet")
}

// lasting reports whether trying again would only give the same error.
func lasting(err error) bool { return fault.Failed(err) || aws.Denied(err) }

// sleep reports whether the pause ended before ctx did.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
