package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// silenceLimit ends a download that has stopped moving. A slow one may take as long as it needs.
const silenceLimit = 30 * time.Second

// get opens a URL or a file. If it doesn't exist, the error wraps fs.ErrNotExist.
func (d Downloader) get(ctx context.Context, address string) (io.ReadCloser, error) {
	if strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
		return d.download(ctx, address)
	}
	name := strings.TrimPrefix(address, "file://")
	if filepath.IsAbs(name) {
		name = filepath.Join(d.root(), name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, fault.Fail("%w", err).Hint("check the version, and that artifacts.mirror is laid out as NAME/VERSION/FILE")
	}
	return file, nil
}

func (d Downloader) download(ctx context.Context, address string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{ctx: ctx, cancel: cancel}
	body.timer = time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("nothing arrived for %s", silenceLimit)) })
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		_ = body.Close()
		return nil, fault.Fail("%s is not a valid URL", shown(address))
	}
	response, err := d.client().Do(request) //nolint:bodyclose // watchedBody closes it
	if response != nil {
		body.body = response.Body
	}
	switch {
	case err != nil:
		err = fault.Wait("%s: %w", shown(address), body.cause(err)).
			Hint("check this machine's route to that host, or set proxy or artifacts.mirror")
	case response.StatusCode == http.StatusOK:
		return body, nil
	// S3 answers 403 for a missing object, unless the caller may list the bucket.
	case response.StatusCode == http.StatusNotFound, response.StatusCode == http.StatusForbidden:
		err = fault.Fail("%s: HTTP %d: %w", shown(address), response.StatusCode, fs.ErrNotExist).
			Hint("check the version, and that the file is there and may be read")
	default:
		err = fault.Wait("%s: HTTP %d", shown(address), response.StatusCode)
	}
	_ = body.Close()
	return nil, err
}

// client retries briefly. A longer outage is returned as an error, so that status shows it between attempts.
func (d Downloader) client() *retryablehttp.Client {
	client := retryablehttp.NewClient()
	client.Logger = nil
	client.RetryMax, client.RetryWaitMin, client.RetryWaitMax = 3, 50*time.Millisecond, time.Second
	client.ErrorHandler = retryablehttp.PassthroughErrorHandler
	if transport, ok := client.HTTPClient.Transport.(*http.Transport); ok {
		// Unpacking a .tar.gz that a server labels as gzip-encoded would change its checksum.
		transport.DisableCompression, transport.DisableKeepAlives = true, true
		if d.Proxy != nil {
			transport.Proxy = d.Proxy
		}
	}
	return client
}

// watchedBody is a response body that cancels its request if no data arrives for silenceLimit.
type watchedBody struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	body   io.ReadCloser
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(silenceLimit)
	n, err := b.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.cause(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.timer.Stop()
	defer b.cancel(nil)
	if b.body == nil {
		return nil
	}
	return b.body.Close()
}

// cause strips the URL, which may hold a token, from one of net/http's errors.
func (b *watchedBody) cause(err error) error {
	if b.ctx.Err() != nil {
		return context.Cause(b.ctx)
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// shown returns an address without the parts that can hold a secret.
func shown(address string) string {
	if !strings.Contains(address, "://") {
		return address
	}
	u, err := url.Parse(address)
	if err != nil {
		return "the address"
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}
