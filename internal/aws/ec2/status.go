package ec2

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodeboot/nodeboot/internal/aws"
)

const (
	statusFormat = "1"
	maxTagValue  = 256
	// The @ tells the time of writing from a time at the end of an error message.
	stampLayout = "@2006-01-02T15:04:05Z"
	memberMark  = "+member"
	runsMark    = "+runs="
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
	// Runs is zero in the tag of an older agent.
	Runs Software
	// Member says that a control plane has joined its cluster. The tag leaves it out while the state is
	// ready, which implies it.
	Member bool
	// Written is by the node's clock, to the second. It is zero in the tag of an older agent.
	Written time.Time
}

// Software is the revision in force on a node, and the versions that it has installed. Any may be unknown.
type Software struct {
	Revision   string `json:"revision,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Kubelet    string `json:"kubelet,omitempty"`
	Containerd string `json:"containerd,omitempty"`
}

// mark is the word that stands for s in the tag, after a space. It is empty if nothing is known.
func (s Software) mark() string {
	if s == (Software{}) {
		return ""
	}
	const longest = 16
	fields := []string{s.Revision, s.Kubernetes, s.Kubelet, s.Containerd}
	for i, field := range fields {
		field = strings.ReplaceAll(strings.Join(words(field), "_"), "/", "_")
		fields[i] = strings.ToValidUTF8(field[:min(len(field), longest)], "")
	}
	return " " + runsMark + strings.Join(fields, "/")
}

// parseSoftware passes over fields that a later agent may add.
func parseSoftware(word string) (Software, bool) {
	list, marked := strings.CutPrefix(word, runsMark)
	fields := strings.Split(list, "/")
	if !marked || len(fields) < 4 {
		return Software{}, false
	}
	return Software{fields[0], fields[1], fields[2], fields[3]}, true
}

// String is the tag's value: the format version, the fields with "-" for an empty one, and the time.
// It reads well in the EC2 console, and the cluster comes first so that a filter can match it.
// Whatever has been added to the format stands between the trouble and the earlier additions, where
// an older agent takes it for the end of the trouble.
func (s Status) String() string {
	value, stamp := strings.Join(append(s.head(), words(s.Trouble)...), " "), s.Runs.mark()
	if s.Member && s.State != StatusReady {
		stamp += " " + memberMark
	}
	if !s.Written.IsZero() {
		stamp += " " + s.Written.UTC().Format(stampLayout)
	}
	if room := maxTagValue - len(stamp); len(value) > room {
		value = strings.ToValidUTF8(value[:room-3], "") + "..."
	}
	return value + stamp
}

// Room returns how many bytes of Trouble fit in the tag, beside the other fields and a time.
func (s Status) Room() int {
	return maxTagValue - len(strings.Join(s.head(), " ")) - len(s.Runs.mark()) - len("  "+stampLayout)
}

func (s Status) head() []string {
	fields := []string{statusFormat}
	for _, field := range []string{s.Cluster, s.Profile, s.State, s.Step} {
		fields = append(fields, cmp.Or(strings.Join(words(field), "_"), "-"))
	}
	return fields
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
	s, trouble := Status{Cluster: fields[1], Profile: fields[2], State: fields[3], Step: fields[4]}, fields[5:]
	if last := len(trouble) - 1; last >= 0 {
		if written, err := time.Parse(stampLayout, trouble[last]); err == nil {
			s.Written, trouble = written, trouble[:last]
		}
	}
	if last := len(trouble) - 1; last >= 0 && trouble[last] == memberMark {
		s.Member, trouble = true, trouble[:last]
	}
	if last := len(trouble) - 1; last >= 0 {
		if runs, ok := parseSoftware(trouble[last]); ok {
			s.Runs, trouble = runs, trouble[:last]
		}
	}
	s.Trouble = strings.Join(trouble, " ")
	return s, true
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
