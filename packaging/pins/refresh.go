package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/pins"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// A source has the projects' releases. For a file that it lacks, the error is fs.ErrNotExist.
type source interface {
	// tags lists a project's releases. files are those of any one release: a mirror takes the directory's name from them.
	tags(ctx context.Context, project string, files []artifact.ID) ([]string, error)
	// open returns a file, and the text of the checksum file that is published with it, if any is.
	open(ctx context.Context, id artifact.ID) (file io.ReadCloser, checksums []byte, err error)
	// endOfLife returns Kubernetes' dates by minor version.
	endOfLife(ctx context.Context) (map[string]string, error)
}

type refresher struct {
	from   source
	arches []string
	log    *log.Logger
}

func (r refresher) refresh(ctx context.Context, table pins.Table) error {
	for _, project := range slices.Sorted(maps.Keys(table.Versions)) {
		if err := r.project(ctx, table, project); err != nil {
			return fmt.Errorf("%s: %w", project, err)
		}
	}
	dates, err := r.from.endOfLife(ctx)
	for minor, date := range dates {
		if revision.Supported(minor) {
			table.KubernetesEndOfLife[minor] = date
		}
	}
	return err
}

// project pins the newest patch release that has all of its files. A tag can be there before them.
func (r refresher) project(ctx context.Context, table pins.Table, project string) error {
	pinned := table.Versions[project]
	current, err := version.ParseSemantic(pinned)
	if err != nil {
		return err
	}
	files := r.files(project, pinned)
	if len(files) == 0 {
		return errors.New("the agent knows no such project")
	}
	tags, err := r.from.tags(ctx, project, files)
	if err != nil {
		return err
	}
	for _, tag := range append(patchesAfter(current, tags), pinned) {
		sums, err := r.sums(ctx, table, r.files(project, tag))
		if errors.Is(err, fs.ErrNotExist) && tag != pinned {
			r.log.Printf("%s: passing over %s: %v", project, tag, err)
			continue
		} else if err != nil {
			return err
		}
		table.Versions[project] = tag
		maps.Copy(table.SHA256, sums)
		r.log.Printf("%s: %s (was %s), with %d new checksums", project, tag, pinned, len(sums))
		break
	}
	return nil
}

func (r refresher) files(project, tag string) (files []artifact.ID) {
	for _, arch := range r.arches {
		files = append(files, artifact.ReleaseFiles(project, tag, arch)...)
	}
	return files
}

// patchesAfter returns the tags of later releases of the same minor version, the newest first.
func patchesAfter(current *version.Version, tags []string) []string {
	var patches []uint
	for _, tag := range tags {
		v, err := version.ParseSemantic(tag)
		if err == nil && v.PreRelease() == "" && v.Major() == current.Major() && v.Minor() == current.Minor() && v.Patch() > current.Patch() {
			patches = append(patches, v.Patch())
		}
	}
	slices.Sort(patches)
	var later []string
	for _, patch := range slices.Backward(patches) {
		later = append(later, "v"+current.WithPatch(patch).String())
	}
	return later
}

// sums returns the checksums that the table lacks. One that it has is never replaced: a released file doesn't change.
func (r refresher) sums(ctx context.Context, table pins.Table, files []artifact.ID) (map[string]string, error) {
	sums := map[string]string{}
	for _, id := range files {
		if name := id.String(); table.SHA256[name] == "" && sums[name] == "" {
			sum, err := r.sum(ctx, id)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", id, err)
			}
			sums[name] = sum
		}
	}
	return sums, nil
}

// sum hashes the file itself, and holds the result against what its makers publish.
func (r refresher) sum(ctx context.Context, id artifact.ID) (string, error) {
	file, checksums, err := r.from.open(ctx, id)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	got := hex.EncodeToString(hash.Sum(nil))
	if want := artifact.FindSum(string(checksums), id.File); checksums != nil && !strings.EqualFold(got, want) {
		return "", fmt.Errorf("its SHA-256 is %s, but the published one is %q", got, want)
	}
	return got, nil
}
