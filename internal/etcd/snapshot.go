package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Snapshot writes a copy of the database, which ends in its own SHA-256, as etcdutl expects.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) error {
	address, _, err := c.voter(ctx, c.addresses)
	if err != nil {
		return err
	}
	return c.snapshot(ctx, address, w)
}

// OwnSnapshot is Snapshot of the first member, which needs no quorum and may lag.
func (c *Client) OwnSnapshot(ctx context.Context, w io.Writer) error {
	return c.snapshot(ctx, c.addresses[0], w)
}

func (c *Client) snapshot(ctx context.Context, address netip.Addr, w io.Writer) error {
	return c.with(ctx, address, func(ctx context.Context, client *clientv3.Client) error {
		// A snapshot can take minutes, and would wait as long for a member that doesn't answer.
		probe, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		if _, err := client.Status(probe, ClientURL(address)); err != nil {
			return fmt.Errorf("take an etcd snapshot: %w", err)
		}
		snapshot, err := client.Snapshot(ctx)
		if err != nil {
			return fmt.Errorf("take an etcd snapshot: %w", err)
		}
		_, err = io.Copy(w, snapshot)
		return errors.Join(err, snapshot.Close())
	})
}
