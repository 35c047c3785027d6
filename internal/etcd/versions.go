package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"go.etcd.io/bbolt"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// MemberVersion is what a member says of itself.
type MemberVersion struct {
	Member
	// Version is that of its program, such as 3.5.32. It is empty if the member didn't answer.
	Version string
	// Err says why it is not a healthy voter: it is silent, a learner or cut off, or etcd has an alarm.
	Err error
}

// Versions asks every member for its version and its health, all at once. Without a quorum, the error
// is ErrNoQuorum.
func (c *Client) Versions(ctx context.Context) ([]MemberVersion, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	versions := make([]MemberVersion, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		calls.Go(func() {
			version, err := c.version(ctx, m)
			if err != nil {
				err = fmt.Errorf("etcd member %s: %w", m, err)
			}
			versions[i] = MemberVersion{Member: m, Version: version, Err: err}
		})
	}
	calls.Wait()
	return versions, nil
}

func (c *Client) version(ctx context.Context, m Member) (string, error) {
	var status *clientv3.StatusResponse
	err := c.with(ctx, m.Address(), func(ctx context.Context, client *clientv3.Client) (err error) {
		status, err = client.Status(ctx, ClientURL(m.Address()))
		return err
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return "", errors.New("it does not answer")
	case err != nil:
		return "", err
	case status.Header.MemberId != m.ID:
		return "", fmt.Errorf("member %x answers at its address", status.Header.MemberId)
	case m.Learner:
		return status.Version, errors.New("it is still a learner")
	case len(status.Errors) > 0:
		return status.Version, errors.New(strings.TrimSpace(strings.Join(status.Errors, "; ")))
	}
	return status.Version, c.Healthy(ctx, m.Address())
}

// ClusterVersion asks the first member for the version that the members have agreed on. It needs no quorum.
func (c *Client) ClusterVersion(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, ClientURL(c.addresses[0])+"/version", nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: c.tls, DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	var versions struct {
		Cluster string `json:"etcdcluster"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&versions); err != nil {
		return "", fmt.Errorf("read etcd's version: %w", err)
	}
	return versions.Cluster, nil
}

// ClusterVersion returns the version that the members had agreed on, such as 3.5.0. It rises once all of
// them run a newer minor, and from then on an older etcd refuses the data. It is empty if they had yet
// to agree.
func (d *Database) ClusterVersion() (version string, err error) {
	err = d.bolt.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(clusterBucket))
		if bucket == nil {
			return errNotEtcd
		}
		version = string(bucket.Get([]byte(clusterVersionKey)))
		return nil
	})
	return version, err
}

// newestKnownLayout is the last minor of etcd whose database is known to differ from that of 3.5 only
// by the versions that it records.
const newestKnownLayout = "3.7"

// FitTo prepares a copy of a database to be restored by one version of etcd. Restoring keeps the
// versions that the data records. etcd 3.6 and later won't start if those are of a newer minor, and 3.5
// would carry a wrong storage version into its next upgrade. So they are removed, where etcd's own
// downgrade would lower them, and the new member records its own. Older data needs nothing.
func FitTo(name, version string) error {
	return editCopy(name, func(tx *bbolt.Tx) error {
		cluster, meta := tx.Bucket([]byte(clusterBucket)), tx.Bucket([]byte(metaBucket))
		if cluster == nil || meta == nil {
			return nil
		}
		written := string(cluster.Get([]byte(clusterVersionKey)))
		switch {
		case revision.MinorSteps(version, written) <= 0:
			return nil
		case revision.MinorSteps(newestKnownLayout, written) > 0:
			return fault.Fail("the data is of etcd %s, which this node's etcd %s can't read", written, version).
				Hint("set kubernetes.clusterConfiguration.etcd.local.imageTag to a release of that minor, or restore an earlier backup")
		}
		return errors.Join(cluster.Delete([]byte(clusterVersionKey)), cluster.Delete([]byte(downgradeKey)), meta.Delete([]byte(storageVersionKey)))
	})
}
