package backup

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/s3"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	timeLayout = "20060102T150405Z"
	extension  = ".zip"
)

// Entry is one backup in the bucket.
type Entry struct {
	ClusterID string
	Time      time.Time
	Size      int64
}

// Name is how people refer to a backup: ID/TIME.
func (e Entry) Name() string { return e.ClusterID + "/" + e.Time.UTC().Format(timeLayout) }

func (e Entry) object() string { return e.Name() + extension }

// Bucket holds the backups of one cluster name, under every ID that the cluster has had.
type Bucket struct{ objects *s3.Client }

// NewBucket returns the backups of the named cluster, at the place that the settings give.
func NewBucket(session *aws.Session, settings spec.Backup, cluster string) *Bucket {
	return &Bucket{s3.New(session, s3.Location{
		Bucket: settings.Bucket, Prefix: path.Join(settings.Prefix, cluster) + "/", Region: settings.Region, KMSKey: settings.KMSKey,
	})}
}

func (b *Bucket) String() string { return b.objects.URL("") }

// URL returns where a backup is.
func (b *Bucket) URL(e Entry) string { return b.objects.URL(e.object()) }

// List returns the backups of one cluster ID, or of all if that is empty, oldest first. It leaves
// out objects that aren't named ID/TIME.zip: the agent didn't write them, and must not prune them.
func (b *Bucket) List(ctx context.Context, clusterID string) ([]Entry, error) {
	sizes, err := b.objects.List(ctx, strings.TrimPrefix(clusterID+"/", "/"))
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for name, size := range sizes {
		id, file, _ := strings.Cut(name, "/")
		at, _ := time.Parse(timeLayout, strings.TrimSuffix(file, extension))
		if e := (Entry{id, at, size}); e.object() == name {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ClusterID, b.ClusterID)) })
	return entries, nil
}
