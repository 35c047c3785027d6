package csrapprover

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/sts"
)

const (
	// concurrentCalls is as many connections as the SDK keeps open to one host.
	concurrentCalls = 10
	// callsPerCheck lets the first of many workers be approved while the rest are still to be verified.
	callsPerCheck = 500
)

// VerifyFunc is sts.Client.Verify.
type VerifyFunc func(ctx context.Context, proof sts.Proof, csr []byte) (instance string, err error)

var (
	errNoProof    = errors.New("it has no proof of its instance: the worker's agent is too old, or something else made the request")
	errExpired    = errors.New("its proof has expired")
	errUnverified = errors.New("its proof is not verified yet")
)

// origin is the instance that a request is proven to come from, or else the reason why there is none.
type origin struct {
	instance string
	err      error
}

// proofs asks STS about each request's proof, once.
type proofs struct {
	verify VerifyFunc
	// answers holds what STS has said of the requests that are pending.
	answers map[types.UID]origin

	// outage is the error of the last call, if STS gave no verdict. It has been failing since outageBegan.
	outage                error
	outageBegan, lastCall time.Time
}

// establish sets the origin of each request for a client certificate.
func (p *proofs) establish(ctx context.Context, requests []request) {
	var calls []*request
	answers := map[types.UID]origin{}
	for i := range requests {
		r := &requests[i]
		answer, answered := p.answers[r.UID]
		switch {
		case r.serving():
		case r.noProof != nil:
			r.origin.err = r.noProof
		case r.proof.Expired():
			r.origin.err = errExpired
		case answered:
			r.origin, answers[r.UID] = answer, answer
		default:
			r.origin.err, calls = errUnverified, append(calls, r)
		}
	}
	p.answers = answers
	// A call to an STS that can't be reached takes seconds, and holds up the other approvals.
	if len(calls) == 0 || p.outage != nil && time.Since(p.lastCall) < min(time.Since(p.outageBegan)/10, 30*time.Second) {
		return
	}

	// In a fixed order, somebody could keep other requests from ever being reached.
	rand.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	var mu sync.Mutex
	// An error that STS answers with may be about one proof alone. It is an outage only if all get one.
	var answeredError error
	verdicts := 0
	group, untilFailure := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCalls)
	for _, call := range calls[:min(len(calls), callsPerCheck)] {
		group.Go(func() error {
			if untilFailure.Err() != nil {
				return nil
			}
			instance, err := p.verify(ctx, call.proof, call.Spec.Request)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil || errors.Is(err, sts.ErrRefused):
			case aws.Code(err) != "" && !aws.Throttled(err):
				answeredError = err
				return nil
			default:
				return err
			}
			verdicts++
			call.origin = origin{instance, err}
			p.answers[call.UID] = call.origin
			return nil
		})
	}
	if p.outage == nil {
		p.outageBegan = time.Now()
	}
	if p.outage = group.Wait(); p.outage == nil && verdicts == 0 {
		p.outage = answeredError
	}
	p.lastCall = time.Now()
}
