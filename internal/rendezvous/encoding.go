package rendezvous

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
)

const (
	// format is the version of every JSON value that this package stores.
	format = 1
	// maxValue is the most bytes that a parameter holds in the free tier.
	maxValue = 4096
)

// record is a value that agents write for each other.
type record interface{ valid() bool }

// encode returns r as a JSON object, with the format version as its first field.
func encode(r record) (string, error) {
	if !r.valid() {
		return "", fmt.Errorf("refusing to store an incomplete %T", r)
	}
	fields, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(`{"format":%d,%s`, format, fields[1:]), nil
}

// escapeBraces escapes "{{", which SSM refuses, and which JSON can have only inside a string.
func escapeBraces(value string) string { return strings.ReplaceAll(value, "{{", `{\u007b`) }

// ErrDamaged is wrapped by the error for a record that can't be used as it is.
var ErrDamaged = errors.New("the record is damaged")

// decode parses a record. The value may be a secret, so errors include neither it nor the parser's message.
func decode[R record](name string, p ssm.Parameter) (R, error) {
	var r, none R
	var header struct{ Format int }
	err := json.Unmarshal([]byte(p.Value), &header)
	if err == nil && header.Format > format {
		return none, fault.Fail("%s has format %d, and this agent reads %d", name, header.Format, format).
			Hint("upgrade nodeboot on this node")
	}
	if err != nil || header.Format != format || json.Unmarshal([]byte(p.Value), &r) != nil || !r.valid() {
		return none, fault.Fail("%s: %w", name, ErrDamaged).Hint("put the earlier value back; the parameter's history has it")
	}
	return r, nil
}
