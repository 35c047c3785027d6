package ec2

import (
	"cmp"
	"context"
	"strings"
	"unicode"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodeboot/nodeboot/internal/aws"
)

const (
	statusFormat = "1"
	maxTagValue  = 256
)

// The states that a node reports.
const (
	StatusWorking = "working"
	StatusWaiting = "waiting"
	StatusFailed  = "failed"
	StatusReady   = "ready"
)

// Status is what a node says of itself in StatusTag.
type Status struct {
	Cluster string
	Profile string
	State   string
	Step    string
	Trouble string
}

// String is the tag's value: the format version, then the fields, with "-" for an empty one. It
// reads well in the EC2 console, and the cluster comes first so that a filter can match it.
func (s Status) String() string {
	fields := []string{statusFormat}
	for _, field := range []string{s.Cluster, s.Profile, s.State, s.Step} {
		fields = append(fields, cmp.Or(strings.Join(words(field), "_"), "-"))
	}
	value := strings.Join(append(fields, words(s.Trouble)...), " ")
	if len(value) > maxTagValue {
		value = strings.ToValidUTF8(value[:maxTagValue-3], "") + "..."
	}
	return value
}

// ParseStatus reads a tag's value. The result is safe to print: anybody may have written the tag.
func ParseStatus(value string) (Status, bool) {
	fields := words(value)
	if len(fields) < 5 || fields[0] != statusFormat {
		return Status{}, false
	}
	for i, field := range fields[:5] {
		if field == "-" {
			fields[i] = ""
		}
	}
	return Status{fields[1], fields[2], fields[3], fields[4], strings.Join(fields[5:], " ")}, true
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}

// SetStatus writes the instance's status tag.
func (c *Client) SetStatus(ctx context.Context, id string, status Status) error {
	_, err := c.ec2.CreateTags(ctx, &sdk.CreateTagsInput{
		Resources: []string{id},
		Tags:      []types.Tag{{Key: new(StatusTag), Value: new(status.String())}},
	})
	return aws.Explain(err, "ec2:CreateTags", "the tag "+StatusTag+" of "+id)
}
