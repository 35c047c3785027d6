package rendezvous

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// Request is what a person last asked of the rollout. The steward names it in Rollout.Handled once it
// has dealt with it.
type Request struct {
	// ID is larger than that of every earlier request.
	ID   int64 `json:"id"`
	Verb Verb  `json:"verb"`
	// Revision is the one that was published when the person asked. A resume accepts only that one.
	Revision string `json:"revision"`
	// Profile limits a reboot to the nodes of one profile.
	Profile string `json:"profile,omitempty"`
}

// Verb is the kind of a Request.
type Verb string

// The verbs are those of `agent rollout`.
const (
	VerbPause  Verb = "pause"
	VerbResume Verb = "resume"
	VerbReboot Verb = "reboot"
)

func (r Request) valid() bool { return r.ID > 0 && r.Verb != "" }

// Request returns the last request. It is zero if there has been none.
func (c *Records) Request(ctx context.Context) (Request, error) {
	p, ok, err := c.store.get(ctx, c.state("request"))
	if !ok {
		return Request{}, err
	}
	return decode[Request](c.state("request"), p)
}

// PutRequest replaces the last request.
func (c *Records) PutRequest(ctx context.Context, r Request) error {
	value, err := encode(r)
	if err != nil {
		return err
	}
	return ssm.WithQuickRetry(c.store.params).Put(ctx, ssm.Write{Name: c.state("request"), Value: value, Overwrite: true})
}
