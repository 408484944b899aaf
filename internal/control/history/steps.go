package history

import (
	"context"
	"slices"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Step is a step, and what has become of it.
type Step struct {
	*sandbox.Step

	// UndoneBy is the undo that has taken the step back, unless that undo has itself been taken back.
	UndoneBy string
}

// Steps returns a sandbox, and the steps that led to its present state and can still be undone, newest first.
func (s *Service) Steps(ctx context.Context, t sandboxes.Target) (*sandbox.Sandbox, []Step, error) {
	box, recorded, err := s.Lifecycle.Steps(ctx, t, "", sandbox.KeptSteps)
	if err != nil {
		return nil, nil, err
	}
	if len(recorded) == 0 && box.StepsSince.IsZero() {
		return nil, nil, lifecycle.NoStepsError(box)
	}

	steps := make([]Step, len(recorded))
	undoneBy := map[string]string{}
	for i, step := range recorded {
		steps[i] = Step{Step: step, UndoneBy: undoneBy[step.ID]}
		if step.Kind == sandbox.UndoStep && steps[i].UndoneBy == "" {
			undoneBy[step.Text] = step.ID
		}
	}
	return box, steps, nil
}

// StepsAfter returns the rest of the list of Steps after the step with the given ID, or the whole list without an ID.
func (s *Service) StepsAfter(ctx context.Context, t sandboxes.Target, id string) ([]Step, error) {
	_, steps, err := s.Steps(ctx, t)
	if err != nil || id == "" {
		return steps, err
	}
	index := IndexOfStep(steps, id)
	if index < 0 {
		return nil, errdefs.New(errdefs.Invalid, "the sandbox's history has changed since the previous page").
			WithHint("list its steps again from the start")
	}
	return steps[index+1:], nil
}

// Step returns the step that has an ID. That may also be a command or a cell that changed no file.
func (s *Service) Step(ctx context.Context, t sandboxes.Target, id string) (Step, error) {
	_, steps, err := s.Steps(ctx, t)
	if err != nil {
		return Step{}, err
	}
	if index := IndexOfStep(steps, id); index >= 0 {
		return steps[index], nil
	}
	found, err := s.Lifecycle.FindStep(ctx, t, id)
	if err != nil {
		return Step{}, err
	}
	return Step{Step: found.Step}, nil
}

// IndexOfStep returns -1 if no step has the ID.
func IndexOfStep(steps []Step, id string) int {
	return slices.IndexFunc(steps, func(step Step) bool { return step.ID == id })
}
