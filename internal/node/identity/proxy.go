package identity

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/system/proxy"
)

// throughProxyOrWithout calls ask through the spec's proxy. If AWS gives no answer that way, it calls
// ask again as the agent did before it had a spec. A proxy that has died would otherwise keep the node
// from reading the spec that replaces it. If limited is set, each call may take awsTimeout.
func throughProxyOrWithout(ctx context.Context, inUse proxy.Settings, limited bool, ask func(context.Context) error) error {
	try := func(route proxy.Settings) error {
		ctx := aws.WithProxy(ctx, route.Func())
		if limited {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, awsTimeout)
			defer cancel()
		}
		return ask(ctx)
	}
	err := try(inUse)
	if err == nil || !inUse.Enabled() || fault.Failed(err) || aws.Throttled(err) {
		return err
	}
	if without := try(proxy.Settings{}); without == nil || fault.Failed(without) {
		return without
	}
	return err
}

// tryNewProxy refuses a spec whose new proxy doesn't lead to SSM. Where the old proxy is the only
// way out of the VPC, a node that took such a spec could never read another.
func (r Resolver) tryNewProxy(ctx context.Context, next Answer, inUse proxy.Settings) error {
	route := next.Config(r.Instance).Proxy()
	if route == inUse {
		return nil
	}
	ctx, cancel := context.WithTimeout(aws.WithProxy(ctx, route.Func()), awsTimeout)
	defer cancel()
	if _, err := r.Parameters.Get(ctx, next.Saved.Prefix+"/id"); err != nil {
		return fault.Wait("SSM can't be reached with the proxy settings of the published spec: %w", err).
			Hint("correct proxy in the spec, or start the proxy")
	}
	return nil
}

// OrDirect returns parameters whose reads and writes go without the proxy if that has died.
func OrDirect(parameters ssm.Parameters, inUse proxy.Settings) ssm.Parameters {
	return orDirect{parameters, inUse}
}

type orDirect struct {
	ssm.Parameters
	inUse proxy.Settings
}

func (p orDirect) Get(ctx context.Context, names ...string) (found map[string]ssm.Parameter, err error) {
	err = throughProxyOrWithout(ctx, p.inUse, true, func(ctx context.Context) (err error) {
		found, err = p.Parameters.Get(ctx, names...)
		return err
	})
	return found, err
}

func (p orDirect) Put(ctx context.Context, w ssm.Write) error {
	return throughProxyOrWithout(ctx, p.inUse, true, func(ctx context.Context) error { return p.Parameters.Put(ctx, w) })
}
