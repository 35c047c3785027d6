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
)

// Location says where objects are stored, and how they are encrypted.
type Location struct {
	Bucket string
	Prefix string // of every key; it ends in a slash
	Region string // the session's if empty
	KMSKey string // S3's own key if empty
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
	pages := sdk.NewListObjectsV2Paginator(c.api, &sdk.ListObjectsV2Input{Bucket: &c.Bucket, Prefix: new(c.Prefix + prefix)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, aws.Explain(err, "s3:ListBucket", "s3://"+c.Bucket)
		}
		for _, object := range page.Contents {
			sizes[strings.TrimPrefix(awssdk.ToString(object.Key), c.Prefix)] = awssdk.ToInt64(object.Size)
		}
	}
	return sizes, nil
}

// Upload stores an object, encrypted.
func (c *Client) Upload(ctx context.Context, name string, body io.ReadSeeker) error {
	in := &sdk.PutObjectInput{Bucket: &c.Bucket, Key: new(c.Prefix + name), Body: body, ServerSideEncryption: types.ServerSideEncryptionAes256}
	if c.KMSKey != "" {
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &c.KMSKey
	}
	_, err := c.api.PutObject(ctx, in)
	return aws.Explain(err, "s3:PutObject", c.URL(""))
}

// Download copies an object to w, and returns its size.
func (c *Client) Download(ctx context.Context, name string, w io.Writer) (int64, error) {
	out, err := c.api.GetObject(ctx, &sdk.GetObjectInput{Bucket: &c.Bucket, Key: new(c.Prefix + name)})
	if err != nil {
		return 0, aws.Explain(err, "s3:GetObject", c.URL(""))
	}
	size, err := io.Copy(w, out.Body)
	if err := errors.Join(err, out.Body.Close()); err != nil {
		return 0, fmt.Errorf("download %s: %w", c.URL(name), err)
	}
	return size, nil
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.api.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: &c.Bucket, Key: new(c.Prefix + name)})
	return aws.Explain(err, "s3:DeleteObject", c.URL(""))
}
