package batches

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const defaultConcurrency = 4

// Start validates a batch and every one of its tasks, and then starts the batch in the background.
//
// It takes the request in its API form, because the CLI validates task files with the same code.
func (s *Service) Start(ctx context.Context, caller *apikey.Key, in *paddock.BatchRequest) (*Batch, error) {
	for _, scope := range []apikey.Scope{apikey.Manage, apikey.Exec, apikey.Read} {
		if err := caller.Require(scope); err != nil {
			return nil, err
		}
	}
	id := idempotency.ID(ctx, ids.Batch)
	existing, err := s.Jobs.Get(ctx, caller.Team, id)
	if !errors.Is(err, database.ErrNotFound) {
		return existing, err
	}

	req, err := requestOf(in)
	if err != nil {
		return nil, err
	}
	batch := newBatch(id, req)
	if err := s.checkActiveBatches(ctx, caller.Team); err != nil {
		return nil, err
	}
	if err := s.validateLimits(&batch.Progress); err != nil {
		return nil, err
	}
	if err := validateSettings(in); err != nil {
		return nil, err
	}
	if err := s.validateTasks(ctx, caller, in, req); err != nil {
		return nil, err
	}

	if err := s.assignVolume(ctx, caller, req, batch); err != nil {
		return nil, err
	}
	if err := s.Jobs.Insert(ctx, caller, batch, req, auditStart); err != nil {
		return nil, err
	}
	s.Jobs.Run(batch.Team, batch.ID, s.work)
	return batch, nil
}

func newBatch(id string, req *request) *Batch {
	return &Batch{
		Job: database.Job{ID: id, Name: req.Name},
		Progress: Progress{
			Tasks:       len(req.Tasks),
			Repeat:      cmp.Or(req.Repeat, 1),
			Concurrency: cmp.Or(req.Concurrency, defaultConcurrency),
			Budget:      req.Budget,
			MaxTokens:   req.MaxTokens,
			Runs:        map[int]*Run{},
			Counts:      map[string]int{},
		},
	}
}

func auditStart(w *write) {
	w.Audit(w.Event(audit.BatchStart, audit.Details{
		"name":       w.Name,
		"tasks":      w.Progress.Tasks,
		"repeat":     w.Progress.Repeat,
		"budget":     w.Progress.Budget,
		"max_tokens": w.Progress.MaxTokens,
	}))
}

// assignVolume gives the batch the volume that its request names. If the request names none, but some task has outputs
// or a transcript to store, the batch gets a new volume.
func (s *Service) assignVolume(ctx context.Context, caller *apikey.Key, req *request, batch *Batch) error {
	if req.Volume != "" {
		named, err := s.Volumes.Get(ctx, caller, req.Volume)
		if err != nil {
			return err
		}
		batch.Progress.Volume = named.ID
		batch.Progress.OwnsVolume = req.OwnsVolume
		return nil
	}

	needsVolume := slices.ContainsFunc(req.Tasks, func(t task) bool { return len(t.Outputs) > 0 || t.Prompt != "" })
	if !needsVolume {
		return nil
	}
	ctx = idempotency.WithSeed(ctx, batch.ID)
	created, err := s.Volumes.Create(ctx, caller, volumes.Request{Name: "batch-" + batch.ID})
	if err != nil {
		return err
	}
	batch.Progress.Volume = created.ID
	batch.Progress.OwnsVolume = true
	return nil
}
