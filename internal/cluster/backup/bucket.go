package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/nodeboot/nodeboot/internal/aws"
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

// Bucket holds the backups of one cluster's name, under every ID that it has had. It keeps method
// values, not the client, so that the linker drops S3's other operations.
type Bucket struct {
	name, dir, kmsKey string

	put    func(context.Context, *s3.PutObjectInput, ...func(*s3.Options)) (*s3.PutObjectOutput, error)
	get    func(context.Context, *s3.GetObjectInput, ...func(*s3.Options)) (*s3.GetObjectOutput, error)
	list   func(context.Context, *s3.ListObjectsV2Input, ...func(*s3.Options)) (*s3.ListObjectsV2Output, error)
	delete func(context.Context, *s3.DeleteObjectInput, ...func(*s3.Options)) (*s3.DeleteObjectOutput, error)
}

// NewBucket returns the place that settings give to the cluster of this name.
func NewBucket(session *aws.Session, settings spec.Backup, cluster string) *Bucket {
	client := s3.NewFromConfig(session.Config, func(o *s3.Options) {
		o.Region = cmp.Or(settings.Region, o.Region)
		o.UsePathStyle = o.BaseEndpoint != nil // another endpoint seldom has a name for each bucket
	})
	return &Bucket{
		name: settings.Bucket, dir: path.Join(settings.Prefix, cluster) + "/", kmsKey: settings.KMSKey,
		put: client.PutObject, get: client.GetObject, list: client.ListObjectsV2, delete: client.DeleteObject,
	}
}

func (b *Bucket) String() string { return "s3://" + b.name + "/" + b.dir }

func (b *Bucket) key(e Entry) *string { return new(b.dir + e.Name() + extension) }

// URL returns where a backup is.
func (b *Bucket) URL(e Entry) string { return "s3://" + b.name + "/" + *b.key(e) }

// List returns the backups of one cluster ID, or of all if that is empty, oldest first. Objects
// under any other name are not the agent's, and so are never listed or pruned.
func (b *Bucket) List(ctx context.Context, clusterID string) ([]Entry, error) {
	in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(path.Join(b.dir, clusterID) + "/")}
	var entries []Entry
	for {
		out, err := b.list(ctx, in)
		if err != nil {
			return nil, aws.Explain(err, "s3:ListBucket", "s3://"+b.name)
		}
		for _, object := range out.Contents {
			id, file, _ := strings.Cut(strings.TrimPrefix(awssdk.ToString(object.Key), b.dir), "/")
			at, _ := time.Parse(timeLayout, strings.TrimSuffix(file, extension))
			if e := (Entry{id, at, awssdk.ToInt64(object.Size)}); *b.key(e) == awssdk.ToString(object.Key) {
				entries = append(entries, e)
			}
		}
		if in.ContinuationToken = out.NextContinuationToken; awssdk.ToString(in.ContinuationToken) == "" {
			break
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ClusterID, b.ClusterID)) })
	return entries, nil
}

func (b *Bucket) upload(ctx context.Context, e Entry, body io.ReadSeeker) error {
	in := &s3.PutObjectInput{Bucket: &b.name, Key: b.key(e), Body: body, ServerSideEncryption: types.ServerSideEncryptionAes256}
	if b.kmsKey != "" {
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &b.kmsKey
	}
	_, err := b.put(ctx, in)
	return aws.Explain(err, "s3:PutObject", b.String())
}

func (b *Bucket) download(ctx context.Context, e Entry, w io.Writer) (int64, error) {
	out, err := b.get(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(e)})
	if err != nil {
		return 0, aws.Explain(err, "s3:GetObject", b.String())
	}
	size, err := io.Copy(w, out.Body)
	if err := errors.Join(err, out.Body.Close()); err != nil {
		return 0, fmt.Errorf("download %s: %w", b.URL(e), err)
	}
	return size, nil
}

func (b *Bucket) remove(ctx context.Context, e Entry) error {
	_, err := b.delete(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(e)})
	return aws.Explain(err, "s3:DeleteObject", b.String())
}
