package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// planned completes a step whose check draws up a plan, and whose apply carries that plan out.
func planned(step engine.Step, draw func(context.Context) (host.Plan, error), carryOut func(*host.Plan, context.Context) error) engine.Step {
	var plan host.Plan
	step.Check = func(ctx context.Context, _ host.View) (_ engine.Finding, err error) {
		plan, err = draw(ctx)
		return planFinding(plan, err)
	}
	step.Apply = func(ctx context.Context, _ *host.Machine) error { return carryOut(&plan, ctx) }
	return step
}

func planFinding(plan host.Plan, err error) (engine.Finding, error) {
	return engine.Finding{Changes: plan.Changes, Note: plan.Note, Warning: plan.Warning}, err
}
