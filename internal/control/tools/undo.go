package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/undo"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	maxListedSteps   = 30
	maxListedChanges = 50
)

// reachableSandboxes returns a test for the main sandbox and its forks. The steps of any other sandbox, such as the one
// whose snapshot the main sandbox started from, are out of the model's reach.
func (c *call) reachableSandboxes(ctx context.Context) (func(id string) bool, error) {
	forks, err := c.listForks(ctx)
	if err != nil {
		return nil, err
	}
	reachable := append(sandboxIDs(forks), c.main.ID)
	return func(id string) bool { return slices.Contains(reachable, id) }, nil
}

// reachableSteps returns the steps that the model may see, newest first.
func (c *call) reachableSteps(ctx context.Context) ([]history.Step, error) {
	isReachable, err := c.reachableSandboxes(ctx)
	if err != nil {
		return nil, err
	}
	_, steps, err := c.History.Steps(ctx, c.target())
	return slices.DeleteFunc(steps, func(step history.Step) bool { return !isReachable(step.Sandbox) }), err
}

// findStep returns a step that the model may see.
func (c *call) findStep(ctx context.Context, id string) (history.Step, error) {
	steps, err := c.reachableSteps(ctx)
	if err != nil {
		return history.Step{}, err
	}
	if index := history.IndexOfStep(steps, id); index >= 0 {
		return steps[index], nil
	}
	return history.Step{}, modelErrorf("No step %.80q has changed a file. Choose an ID from list_steps.", id)
}

func (c *call) listSteps(ctx context.Context, _ sandboxArg) error {
	steps, err := c.reachableSteps(ctx)
	if err != nil {
		return err
	}
	if len(steps) == 0 {
		c.print("[No step has changed a file yet.]")
	}
	for _, step := range steps[:min(len(steps), maxListedSteps)] {
		line := describeStep(step.Step)
		if step.UndoneBy != "" {
			line += " [undone]"
		}
		c.print(line)
	}
	if len(steps) > maxListedSteps {
		c.printf("[And %s.]", plural(len(steps)-maxListedSteps, "earlier step"))
	}
	return nil
}

func describeStep(step *sandbox.Step) string {
	return fmt.Sprintf("%s %s: %.100s", step.ID, step.Kind, strings.Join(strings.Fields(step.Text), " "))
}

// printOverlap warns that some of a step's changes may be the work of others.
func (c *call) printOverlap(step *sandbox.Step) {
	if len(step.Overlapped) > 0 || step.Merged {
		c.print("[Other commands ran at the same time, and their changes in that time are included.]")
	}
}

type undoArgs struct {
	Step        string   `json:"step,omitempty" doc:"An ID from list_steps. The default is the last step that changed a file and has not been undone."`
	Except      []string `json:"except,omitempty" doc:"Files or directories to leave as they are."`
	Overlapping bool     `json:"overlapping,omitempty" doc:"Also take back the changes of commands that ran at the same time."`
	sandboxArg
}

var changeLetters = map[string]string{paddock.Added: "A", paddock.Changed: "M", paddock.Removed: "D"}

func (c *call) undo(ctx context.Context, args undoArgs) error {
	isReachable, err := c.reachableSandboxes(ctx)
	if err != nil {
		return err
	}
	req := undo.Request{Step: args.Step, Except: args.Except, Overlapping: args.Overlapping, Reachable: isReachable}
	result, err := c.Undo.Undo(ctx, c.target(), req)
	if errdefs.Is(err, errdefs.Conflict, errdefs.CommandNotFound) {
		return modelErrorf("Failed: %s\n[See list_steps. Undo later steps first, or use except or overlapping.]",
			errdefs.From(err).Message)
	}
	if err != nil {
		return err
	}

	c.print("Undid " + describeStep(result.Undone.Step))
	for _, change := range result.Changes[:min(len(result.Changes), maxListedChanges)] {
		name := displayPath([]byte(change.Path))
		if change.IsDir {
			name = strings.TrimSuffix(name, "/") + "/"
		}
		c.printf("%s %.300s", changeLetters[change.Type], name)
	}
	if result.TotalChanges > maxListedChanges {
		c.printf("[And %d more.]", result.TotalChanges-maxListedChanges)
	}
	c.printOverlap(result.Undone.Step)
	for _, path := range result.Kept[:min(len(result.Kept), maxListedChanges)] {
		c.printf("Left %.300s as it is, because a process is still appending to it.", displayPath([]byte(path)))
	}
	for _, mount := range result.Sandbox.Mounts {
		c.printf("The volume at %s is not covered.", mount.Path)
	}
	c.printEffects(result.Effects, result.TotalEffects)
	c.printf("Processes and variables are as they were. To bring the changes back, undo %q.", result.ID)
	return nil
}
