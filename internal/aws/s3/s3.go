// Package s3 lists, uploads, downloads and deletes the objects under one prefix of an S3 bucket.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// Location says where objects are stored, and how they are encrypted.
type Location struct {
	Bucket string
	Prefix string // of every key; it is empty, or ends in a slash
	Region string // the session's if empty
	// Owner is the account that the bucket must belong to. Names are global, so a mistyped one may be a stranger's.
	Owner string
	// Setting is the section of the spec that names the bucket and its owner.
	Setting string
	// KMSKey encrypts every upload. Without it the bucket's default stands, unless that is S3's own
	// key and there is a FallbackKey.
	KMSKey, FallbackKey string
}

// URL returns the s3:// address of the object with this name, or of the prefix if name is empty.
func (l Location) URL(name string) string { return "s3://" + l.Bucket + "/" + l.Prefix + name }

// Client reaches the objects at one Location. An object's name is its key without the prefix.
type Client struct {
	Location
	api *sdk.Client
}

// New returns a client for the location. It makes no request.
func New(session *aws.Session, at Location) *Client {
	return &Client{at, sdk.NewFromConfig(session.Config, func(o *sdk.Options) {
		o.Region = cmp.Or(at.Region, o.Region)
		o.UsePathStyle = o.BaseEndpoint != nil // a custom endpoint seldom has a DNS name for each bucket
	})}
}

// List returns the size, by name, of every object whose name starts with prefix.
func (c *Client) List(ctx context.Context, prefix string) (map[string]int64, error) {
	sizes := map[string]int64{}
	pages := sdk.NewListObjectsV2Paginator(c.api, &sdk.ListObjectsV2Input{Bucket: &c.Bucket, Prefix: new(c.Prefix + prefix), ExpectedBucketOwner: &c.Owner})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, c.explain(err, "s3:ListBucket", "s3://"+c.Bucket)
		}
		for _, object := range page.Contents {
			sizes[strings.TrimPrefix(awssdk.ToString(object.Key), c.Prefix)] = awssdk.ToInt64(object.Size)
		}
	}
	return sizes, nil
}

// ErrExists is the error for an upload whose name is taken.
var ErrExists = errors.New("an object has that name already")

// Upload stores a new object, with metadata that [Client.Head] returns. It never replaces one.
func (c *Client) Upload(ctx context.Context, name string, body io.ReadSeeker, metadata map[string]string) error {
	in := &sdk.PutObjectInput{
		Bucket: &c.Bucket, Key: new(c.Prefix + name), ExpectedBucketOwner: &c.Owner, IfNoneMatch: new("*"), Body: body, Metadata: metadata,
	}
	key, isDefault, err := c.key(ctx)
	if err != nil {
		return err
	}
	if key != "" && !isDefault {
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &key
	}
	_, err = c.api.PutObject(ctx, in)
	if code := aws.Code(err); code == "PreconditionFailed" || code == "ConditionalRequestConflict" {
		return ErrExists
	}
	return c.explain(err, "s3:PutObject", c.URL(""))
}

// Object is what S3 says of an object.
type Object struct {
	Metadata map[string]string
	// NeedsKey says that reading it takes the right to use a KMS key.
	NeedsKey bool
}

// Head describes an object.
func (c *Client) Head(ctx context.Context, name string) (Object, error) {
	out, err := c.api.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: &c.Bucket, Key: new(c.Prefix + name), ExpectedBucketOwner: &c.Owner})
	if err != nil {
		return Object{}, c.explain(err, "s3:GetObject", c.URL(""))
	}
	return Object{Metadata: out.Metadata, NeedsKey: usesKMS(out.ServerSideEncryption)}, nil
}

// Download copies an object to w, and returns its size.
func (c *Client) Download(ctx context.Context, name string, w io.Writer) (int64, error) {
	out, err := c.api.GetObject(ctx, &sdk.GetObjectInput{Bucket: &c.Bucket, Key: new(c.Prefix + name), ExpectedBucketOwner: &c.Owner})
	if err != nil {
		return 0, c.explain(err, "s3:GetObject", c.URL(""))
	}
	size, err := io.Copy(w, out.Body)
	if err := errors.Join(err, out.Body.Close()); err != nil {
		return 0, fmt.Errorf("download %s: %w", c.URL(name), err)
	}
	return size, nil
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.api.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: &c.Bucket, Key: new(c.Prefix + name), ExpectedBucketOwner: &c.Owner})
	return c.explain(err, "s3:DeleteObject", c.URL(""))
}

// explain is aws.Explain with one more remedy for a denial, since S3 also denies a bucket that Owner doesn't own.
func (c *Client) explain(err error, action, resource string) error {
	if err = aws.Explain(err, action, resource); !aws.Denied(err) {
		return err
	}
	return fault.Wait("%w", err).Hint("%s; if the account %s doesn't own the bucket, correct %s.bucket or set %[3]s.owner", fault.Remedy(err), c.Owner, c.Setting)
}
