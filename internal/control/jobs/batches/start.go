package batches

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/model/tasks"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Defaults and limits of a batch.
const (
	defaultConcurrency, maxConcurrency = 4, 256
	defaultTimeout                     = time.Hour
	maxTasks, maxRuns, maxUnended      = 10_000, 100_000, 16
)

// Start begins a batch, once all that can be wrong with its tasks is known to be right.
func (s *Service) Start(ctx context.Context, caller *apikey.Key, req *paddock.BatchRequest) (*Batch, error) {
	if err := cmp.Or(caller.Require(apikey.Manage), caller.Require(apikey.Exec), caller.Require(apikey.Read)); err != nil {
		return nil, err
	}
	batch := &Batch{Job: database.Job{ID: idempotency.ID(ctx, ids.Batch), Name: req.Name}, Progress: Progress{
		Tasks: len(req.Tasks), Repeat: cmp.Or(req.Repeat, 1), Concurrency: cmp.Or(req.Concurrency, defaultConcurrency),
		Budget: req.Budget, MaxTokens: req.MaxTokens, Runs: map[int]*Run{}, Counts: map[string]int{},
	}}
	if begun, err := s.Book.Get(ctx, caller.Team, batch.ID); !errors.Is(err, database.ErrNotFound) {
		return begun, err
	}
	if err := s.check(ctx, caller, req, &batch.Progress); err != nil {
		return nil, err
	} else if err := s.checkTasks(ctx, caller, req); err != nil {
		return nil, err
	} else if err := s.provideVolume(ctx, caller, req, batch); err != nil {
		return nil, err
	}
	err := s.Book.Insert(ctx, caller, batch, req, func(st *step) {
		p := &st.Progress
		st.Record(st.Event(audit.BatchStart, audit.Details{"name": st.Name, "tasks": p.Tasks, "repeat": p.Repeat, "budget": p.Budget, "max_tokens": p.MaxTokens}))
	})
	if err != nil {
		return nil, err
	}
	s.Book.Run(batch.Team, batch.ID, s.work)
	return batch, nil
}

func (s *Service) check(ctx context.Context, caller *apikey.Key, req *paddock.BatchRequest, p *Progress) error {
	running, err := s.Book.Store.Jobs(ctx, database.JobFilter{Kind: Kind, Team: caller.Team, Active: true}, database.Page{})
	switch box := req.Sandbox; {
	case err != nil:
		return err
	case len(running) >= maxUnended:
		return errdefs.New(errdefs.LimitReached, "the team already has %d batches running", len(running)).WithHint("wait for one to end, or cancel one")
	case p.Tasks == 0 || p.Tasks > maxTasks:
		return errdefs.New(errdefs.Invalid, "the batch has %d tasks", p.Tasks).WithHint("give from 1 to %d", maxTasks)
	case p.Repeat < 1 || p.Repeat > maxRuns/p.Tasks:
		return errdefs.New(errdefs.Invalid, "repeat is %d", p.Repeat).WithHint("choose from 1 to %d, for at most %d runs in all", maxRuns/p.Tasks, maxRuns)
	case p.Concurrency < 1 || p.Concurrency > maxConcurrency:
		return errdefs.New(errdefs.Invalid, "the concurrency is %d", p.Concurrency).WithHint("choose from 1 to %d", maxConcurrency)
	case !(p.Budget >= 0) || math.IsInf(p.Budget, 0) || p.MaxTokens < 0:
		return errdefs.New(errdefs.Invalid, "the budget is negative").WithHint("leave it out for none")
	case p.Budget > 0 && s.Prices.IsFree():
		return errdefs.From(metering.NoPricesError("the budget")).WithHint("bound it with --max-tokens, or have the operator set some with `paddock serve --price`")
	case box.Name != "" || box.TTL != 0 || box.Idle != nil || box.OnExpire != "":
		return errdefs.New(errdefs.Invalid, "a batch's sandboxes have no name, and last as long as their tasks").WithHint("leave out their name, ttl, idle and on_expire")
	case slices.ContainsFunc(box.Volumes, func(m paddock.Mount) bool { return !m.ReadOnly }):
		return errdefs.New(errdefs.Invalid, "many sandboxes cannot write one volume").WithHint("mount it read-only, and name what is to be kept among the outputs")
	case req.Name != "":
		return sandbox.ValidateName("batch", req.Name)
	}
	return nil
}

// checkTasks names the first that is wrong by its place.
func (s *Service) checkTasks(ctx context.Context, caller *apikey.Key, req *paddock.BatchRequest) error {
	ids := map[string]bool{}
	vetted := map[any]bool{}
	first := func(key any) (isFirst bool) {
		isFirst = !vetted[key]
		vetted[key] = true
		return isFirst
	}
	for i, task := range req.Tasks {
		box := sandboxFor(req, task, "")
		err := cmp.Or(tasks.Validate(task), sandbox.ValidateEnv(box.Env))
		switch timeout := timeoutOf(req, task); {
		case err != nil:
		case ids[task.ID]:
			err = errdefs.New(errdefs.Invalid, "an earlier task has the ID %q", task.ID).WithHint("give each its own")
		case timeout < 0 || timeout > agents.MaxTimeout:
			err = errdefs.New(errdefs.Invalid, "the timeout is %v", timeout).WithHint("give at most 30 days")
		case task.Prompt != "":
			err = agents.CheckPrompt(task.Prompt)
		}
		ids[task.ID] = true
		if err == nil && first([...]any{box.Template, box.Git, box.Ref, box.Agent == nil}) {
			err = s.Lifecycle.Validate(ctx, caller, box)
		}
		for _, file := range slices.Concat(task.Files, task.CheckFiles) {
			if err == nil && file.From != "" && req.Volume == "" {
				err = errdefs.New(errdefs.Invalid, "%.200q is to come from the batch's volume, and it has none", file.From).WithHint("name one, or give the file's text")
			} else if err == nil && file.From != "" && first(file.From) {
				_, err = s.History.Stat(ctx, history.Target{Caller: caller, Ref: req.Volume, Path: file.From, InVolume: true})
			}
		}
		if err != nil {
			return netpolicy.ErrorAtIndex("tasks", i, err)
		}
	}
	return nil
}

func timeoutOf(req *paddock.BatchRequest, task paddock.Task) time.Duration {
	return cmp.Or(time.Duration(task.Timeout), time.Duration(req.Timeout), defaultTimeout)
}

// sandboxFor lays a task over the batch's settings. Only one with a prompt gets the agent, and so its key.
func sandboxFor(req *paddock.BatchRequest, task paddock.Task, batch string) lifecycle.Request {
	box := lifecycle.RequestOf(req.Sandbox)
	box.Template = cmp.Or(task.Template, box.Template)
	box.Ephemeral = true
	box.Idle = new(time.Duration)
	box.Ref = cmp.Or(task.Ref, box.Ref)
	if task.Git != "" {
		box.Git = task.Git
		box.Ref = task.Ref
	}
	box.Env = merged(box.Env, task.Env)
	box.Labels = merged(box.Labels, map[string]string{"paddock.batch": batch, "paddock.task": task.ID})
	box.Agent = cmp.Or(box.Agent, &sandbox.Agent{})
	if task.Prompt == "" {
		box.Agent = nil
	}
	return box
}

func merged(under, over map[string]string) map[string]string {
	all := maps.Collect(maps.All(under))
	maps.Copy(all, over)
	return all
}

func (s *Service) provideVolume(ctx context.Context, caller *apikey.Key, req *paddock.BatchRequest, batch *Batch) (err error) {
	var v *volumes.Status
	switch {
	case req.Volume != "":
		v, err = s.Volumes.Get(ctx, caller, req.Volume)
	case slices.ContainsFunc(req.Tasks, func(task paddock.Task) bool { return len(task.Outputs) > 0 || task.Prompt != "" }):
		v, err = s.Volumes.Create(idempotency.WithSeed(ctx, batch.ID), caller, volumes.Request{Name: "batch-" + batch.ID})
	}
	if v != nil && err == nil {
		batch.Progress.Volume = v.ID
		batch.Progress.OwnsVolume = req.OwnsVolume || req.Volume == ""
	}
	return err
}
