package awstest

import (
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Object is one object in S3.
type Object struct {
	Data       []byte
	Encryption string // AES256 or aws:kms, as the upload asked
	KMSKey     string
}

// Objects returns every object, by BUCKET/KEY.
func (a *AWS) Objects() map[string]Object {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.objects)
}

// SetObject adds or replaces the object at BUCKET/KEY.
func (a *AWS) SetObject(name string, data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.objects[name] = Object{Data: data}
}

func s3Action(r *http.Request) string {
	if r.URL.Query().Has("list-type") {
		return "ListObjectsV2"
	}
	return r.URL.Query().Get("x-id")
}

func (a *AWS) serveS3(action string, r *http.Request) ([]byte, *Error) {
	name := strings.Trim(r.URL.Path, "/")
	switch action {
	case "PutObject":
		data, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, &Error{Code: "IncompleteBody"}
		}
		const header = "X-Amz-Server-Side-Encryption"
		a.objects[name] = Object{data, r.Header.Get(header), r.Header.Get(header + "-Aws-Kms-Key-Id")}
		return nil, nil
	case "GetObject":
		if object, ok := a.objects[name]; ok {
			return object.Data, nil
		}
		return nil, &Error{Code: "NoSuchKey", Status: http.StatusNotFound}
	case "DeleteObject":
		delete(a.objects, name)
		return nil, nil
	case "ListObjectsV2":
		query := r.URL.Query()
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(a.objects)), func(n string) bool {
			return !strings.HasPrefix(n, name+"/"+query.Get("prefix"))
		})
		names, next := page(names, query.Get("continuation-token"), 3)
		body := fmt.Appendf(nil, "<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", next != "", next)
		for _, n := range names {
			body = fmt.Appendf(body, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", html.EscapeString(n[len(name)+1:]), len(a.objects[n].Data))
		}
		return append(body, "</ListBucketResult>"...), nil
	}
	return nil, &Error{Code: "NotImplemented"}
}
