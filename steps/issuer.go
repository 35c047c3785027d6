package steps

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/s3"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/podroles"
	"github.com/nodeboot/nodeboot/internal/cluster/issuer"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// issuerSteps publish the cluster's keys for STS, and say whether it can read them. There are none unless pods get roles.
func issuerSteps(e *Env) []engine.Step {
	if e.Spec.Issuer() == "" {
		return nil
	}
	irsa := e.Spec.IRSA
	own := issuer.Issuer{
		Cluster: e.Spec.Name, URL: irsa.Issuer, Kube: e.Kube,
		Bucket:   s3.New(e.AWS, s3.Location{Bucket: irsa.Bucket, Region: irsa.Region, Owner: cmp.Or(irsa.Owner, e.Instance.Account), Setting: "irsa"}),
		Internet: &http.Transport{Proxy: e.Proxy().Func(), DisableKeepAlives: true},
	}
	return []engine.Step{
		{Name: podroles.Keys, Mode: engine.Duty, Interval: time.Minute, MaxBackoff: 10 * time.Second, Check: own.CheckKeys},
		{Name: "issuer", Needs: []string{podroles.Keys}, Advisory: true, Interval: time.Minute, Check: own.CheckReadable},
	}
}

// keysPublished returns nil once the step that publishes the keys has nothing left to do for target, which must have an issuer.
func (e *Env) keysPublished(ctx context.Context, target *spec.Cluster) error {
	switch o := engine.Plan(ctx, e.View, issuerSteps(e.withSpec(target))[:1])[0]; {
	case o.Err != nil:
		return fmt.Errorf("%s: %w", o.Step.Name, o.Err)
	case len(o.Finding.Changes) > 0:
		return fmt.Errorf("%s: %s", o.Step.Name, e.whyPending(o))
	}
	return nil
}
