package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
)

// instanceIdentity: IMDS has said which instance this is, and the disk is that instance's own.
func instanceIdentity(s *Source) engine.Step {
	return engine.Step{
		Name: "identity",
		Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
			if err := s.identify(ctx); err != nil {
				return engine.Finding{}, err
			}
			i := s.resolver.Instance
			return engine.Finding{Note: i.ID + ", " + i.Type + " in " + i.Zone}, nil
		},
	}
}

// identify asks once: an instance's identity lasts as long as its boot.
func (s *Source) identify(ctx context.Context) error {
	if s.aws != nil {
		return nil
	}
	instance, err := s.imds.Identity(ctx)
	if err != nil {
		return err
	}
	mark, err := join.ReadMark(s.view)
	if err != nil {
		return err
	}
	if err := mark.BelongsTo(instance.ID); err != nil {
		return err
	}
	session, err := aws.OnInstance(ctx, instance.Region, s.endpoint)
	if err != nil {
		return err
	}
	s.aws = session
	s.resolver = identity.Resolver{Instance: instance, IMDS: s.imds, EC2: ec2.New(session), Parameters: ssm.WithBackoff(ssm.New(session))}
	return nil
}
