package containerd

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/secret"
)

// Check finds how containerd differs from s and from files, which holds the result of [Templates]. If
// nothing differs, it checks that containerd answers over CRI.
func (s Settings) Check(ctx context.Context, v host.View, files *secret.Files) (engine.Finding, error) {
	resolved, live := files.Resolve(ctx, v), LiveFiles()
	var mirrors []host.File
	for _, f := range resolved.Files {
		if IsDropIn(f.Path) {
			s.DropIns = append(s.DropIns, f)
		} else {
			mirrors = append(mirrors, f)
		}
	}
	if resolved.Waiting == nil { // a hosts.toml without its CA would stop pulls that work now
		live = slices.Concat(live, mirrors, staleMirrors(v, files.Templates))
	}
	service, err := s.serviceOn(v)
	if err != nil {
		return engine.Finding{}, err
	}
	finding, err := engine.Files(v, live...)
	if err != nil {
		return finding, err
	}
	finding.Note, finding.Warning = s.Version, resolved.Warning
	more, err := service.Check(ctx, v)
	if finding.Then(more); err != nil || len(finding.Changes) > 0 {
		return finding, err
	}
	if resolved.Waiting != nil {
		return finding, resolved.Waiting
	}
	if state, err := v.Unit(ctx, Unit); err == nil && state.Sub == "start" {
		return finding, fault.Wait("containerd is starting")
	}
	return finding, Dial(v.Path("/")).Ready(ctx)
}

// CheckImages finds the images that containerd lacks, and pulls them all at once. ECR's credential
// provider runs with env.
func CheckImages(ctx context.Context, v host.View, images, env []string) (engine.Finding, error) {
	client := Dial(v.Path("/"))
	missing, err := client.Missing(ctx, images)
	finding := engine.Finding{Apply: engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
		engine.Progress(ctx, fmt.Sprintf("pulling %d images", len(missing)))
		return client.Pull(ctx, missing, ecr.Provider{Machine: m, Env: env}.Login)
	})}
	for _, image := range missing {
		finding.Changes = append(finding.Changes, host.Change{Summary: "pull " + image})
	}
	return finding, err
}

// PullMissing pulls the images that [CheckImages] finds.
func PullMissing(ctx context.Context, m *host.Machine, images, env []string) error {
	finding, err := CheckImages(ctx, m.View(), images, env)
	if err != nil || len(finding.Changes) == 0 {
		return err
	}
	return finding.Apply.Run(ctx, m)
}
