package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Spec is the published revision, and the ID of the cluster that it describes.
type Spec struct {
	// Text is the user's text with Facts after it.
	Text  []byte
	Facts spec.Facts
	ID    string
	// Digest is that of the stored spec and its facts, by which ReadSpec sees that Text is unchanged.
	// It is not the name that revision.Name gives. Only compare it for equality.
	Digest string
	// Published is when the spec or its facts were last stored, by SSM's clock.
	Published time.Time
	// Infrastructure is the stored form of [Infrastructure], or "" if there is none.
	Infrastructure string
}

// ErrNoSpec is wrapped by ReadSpec's error while the spec or the ID is missing.
var ErrNoSpec = errors.New("no cluster is published there yet")

// ErrNoID is wrapped by ReadSpec's error while the ID is missing. It wraps ErrNoSpec in turn.
var ErrNoID = fmt.Errorf("%w", ErrNoSpec)

// ErrPartial is wrapped by ReadSpec's error while the parts and their index disagree.
var ErrPartial = errors.New("the spec is only partly stored")

// ReadSpec returns the published spec. Pass the last result as known, or the zero Spec: if the spec
// hasn't changed, the reread is one call whatever its size. If the stored spec is damaged, the
// error is a fault.Fail, and the returned Spec still has the ID and the infrastructure.
// If only the ID is missing, or only the infrastructure is damaged, it has the text.
func (s *Store) ReadSpec(ctx context.Context, known Spec) (Spec, error) {
	specName, idName, infrastructureName := s.prefix+"/spec", s.prefix+"/id", s.prefix+"/infrastructure"
	found, err := s.params.Get(ctx, specName, idName, infrastructureName)
	if aws.Denied(err) {
		// One denied name fails the whole call, and a cluster without the module needn't allow that one.
		found, err = s.params.Get(ctx, specName, idName)
	}
	if err != nil {
		return Spec{}, err
	}
	// What was known stays if the parameter is lost: without it, backups would stop, secrets would be
	// written under a weaker key, and pods would lose their roles.
	read := Spec{Infrastructure: cmp.Or(found[infrastructureName].Value, known.Infrastructure)}
	infrastructure, damage := ParseInfrastructure(s.prefix, read.Infrastructure)
	read.Facts = infrastructure.Facts

	const hint = "run `terraform apply` or `agent publish FILE`, or check the cluster's name and the region"
	stored, hasSpec := found[specName]
	if _, hasID := found[idName]; !hasID && hasSpec {
		read.Text, _ = s.decodeRevision(ctx, stored.Value, read.Facts) // the missing ID is the error to report
		return read, fault.Wait("SSM has no %s: %w", idName, ErrNoID).Hint(hint)
	} else if !hasID {
		return read, fault.Wait("SSM has no %s: %w", specName, ErrNoID).Hint(hint)
	} else if !hasSpec {
		return read, fault.Wait("SSM has no %s: %w", specName, ErrNoSpec).Hint(hint)
	}
	if read.ID, err = parseID(idName, found[idName]); err != nil {
		return Spec{}, err
	}

	version := digest(read.Facts.With([]byte(stored.Value)))
	if read.Text = known.Text; version != known.Digest || known.Text == nil {
		if read.Text, err = s.decodeRevision(ctx, stored.Value, read.Facts); err != nil {
			return read, err
		}
	}
	read.Digest, read.Published = version, stored.Modified
	if changed := found[infrastructureName].Modified; !read.Facts.Empty() && changed.After(read.Published) {
		read.Published = changed
	}
	return read, damage
}

func (s *Store) decodeRevision(ctx context.Context, stored string, facts spec.Facts) ([]byte, error) {
	text, err := s.decodeSpec(ctx, s.prefix+"/spec", stored)
	if err != nil {
		return nil, err
	}
	return facts.With(text), nil
}

func (s *Store) decodeSpec(ctx context.Context, place, stored string) ([]byte, error) {
	damaged := func(err error) error {
		return fault.Fail("%s: %w", place, err).Hint("store it again with `terraform apply` or `agent publish FILE`")
	}
	index, split, err := parseIndex(stored)
	if err != nil {
		return nil, damaged(err)
	}
	if !split {
		if !strings.HasPrefix(stored, gzipMagic) {
			return []byte(stored), nil
		}
		text, err := unpack(stored)
		if err != nil {
			return nil, damaged(err)
		}
		return text, nil
	}

	names := make([]string, index.Parts)
	for n := range names {
		names[n] = partName(place, n)
	}
	parts, err := s.params.Get(ctx, names...)
	if err != nil {
		return nil, err
	}
	// Parts and index can't be written together, so a reader may see some of each version.
	const hint = "if no publish is under way, store the spec again"
	var packed strings.Builder
	for _, name := range names {
		part, ok := parts[name]
		if !ok {
			return nil, fault.Wait("%w: SSM has no %s yet", ErrPartial, name).Hint(hint)
		}
		packed.WriteString(part.Value)
	}
	text, err := unpack(packed.String())
	if errors.Is(err, errTooLarge) {
		return nil, damaged(err)
	}
	if err != nil || digest(text) != index.SHA256 {
		return nil, fault.Wait("%w: the parts under %s-parts do not match their index", ErrPartial, place).Hint(hint)
	}
	return text, nil
}

func partName(place string, n int) string { return place + "-parts/" + strconv.Itoa(n) }

// putSpec stores text under a name, in the simplest form that fits.
func (s *Store) putSpec(ctx context.Context, place string, text []byte) error {
	head, parts, err := encodeSpec(text)
	if err != nil {
		return err
	}
	params := ssm.WithQuickRetry(s.params) // SSM allows three writes a second
	for n, part := range parts {
		if err := params.Put(ctx, ssm.Write{Name: partName(place, n), Value: part, Overwrite: true}); err != nil {
			return err
		}
	}
	return params.Put(ctx, ssm.Write{Name: place, Value: head, Overwrite: true})
}

// PublishSpec stores a revision less its facts, and returns the cluster's ID. That becomes
// setID, unless it is empty: then the ID stays, or is generated if there is none.
func (s *Store) PublishSpec(ctx context.Context, text []byte, setID string) (string, error) {
	if err := s.putSpec(ctx, s.prefix+"/spec", spec.Written(text)); err != nil {
		return "", err
	}
	// The ID comes last, so that no node founds the new cluster from the old spec.
	id := ssm.Write{Name: s.prefix + "/id", Value: cmp.Or(setID, NewID()), Overwrite: setID != ""}
	if err := ssm.WithQuickRetry(s.params).Put(ctx, id); !errors.Is(err, ssm.ErrExists) {
		return id.Value, err
	}
	held, ok, err := s.get(ctx, id.Name)
	if err == nil && !ok {
		err = fault.Wait("%s exists, but SSM does not show it yet", id.Name).Hint("publish again")
	}
	return strings.TrimSpace(held.Value), err
}
