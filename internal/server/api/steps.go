package api

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/undo"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addStepRoutes() {
	handle(s, s.listSteps,
		newRoute("GET "+sandboxPath+"/steps", "list-steps",
			"List the commands and other steps that changed files, newest first"))
	handle(s, s.getStep,
		newRoute("GET "+sandboxPath+"/steps/{step}", "get-step", "Get a command or another step, with its snapshots"))
	handle(s, s.undoStep,
		newRoute("POST "+sandboxPath+"/undo", "undo-step",
			"Take back one step's changes to files, and keep processes and later work"))
}

type listStepsInput struct {
	SandboxRef
	Paging
}

func (s *server) listSteps(ctx context.Context, in *listStepsInput) (*pageResponse[paddock.StepInfo], error) {
	previous, err := in.position()
	if err != nil {
		return nil, err
	}
	steps, err := s.History.StepsAfter(ctx, in.target(ctx), string(previous))
	if err != nil {
		return nil, err
	}

	var page paddock.Page[paddock.StepInfo]
	if len(steps) > in.Limit {
		steps = steps[:in.Limit]
		page.NextCursor = encodeCursor([]byte(steps[len(steps)-1].ID))
	}
	page.Items = convertAll(steps, stepInfo)
	return respondWith(page, nil)
}

type getStepInput struct {
	SandboxRef

	Step string `path:"step" doc:"The ID of a command, a cell or another step"`
}

func (s *server) getStep(ctx context.Context, in *getStepInput) (*response[paddock.StepInfo], error) {
	step, err := s.History.Step(ctx, in.target(ctx), in.Step)
	return respond(stepInfo, step, err)
}

func (s *server) undoStep(
	ctx context.Context, in *sandboxOptionalInput[paddock.UndoRequest],
) (*response[paddock.UndoResult], error) {
	body := valueOrZero(in.Body)
	req := undo.Request{Step: body.Command, Except: body.Except, Overlapping: body.Overlapping}
	result, err := s.Undo.Undo(ctx, in.target(ctx), req)
	return respond(undoInfo, result, err)
}

func stepInfo(step history.Step) paddock.StepInfo {
	return paddock.StepInfo{
		ID:         step.ID,
		Kind:       string(step.Kind),
		Text:       step.Text,
		Sandbox:    step.Sandbox,
		Within:     step.Within,
		StartedAt:  step.StartedAt,
		EndedAt:    step.EndedAt,
		Before:     step.Before,
		After:      step.After,
		Overlapped: append([]string{}, step.Overlapped...),
		Merged:     step.Merged,
		UndoneBy:   step.UndoneBy,
	}
}

func undoInfo(result *undo.Result) paddock.UndoResult {
	return paddock.UndoResult{
		ID:           result.ID,
		Undone:       stepInfo(result.Undone),
		Changes:      convertAll(result.Changes, undoChangeInfo),
		TotalChanges: result.TotalChanges,
		Kept:         append([]string{}, result.Kept...),
		Effects:      convertAll(result.Effects, effectInfo),
		TotalEffects: result.TotalEffects,
		Volumes:      writableVolumes(result.Sandbox),
	}
}

func undoChangeInfo(change undo.Change) paddock.UndoChange {
	return paddock.UndoChange{
		Path:      change.Path,
		RawPath:   rawPathUnlessUTF8([]byte(change.Path)),
		Type:      change.Type,
		Directory: change.IsDir,
		Contents:  change.Contents,
	}
}
