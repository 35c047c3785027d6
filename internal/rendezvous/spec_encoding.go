package rendezvous

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxSpec   = 1 << 20
	maxParts  = 350    // maxSpec in base64, when gzip gains nothing
	gzipMagic = "H4sI" // gzip's first three bytes, in base64
)

var errTooLarge = errors.New("the spec is larger than the limit of 1 MiB")

// index is stored in the spec parameter when the spec is split over several others.
type index struct {
	Format int    `json:"format"`
	Parts  int    `json:"parts"`
	SHA256 string `json:"sha256"` // of the user's text
}

// parseIndex also reports whether stored is an index. A spec may be JSON too, but has no field named parts.
func parseIndex(stored string) (index, bool, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(stored), &fields) != nil || fields["parts"] == nil {
		return index{}, false, nil
	}
	var i index
	switch err := json.Unmarshal([]byte(stored), &i); {
	case err != nil:
		return i, true, fmt.Errorf("unreadable index: %w", err)
	case i.Format != format:
		return i, true, fmt.Errorf("the index has format %d, and this agent reads %d", i.Format, format)
	case i.Parts < 1 || i.Parts > maxParts:
		return i, true, fmt.Errorf("the index names %d parts, and 1 to %d are allowed", i.Parts, maxParts)
	}
	return i, true, nil
}

// encodeSpec returns the value of the spec parameter, and the parts that it indexes, if any.
func encodeSpec(text []byte) (head string, parts []string, err error) {
	switch {
	case len(text) > maxSpec:
		return "", nil, errTooLarge
	case fitsPlain(string(text)):
		return string(text), nil, nil
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err = w.Write(text)
	if err := errors.Join(err, w.Close()); err != nil {
		return "", nil, err
	}
	packed := base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
	if len(packed) <= maxValue {
		return string(packed), nil, nil
	}
	for part := range slices.Chunk(packed, maxValue) {
		parts = append(parts, string(part))
	}
	encoded, err := json.Marshal(index{format, len(parts), digest(text)})
	return string(encoded), parts, err
}

// fitsPlain reports whether SSM accepts text as it is, and no reader would mistake it for another form.
func fitsPlain(text string) bool {
	if len(text) > maxValue || strings.TrimSpace(text) == "" || !utf8.ValidString(text) {
		return false
	}
	_, looksSplit, _ := parseIndex(text)
	return !looksSplit && !strings.HasPrefix(text, gzipMagic) && !strings.Contains(text, "{{") &&
		!strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}

// unpack undoes Terraform's base64gzip.
func unpack(packed string) ([]byte, error) {
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return nil, fmt.Errorf("damaged base64gzip: %w", err)
	}
	text, err := io.ReadAll(io.LimitReader(r, maxSpec+1))
	switch {
	case len(text) > maxSpec:
		return nil, errTooLarge
	case err != nil:
		return nil, fmt.Errorf("damaged base64gzip: %w", err)
	}
	return text, nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
