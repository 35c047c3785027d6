package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// The states of a cluster.
const (
	healthy   = "healthy"
	unhealthy = "unhealthy"
	unknown   = "unknown"
)

// Verdict is what is known of one cluster's health.
type Verdict struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Reason says why the state is unknown, or that the report is stale.
	Reason     string             `json:"reason,omitempty"`
	Hint       string             `json:"hint,omitempty"`
	Author     string             `json:"author,omitempty"`
	Reported   time.Time          `json:"reported,omitzero"`
	LastBackup time.Time          `json:"lastBackup,omitzero"`
	Checks     []rendezvous.Check `json:"checks,omitempty"`
	// OmittedChecks counts the checks that didn't fit in the report.
	OmittedChecks int `json:"omittedChecks,omitempty"`
	// UnnamedNotReady is how many of the nodes that call themselves ready, at the least, have a Node
	// that is not Ready. The report had no room to name them.
	UnnamedNotReady int `json:"unnamedNotReady,omitempty"`
	// Rollout is there if one isn't done, and the caller may read its account. It has no say in State.
	Rollout *Rollout `json:"rollout,omitempty"`
	// EndOfLife is there if a node runs a Kubernetes that is no longer supported. It has no say in State either.
	EndOfLife *EndOfLife `json:"endOfLife,omitempty"`

	// passes says that the cluster doesn't keep the fleet from being ready.
	passes        bool
	notReady      []string
	notReadyCount int
	nodes         []Instance
}

// readVerdict lets a cluster pass that has no report, or one that the caller may not read. Any other
// error may hide a report that says unhealthy, so then it doesn't.
func readVerdict(ctx context.Context, params ssm.Parameters, name, prefix string) Verdict {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	prefix = cmp.Or(prefix, rendezvous.DefaultPrefix(name))
	if name == "" || rendezvous.CheckPrefix(prefix) != nil {
		return noReport(name, "these instances name no valid cluster", "")
	}
	store := rendezvous.New(params, prefix)
	id, found, err := store.ReadID(ctx)
	if err != nil {
		return unreadable(name, err)
	} else if !found {
		return noReport(name, "SSM has no "+store.Prefix()+"/id", prefixHint)
	}
	records := store.Records(id)
	report, found, err := records.Health(ctx)
	if found && report.Cluster != name {
		return unreadable(name, fault.Fail("%s is the prefix of the cluster %s", store.Prefix(), report.Cluster).Hint(prefixHint))
	}
	var v Verdict
	switch {
	case err != nil && !report.Written.IsZero():
		v = unreadable(name, err)
		v.Hint = "a control plane replaces a damaged report within a minute; for a later format, upgrade this program"
	case err != nil:
		v = unreadable(name, err)
	case !found:
		v = noReport(name, "no control plane has written "+records.HealthName()+": none has joined yet, or their agents are too old", "")
	default:
		v = verdictOf(report)
	}
	// The verdict doesn't depend on the rollout, so an account that can't be read is left out.
	if account, found, _ := records.Rollout(ctx); found && account.Phase != rendezvous.Done {
		v.Rollout = new(RolloutOf(account))
	}
	return v
}

const prefixHint = "if the cluster has another prefix, pass its name and --prefix"

func noReport(name, reason, hint string) Verdict {
	return Verdict{Name: name, State: unknown, Reason: oneLine(reason), Hint: oneLine(hint), passes: true}
}

func unreadable(name string, err error) Verdict {
	v := noReport(name, err.Error(), fault.Remedy(err))
	v.passes = aws.Denied(err)
	return v
}

func verdictOf(report rendezvous.Health) Verdict {
	v := Verdict{
		Name: report.Cluster, State: unhealthy, Author: report.Author, Reported: report.Written.UTC(), LastBackup: report.LastBackup.UTC(),
		OmittedChecks: report.OmittedChecks, notReady: report.NotReady, notReadyCount: report.NotReadyCount,
	}
	for _, c := range report.Checks {
		v.Checks = append(v.Checks, rendezvous.Check{
			Step: oneLine(c.Step), State: oneLine(c.State), Advisory: c.Advisory,
			Note: oneLine(c.Note), Trouble: oneLine(c.Trouble), Hint: oneLine(c.Hint),
		})
	}
	if time.Since(report.Written) > staleAfter {
		v.Reason = fmt.Sprintf("no control plane has reported since %s", moment(report.Written))
		v.Hint = "they are down, their agents are stopped, or they can't write to SSM; on one of them: agent status"
	} else if report.Healthy {
		v.State, v.passes = healthy, true
	}
	return v
}
