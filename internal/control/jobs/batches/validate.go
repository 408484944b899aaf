package batches

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/model/tasks"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	maxActiveBatches = 16 // for each team
	maxConcurrency   = 256
	maxTasks         = 10_000
	maxRuns          = 100_000
)

func (s *Service) checkActiveBatches(ctx context.Context, team string) error {
	active, err := s.Jobs.Records(ctx, database.JobFilter{Team: team, Active: true}, database.Page{})
	if err != nil {
		return fmt.Errorf("count the team's batches: %w", err)
	}
	if len(active) >= maxActiveBatches {
		return errdefs.New(errdefs.LimitReached, "the team already has %d batches running", len(active)).
			WithHint("wait for a batch to end, or cancel one")
	}
	return nil
}

func (s *Service) validateLimits(p *Progress) error {
	if p.Tasks == 0 || p.Tasks > maxTasks {
		return errdefs.New(errdefs.Invalid, "the batch has %d tasks", p.Tasks).WithHint("give from 1 to %d", maxTasks)
	}
	if maxRepeat := maxRuns / p.Tasks; p.Repeat < 1 || p.Repeat > maxRepeat {
		return errdefs.New(errdefs.Invalid, "repeat is %d", p.Repeat).
			WithHint("choose from 1 to %d, because a batch can have at most %d runs", maxRepeat, maxRuns)
	}
	if p.Concurrency < 1 || p.Concurrency > maxConcurrency {
		return errdefs.New(errdefs.Invalid, "the concurrency is %d", p.Concurrency).
			WithHint("choose from 1 to %d", maxConcurrency)
	}
	if p.Budget < 0 || math.IsNaN(p.Budget) || math.IsInf(p.Budget, 0) || p.MaxTokens < 0 {
		return errdefs.New(errdefs.Invalid, "the budget is negative").WithHint("omit it to run without a budget")
	}
	if p.Budget > 0 && s.Prices.IsFree() {
		return errdefs.From(metering.NoPricesError("the budget")).
			WithHint("limit the batch with --max-tokens, or ask the operator to set prices with `paddock serve --price`")
	}
	return nil
}

// validateSettings checks the batch's name, and refuses sandbox settings that make no sense in a batch.
func validateSettings(in *paddock.BatchRequest) error {
	box := in.Sandbox
	if box.Name != "" || box.TTL != 0 || box.Idle != nil || box.OnExpire != "" {
		return errdefs.New(errdefs.Invalid, "a batch's sandboxes have no name, and last as long as their tasks").
			WithHint("omit name, ttl, idle and on_expire from the sandbox settings")
	}
	if slices.ContainsFunc(box.Volumes, func(mount paddock.Mount) bool { return !mount.ReadOnly }) {
		return errdefs.New(errdefs.Invalid, "a batch's sandboxes cannot share a writable volume").
			WithHint("mount the volume read-only, and list the files that you want to keep as the tasks' outputs")
	}
	if in.Name == "" {
		return nil
	}
	return sandbox.ValidateName("batch", in.Name)
}

// validateTasks returns an error that gives the index of the first invalid task.
func (s *Service) validateTasks(ctx context.Context, caller *apikey.Key, in *paddock.BatchRequest, req *request) error {
	v := &taskValidator{
		Service:        s,
		caller:         caller,
		request:        req,
		settings:       in.Sandbox,
		seenIDs:        map[string]bool{},
		validSandboxes: map[sandboxVariant]bool{},
		validSources:   map[string]bool{},
	}
	for i := range req.Tasks {
		if err := tasks.Validate(in.Tasks[i]); err != nil {
			return netpolicy.ErrorAtIndex("tasks", i, err)
		}
		if err := v.validate(ctx, &req.Tasks[i]); err != nil {
			return netpolicy.ErrorAtIndex("tasks", i, err)
		}
	}
	return nil
}

// taskValidator remembers what it has checked, so that thousands of similar tasks need only a few lookups.
type taskValidator struct {
	*Service

	caller   *apikey.Key
	request  *request
	settings paddock.CreateRequest

	seenIDs        map[string]bool
	validSandboxes map[sandboxVariant]bool
	validSources   map[string]bool
}

// sandboxVariant holds the settings that can differ between tasks' sandboxes, and that take a lookup to validate.
type sandboxVariant struct {
	template, git, ref string
	hasAgent           bool
}

func (v *taskValidator) validate(ctx context.Context, t *task) error {
	box := t.sandboxRequest(v.settings, "")
	if err := sandbox.ValidateEnv(box.Env); err != nil {
		return err
	}
	if v.seenIDs[t.ID] {
		return errdefs.New(errdefs.Invalid, "an earlier task has the ID %q", t.ID).WithHint("give each task a unique ID")
	}
	v.seenIDs[t.ID] = true
	if timeout := v.request.timeoutOf(t); timeout < 0 || timeout > agents.MaxTimeout {
		return errdefs.New(errdefs.Invalid, "the timeout is %v", timeout).WithHint("give at most 30 days")
	}
	if t.Prompt != "" {
		if err := agents.ValidatePrompt(t.Prompt); err != nil {
			return err
		}
	}

	if err := v.validateSandbox(ctx, box); err != nil {
		return err
	}
	for _, file := range slices.Concat(t.Files, t.CheckFiles) {
		if err := v.validateSource(ctx, file.From); err != nil {
			return err
		}
	}
	return nil
}

func (v *taskValidator) validateSandbox(ctx context.Context, box lifecycle.Request) error {
	variant := sandboxVariant{template: box.Template, git: box.Git, ref: box.Ref, hasAgent: box.Agent != nil}
	if v.validSandboxes[variant] {
		return nil
	}
	if err := v.Lifecycle.Validate(ctx, v.caller, box); err != nil {
		return err
	}
	v.validSandboxes[variant] = true
	return nil
}

// validateSource checks that the batch's volume has a path, unless the path is empty.
func (v *taskValidator) validateSource(ctx context.Context, path string) error {
	if path == "" || v.validSources[path] {
		return nil
	}
	if v.request.Volume == "" {
		return errdefs.New(errdefs.Invalid, "%.200q should come from the batch's volume, but the batch has none", path).
			WithHint("name a volume, or give the file's text")
	}
	source := history.Target{Caller: v.caller, Ref: v.request.Volume, Path: path, InVolume: true}
	if _, err := v.History.Stat(ctx, source); err != nil {
		return err
	}
	v.validSources[path] = true
	return nil
}
