package containerd

import (
	"context"
	"fmt"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Check finds how containerd differs from s. If it doesn't, the runtime must answer over CRI.
func (s Settings) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	service, err := s.Service()
	if err != nil {
		return engine.Finding{}, err
	}
	live, err := s.LiveFiles()
	if err != nil {
		return engine.Finding{}, err
	}
	finding, err := engine.Files(v, append(live, s.StaleMirrors(v)...)...)
	if err != nil {
		return finding, err
	}
	finding.Note = s.Version
	more, err := service.Check(ctx, v)
	if finding.Then(more); err != nil || len(finding.Changes) > 0 {
		return finding, err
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
