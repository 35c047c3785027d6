package fleet

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
	"unicode"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

// The whole account shares EC2's rate limit, so the gap between two writes grows while a tag keeps changing.
const (
	firstGap   = 2 * time.Second
	longestGap = 5 * time.Minute
	// longestGapForNews applies when a trouble has come, gone or become another: a person is watching.
	longestGapForNews = 12 * time.Second

	// heartbeat is about how often a tag is written while nothing changes. At that pace, 5,000
	// nodes make fewer than two calls a second.
	heartbeat = time.Hour
	// silentAfter is the age at which a tag no longer counts.
	silentAfter = 3 * heartbeat
	// clockSlack is how far a node's clock may be from EC2's.
	clockSlack = 5 * time.Second
)

// Reporter writes one instance's status tag.
type Reporter struct {
	EC2      *ec2.Client
	Instance string

	written ec2.Status // without its time
	at      time.Time
	gap     time.Duration
	renewAt time.Time
	// counting says that the last write changed only numbers.
	counting bool
}

// Recall takes the tag's present value for the last one written, so that a restart writes nothing,
// and returns it. A tag that has no time, or one from before the machine booted, has to be written
// again even if nothing has changed.
func (r *Reporter) Recall(ctx context.Context, booted time.Time) ec2.Status {
	tags, _ := r.EC2.Tags(ctx, r.Instance) // failing costs one needless write
	status, _ := ec2.ParseStatus(tags[ec2.StatusTag])
	if status.Written.After(booted) {
		r.remember(status)
	}
	return status
}

// Due reports whether status should be written now.
func (r *Reporter) Due(status ec2.Status) bool {
	now, gap := time.Now(), r.gap
	// After hibernation, or once a wrong clock is set right, the tag's time is misleading.
	clockJumped := (now.Round(0).Sub(r.at) - now.Sub(r.at)).Abs() > clockSlack
	switch {
	case now.After(r.renewAt) || clockJumped:
		return true
	case status.String() == r.written.String():
		return false
	case status.State == ec2.StatusReady && r.written.State != ec2.StatusReady:
		return true // a pipeline is waiting for this
	case status.Member && !r.written.Member && r.written.State != ec2.StatusReady:
		return true // it keeps a second cluster from being founded
	case r.isNews(status):
		gap = min(gap, longestGapForNews)
	}
	return now.Sub(r.at) >= gap
}

// isNews is false if only a time, an address or the like has changed, or a number that keeps changing.
func (r *Reporter) isNews(status ec2.Status) bool {
	if status.Runs != r.written.Runs {
		return true
	}
	if r.counting && withoutDigits(status) == withoutDigits(r.written) {
		return false
	}
	return status.State != r.written.State || status.Step != r.written.Step ||
		!gistOf(status.Trouble).same(gistOf(r.written.Trouble))
}

func withoutDigits(s ec2.Status) string {
	return string(slices.DeleteFunc([]rune(s.State+" "+s.Step+" "+s.Trouble), unicode.IsDigit))
}

// Write sets the tag to status and the present time.
func (r *Reporter) Write(ctx context.Context, status ec2.Status) error {
	status.Written = time.Now()
	if err := r.EC2.SetStatus(ctx, r.Instance, status); err != nil {
		return err
	}
	if time.Since(r.at) > 2*longestGap {
		r.gap = 0
	}
	r.gap = min(max(r.gap*3/2, firstGap), longestGap)
	r.counting = status.Trouble != r.written.Trouble && withoutDigits(status) == withoutDigits(r.written)
	r.remember(status)
	return nil
}

func (r *Reporter) remember(status ec2.Status) {
	// Jitter keeps nodes that launched together from calling EC2 together.
	r.at, r.renewAt = status.Written, status.Written.Add(heartbeat*3/4+rand.N(heartbeat/2))
	status.Written = time.Time{}
	r.written = status
}
