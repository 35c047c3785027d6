package rendezvous

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// Health is the cluster's report: one control plane's verdict on the cluster, for `agent fleet`.
// No node decides anything by it.
type Health struct {
	Cluster string `json:"cluster"`
	Author  string `json:"author"` // an instance ID
	Healthy bool   `json:"healthy"`
	// Checks are the steps behind the verdict, and others that have something to tell.
	// OmittedChecks counts those that didn't fit.
	Checks        []Check   `json:"checks,omitempty"`
	OmittedChecks int       `json:"omittedChecks,omitempty"`
	LastBackup    time.Time `json:"lastBackup,omitzero"`
	// NotReady lists the Nodes that are not Ready, as many as fit: by instance ID, or by name if
	// the Node has no provider ID. NotReadyCount counts them all.
	NotReady      []string `json:"notReady,omitempty"`
	NotReadyCount int      `json:"notReadyCount,omitempty"`

	Written time.Time `json:"-"` // by SSM's clock; set on reading
}

// Check is the state of one step in the cluster's report.
type Check struct {
	Step  string `json:"step"`
	State string `json:"state"`
	// Advisory checks are shown, but the cluster is healthy without them.
	Advisory bool   `json:"advisory,omitempty"`
	Note     string `json:"note,omitempty"`
	Trouble  string `json:"trouble,omitempty"`
	Hint     string `json:"hint,omitempty"`
}

func (h Health) valid() bool { return instancePattern.MatchString(h.Author) && h.NotReadyCount >= 0 }

// HealthName returns the name of the parameter that holds the cluster's report.
func (c *Records) HealthName() string { return c.state("health") }

// Health returns the cluster's report, and whether the read found it.
func (c *Records) Health(ctx context.Context) (Health, bool, error) {
	p, ok, err := c.store.get(ctx, c.HealthName())
	if !ok {
		return Health{}, false, err
	}
	h, err := decode[Health](c.HealthName(), p)
	h.Written = p.Modified
	return h, err == nil, err
}

// PutHealth replaces the cluster's report with as much of h as fits in a parameter.
func (c *Records) PutHealth(ctx context.Context, h Health) error {
	value, err := h.fit()
	if err != nil {
		return err
	}
	return c.store.params.Put(ctx, ssm.Write{Name: c.HealthName(), Value: value, Overwrite: true})
}

// fit shortens the checks' texts, and then drops the last checks, until there is room for the
// first few Nodes. More Nodes fill what room is left.
func (h Health) fit() (string, error) {
	const longestText, shortestText, fewNodes = 800, 40, 40
	nodes := h.NotReady
	h.Checks, h.NotReady = slices.Clone(h.Checks), nil
	// Quotes and a comma take three bytes for each Node.
	reserved := min(len(strings.Join(nodes[:min(len(nodes), fewNodes)], `","`)), maxValue/4) + len(`,"notReady":[""]`)

	var value string
	for limit := longestText; ; limit = max(limit*7/8, shortestText) {
		for i := range h.Checks {
			c := &h.Checks[i]
			c.Note, c.Trouble, c.Hint = Shorten(c.Note, limit), Shorten(c.Trouble, limit), Shorten(c.Hint, limit)
		}
		var err error
		if value, err = h.encode(); err != nil {
			return "", err
		}
		if len(value)+reserved <= maxValue || len(h.Checks) == 0 {
			break
		}
		if limit == shortestText {
			h.Checks, h.OmittedChecks = h.Checks[:len(h.Checks)-1], h.OmittedChecks+1
		}
	}
	for _, node := range nodes {
		h.NotReady = append(h.NotReady, node)
		longer, err := h.encode()
		if err != nil || len(longer) > maxValue {
			return value, err
		}
		value = longer
	}
	return value, nil
}

func (h Health) encode() (string, error) {
	value, err := encode(h)
	return escapeBraces(value), err
}

// Shorten cuts text to limit bytes, and marks the cut with three dots, which it never leaves out.
func Shorten(text string, limit int) string {
	if len(text) <= max(limit, len("...")) {
		return text
	}
	return strings.ToValidUTF8(text[:max(limit-len("..."), 0)], "") + "..."
}
