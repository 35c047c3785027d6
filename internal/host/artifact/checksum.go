package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"path"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// verifier passes a stream through, and returns an error in place of io.EOF if the SHA-256 is wrong.
type verifier struct {
	io.ReadCloser
	name, want string
	origin     string // where want came from

	hash hash.Hash
	size int64
}

func verify(body io.ReadCloser, name, want, origin string) io.ReadCloser {
	return &verifier{ReadCloser: body, name: name, want: strings.ToLower(want), origin: origin, hash: sha256.New()}
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.hash.Write(p[:n])
	v.size += int64(n)
	switch {
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		return n, fault.Wait("refused %s: cut off after %d bytes: %w", v.name, v.size, err)
	}
	if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.want {
		return n, fault.Wait("refused %s: its SHA-256 is %s, but %s says %s", v.name, got, v.origin, v.want).
			Hint("the agent will download it again; if this lasts, the file or its checksum is wrong at the source; a build of your own needs its pin in artifacts.sha256")
	}
	return n, io.EOF
}

// FindSum reads a checksum file: a bare sum, or sha256sum's lines, perhaps inside a PGP signature.
func FindSum(text, file string) string {
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if digest, err := hex.DecodeString(fields[0]); err != nil || len(digest) != sha256.Size {
			continue
		}
		if len(fields) == 1 || fields[1] == "-" || path.Base(strings.TrimPrefix(fields[1], "*")) == file {
			return fields[0]
		}
	}
	return ""
}
