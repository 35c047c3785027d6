package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

// scheduleDir has the data behind kubernetes.io/releases.
const scheduleDir = "https://raw.githubusercontent.com/kubernetes/website/main/data/releases/"

// upstream is the projects' own sites.
type upstream struct{ client *http.Client }

func (u upstream) tags(ctx context.Context, project string, _ []artifact.ID) ([]string, error) {
	text, err := u.read(ctx, "https://api.github.com/repos/"+artifact.Repository(project)+"/releases?per_page=100")
	if err != nil {
		return nil, err
	}
	var releases []struct {
		Tag        string `json:"tag_name"`
		Prerelease bool   `json:"prerelease"`
	}
	if err := json.Unmarshal(text, &releases); err != nil {
		return nil, fmt.Errorf("the list of releases: %w", err)
	}
	var tags []string
	for _, release := range releases {
		if !release.Prerelease {
			tags = append(tags, release.Tag)
		}
	}
	return tags, nil
}

func (u upstream) open(ctx context.Context, id artifact.ID) (file io.ReadCloser, checksums []byte, err error) {
	address, checksumAddress := id.Upstream()
	if checksumAddress != "" {
		if checksums, err = u.read(ctx, checksumAddress); err != nil {
			return nil, nil, err
		}
	}
	file, err = u.get(ctx, address)
	return file, checksums, err
}

// endOfLife reads the plan for the versions that are supported, and the record of those that were.
func (u upstream) endOfLife(ctx context.Context) (map[string]string, error) {
	type branch struct {
		Release string `yaml:"release"`
		Date    string `yaml:"endOfLifeDate"`
	}
	dates := map[string]string{}
	for _, name := range []string{"schedule.yaml", "eol.yaml"} {
		text, err := u.read(ctx, scheduleDir+name)
		if err != nil {
			return nil, err
		}
		var file struct{ Schedules, Branches []branch }
		if err := yaml.Unmarshal(text, &file); err != nil {
			return nil, fmt.Errorf("%s: %w", scheduleDir+name, err)
		}
		branches := slices.Concat(file.Schedules, file.Branches)
		if len(branches) == 0 {
			return nil, fmt.Errorf("%s lists no version", scheduleDir+name)
		}
		for _, b := range branches {
			if _, err := time.Parse(time.DateOnly, b.Date); err != nil {
				return nil, fmt.Errorf("%s: Kubernetes %s: %w", scheduleDir+name, b.Release, err)
			}
			dates[b.Release] = max(dates[b.Release], b.Date)
		}
	}
	return dates, nil
}

func (u upstream) read(ctx context.Context, address string) ([]byte, error) {
	body, err := u.get(ctx, address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return io.ReadAll(body)
}

func (u upstream) get(ctx context.Context, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := u.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%s: %w", address, fs.ErrNotExist)
	}
	return nil, fmt.Errorf("%s: %s", address, response.Status)
}
