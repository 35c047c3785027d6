package backup

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// content is what a backup's S3 metadata says of it, so reading it takes no download. It is zero for
// a backup of the first release.
type content struct {
	// revision is etcd's. It only ever rises, also across restores.
	revision int64
	caHash   string
	// beforeUpgrade marks the last backup before an upgrade began.
	beforeUpgrade bool
}

func (c content) metadata() map[string]string {
	metadata := map[string]string{"revision": strconv.FormatInt(c.revision, 10), "ca-hash": c.caHash}
	if c.beforeUpgrade {
		metadata["before"] = "upgrade"
	}
	return metadata
}

func (b *Bucket) content(ctx context.Context, e Entry) (content, error) {
	object, err := b.objects.Head(ctx, e.object())
	revision, _ := strconv.ParseInt(object.Metadata["revision"], 10, 64)
	return content{revision, object.Metadata["ca-hash"], object.Metadata["before"] == "upgrade"}, err
}

// furthest returns the backup with the latest data, of some that belong to one cluster ID. That is the
// newest, unless members shut down together and the last of them was behind the others.
func (b *Bucket) furthest(ctx context.Context, entries []Entry) (Entry, content, error) {
	const together, mostCompared = 10 * time.Minute, 7
	best := Newest(entries)
	if best.Time.IsZero() {
		return best, content{}, nil
	}
	newest, at := best, slices.Index(entries, best)
	has, err := b.content(ctx, best)
	for _, e := range slices.Backward(entries[max(at-mostCompared, 0):at]) {
		if err != nil || has.revision == 0 || newest.Time.Sub(e.Time) > together {
			break
		}
		var other content
		if other, err = b.content(ctx, e); other.revision > has.revision && other.caHash == has.caHash {
			best, has = e, other
		}
	}
	return best, has, err
}
