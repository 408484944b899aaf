package undo

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// maxNamedSteps is how many other steps an error names.
const maxNamedSteps = 5

func (c *call) canReach(step *sandbox.Step) bool {
	return c.req.Reachable == nil || c.req.Reachable(step.Sandbox)
}

func (c *call) undoNamed(ctx context.Context) (*Result, error) {
	id := c.req.Step
	step, err := c.Lifecycle.FindStep(ctx, c.target, id)
	if err != nil {
		return nil, err
	}
	if !c.canReach(step.Step) {
		return nil, errdefs.New(errdefs.CommandNotFound, "the sandbox's history has no step %.80q", id)
	}
	if index := history.IndexOfStep(c.steps, id); index >= 0 && c.steps[index].UndoneBy != "" {
		return nil, errdefs.New(errdefs.Conflict, "%s has already been undone", id).
			WithHint("to bring its changes back, undo %s", c.steps[index].UndoneBy)
	}

	result, err := c.undo(ctx, step)
	if errors.Is(err, errNothingToUndo) {
		return nil, errdefs.New(errdefs.Conflict, "%s changed no file that an undo takes back", id).
			WithHint("an undo leaves out volumes, the given exceptions, and logs that a process is still appending to")
	}
	return result, err
}

// undoLatest works like an editor's undo: each call goes one step further back. It passes over the steps that turn out
// to have changed nothing, as when they only made and removed a temporary file.
func (c *call) undoLatest(ctx context.Context) (*Result, error) {
	for i, step := range c.steps {
		if !c.canReach(step.Step) {
			break
		}
		if step.Kind == sandbox.UndoStep || step.UndoneBy != "" || enclosesAny(step.Step, c.steps[i+1:]) {
			continue
		}
		found, err := c.Lifecycle.OpenStep(ctx, c.box, step.Step)
		if err != nil {
			return nil, err
		}
		if result, err := c.undo(ctx, found); !errors.Is(err, errNothingToUndo) {
			return result, err
		}
	}
	return nil, errdefs.New(errdefs.Conflict, "there is no step left to undo").
		WithHint("list the steps that changed files with `paddock steps %s`", c.box.ID)
}

// enclosesAny reports whether any of the steps that ended before a step started after it. A server that has just been
// stopped is not "the last command" in the eyes of a user who ran others meanwhile.
func enclosesAny(step *sandbox.Step, older []history.Step) bool {
	return slices.ContainsFunc(older, func(other history.Step) bool {
		return slices.Contains(step.Overlapped, other.ID) && other.StartedAt.After(step.StartedAt)
	})
}

// checkOverlap refuses a step whose snapshots also have the work of another step, unless the caller allows that.
// A step that ran throughout, such as a server, is background work and does not count. The result names it.
func (c *call) checkOverlap(step *sandbox.Step) error {
	if c.req.Overlapping {
		return nil
	}
	const hint = "see them with `paddock changes %s --command %s`, and add --overlapping to take them all back"
	if step.Merged {
		return errdefs.New(errdefs.Conflict, "the changes of %s cannot be told from those of the steps next to it", step.ID).
			WithHint(hint, c.box.ID, step.ID)
	}

	position := history.IndexOfStep(c.steps, step.ID)
	var others []string
	for i, other := range c.steps {
		ranThroughout := i < position && other.StartedAt.Before(step.StartedAt)
		if slices.Contains(step.Overlapped, other.ID) && !ranThroughout && other.UndoneBy == "" {
			others = append(others, other.ID)
		}
	}
	if len(others) == 0 {
		return nil
	}
	if len(others) > maxNamedSteps {
		others = append(others[:maxNamedSteps], "more")
	}
	return errdefs.New(errdefs.Conflict, "the changes of %s cannot be told from those of steps that ran meanwhile (%s)",
		step.ID, strings.Join(others, ", ")).WithHint(hint, c.box.ID, step.ID)
}

// hasLaterWork reports whether any step after the one with the given ID still has an effect.
func (c *call) hasLaterWork(id string) bool {
	later := c.steps[:max(history.IndexOfStep(c.steps, id), 0)]
	return slices.ContainsFunc(later, func(step history.Step) bool {
		cancelsLaterStep := step.Kind == sandbox.UndoStep && history.IndexOfStep(later, step.Text) >= 0
		return step.UndoneBy == "" && !cancelsLaterStep
	})
}
