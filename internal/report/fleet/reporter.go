package fleet

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

const (
	firstGap   = 2 * time.Second
	longestGap = 5 * time.Minute
	// A person is looking at a failed or stuck node, so what is news there can't wait long.
	longestGapForNews = 15 * time.Second
)

// Reporter writes one instance's status tag, only when it has changed, and ever less often while
// it keeps changing: the whole account shares EC2's rate limit.
type Reporter struct {
	EC2      *ec2.Client
	Instance string

	written ec2.Status
	at      time.Time
	gap     time.Duration
}

// Recall takes the tag's present value for the last one written, so that a restart writes nothing.
func (r *Reporter) Recall(ctx context.Context) {
	tags, _ := r.EC2.Tags(ctx, r.Instance) // failing costs one needless write
	r.written, _ = ec2.ParseStatus(tags[ec2.StatusTag])
}

// Due reports whether status should be written now.
func (r *Reporter) Due(status ec2.Status) bool {
	gap := r.gap
	switch ready := status.State == ec2.StatusReady; {
	case status.String() == r.written.String():
		return false
	case ready && r.written.State != ec2.StatusReady:
		return true // a pipeline is waiting for this
	case !ready && (status.State != r.written.State || status.Step != r.written.Step):
		gap = min(gap, longestGapForNews)
	}
	return time.Since(r.at) >= gap
}

// Write sets the tag.
func (r *Reporter) Write(ctx context.Context, status ec2.Status) error {
	if err := r.EC2.SetStatus(ctx, r.Instance, status); err != nil {
		return err
	}
	if time.Since(r.at) > 2*longestGap {
		r.gap = 0
	}
	r.written, r.at, r.gap = status, time.Now(), min(max(r.gap*3/2, firstGap), longestGap)
	return nil
}
