package etcd

import (
	"cmp"
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/internal/engine"
)

// Advance adds entries to the Raft log that change no data, through the first member.
func (c *Client) Advance(ctx context.Context, entries int) error {
	if err := engine.MayWrite(ctx); err != nil {
		return err
	}
	return c.with(ctx, c.addresses[0], func(ctx context.Context, client *clientv3.Client) error {
		deletes, ctx := errgroup.WithContext(ctx)
		deletes.SetLimit(64) // etcd syncs those that arrive together at once
		for i := 0; i < entries && ctx.Err() == nil; i++ {
			deletes.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, callLimit)
				defer cancel()
				_, err := client.Delete(ctx, "/nodeboot/no-such-key")
				return err
			})
		}
		stopped := ctx.Err()
		return cmp.Or(deletes.Wait(), stopped)
	})
}
