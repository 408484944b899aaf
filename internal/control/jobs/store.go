package jobs

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// ErrUnchanged is returned by the function passed to Update, to say that there is nothing to write.
var ErrUnchanged = errors.New("the job is unchanged")

// Store reads, writes and runs the jobs of one kind. Their progress has the type P, and their log entries the type E.
type Store[P, E any] struct {
	*Manager

	kind string
}

// NewStore returns the store for a kind of job. The kind is saved in each job's record.
func NewStore[P, E any](manager *Manager, kind string) *Store[P, E] {
	return &Store[P, E]{Manager: manager, kind: kind}
}

// Insert saves a caller's new job with its request, and with the log entries and audit events that prepare adds.
// It fails with database.ErrExists if the job's ID is taken.
func (s *Store[P, E]) Insert(
	ctx context.Context, caller *apikey.Key, job *Job[P], request any, prepare func(*Write[P, E]),
) error {
	job.Team = caller.Team
	job.Key = caller.ID
	job.Kind = s.kind
	job.Origin = audit.ChildOrigin(ctx)
	w := &Write[P, E]{Job: job}
	prepare(w)

	log, err := s.encryptWrite(ctx, w)
	if err != nil {
		return err
	}
	ciphertext, err := s.encrypt(ctx, &job.Job, requestPart, audit.Origin{}, request)
	if err != nil {
		return err
	}
	log = append(log, database.JobEntries{Last: 0, Ciphertext: ciphertext})
	return s.db.InsertJob(ctx, &job.Job, log, w.events...)
}

// Update applies change to the newest version of a job, and returns the result. If another write commits first, change
// is called again. A job that has ended is returned unchanged.
func (s *Store[P, E]) Update(ctx context.Context, team, id string, change func(*Write[P, E]) error) (*Job[P], error) {
	for {
		job, err := s.Get(ctx, team, id)
		if err != nil || job.Ended() {
			return job, err
		}

		w := &Write[P, E]{Job: job}
		err = change(w)
		if errors.Is(err, ErrUnchanged) {
			return job, nil
		}
		if err != nil {
			return nil, err
		}

		err = s.commit(ctx, w)
		if errors.Is(err, database.ErrStale) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return job, nil
	}
}

func (s *Store[P, E]) commit(ctx context.Context, w *Write[P, E]) error {
	log, err := s.encryptWrite(ctx, w)
	if err != nil {
		return err
	}
	if err := s.db.UpdateJob(ctx, &w.Job.Job, log, w.events...); err != nil {
		return err
	}

	s.notify(w.ID)
	if w.Ended() {
		// Other jobs may be queued behind this job.
		s.notify(w.Sandbox)
		s.notify(w.Kind)
	}
	return nil
}

// encryptWrite puts the new progress and count of entries in the job's record. It returns the new log entries, if there
// are any, as a single run.
func (s *Store[P, E]) encryptWrite(ctx context.Context, w *Write[P, E]) ([]database.JobEntries, error) {
	record := &w.Job.Job
	progress, err := s.encrypt(ctx, record, progressPart, w.Origin, w.Progress)
	if err != nil {
		return nil, err
	}
	record.Ciphertext = progress
	if len(w.entries) == 0 {
		return nil, nil
	}

	record.Entries += int64(len(w.entries))
	entries, err := s.encrypt(ctx, record, logPart(record.Entries), audit.Origin{}, w.entries)
	if err != nil {
		return nil, err
	}
	return []database.JobEntries{{Last: record.Entries, Ciphertext: entries}}, nil
}

// Delete deletes a job with its log. It fails with database.ErrLegalHold if the team is under a legal hold.
func (s *Store[P, E]) Delete(ctx context.Context, job *Job[P], event *audit.Event) error {
	return s.db.DeleteJob(ctx, &job.Job, event)
}

// Get returns a job. It fails with database.ErrNotFound if the team has no job of this kind with that ID.
func (s *Store[P, E]) Get(ctx context.Context, team, id string) (*Job[P], error) {
	record, err := s.Record(ctx, team, id)
	if err != nil {
		return nil, err
	}
	if record.Kind != s.kind {
		return nil, database.ErrNotFound
	}
	return s.decryptJob(ctx, record)
}

// Record returns a job's database record without decrypting its progress.
func (s *Store[P, E]) Record(ctx context.Context, team, id string) (*database.Job, error) {
	return s.db.Job(ctx, team, id)
}

// List returns the jobs that match a filter. If a job cannot be decrypted, List returns the jobs before it along with
// the error.
func (s *Store[P, E]) List(ctx context.Context, filter database.JobFilter, page database.Page) ([]*Job[P], error) {
	records, err := s.Records(ctx, filter, page)
	if err != nil {
		return nil, err
	}

	jobs := make([]*Job[P], 0, len(records))
	for _, record := range records {
		job, err := s.decryptJob(ctx, record)
		if err != nil {
			return jobs, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// Records is like List, but does not decrypt the jobs' progress.
func (s *Store[P, E]) Records(
	ctx context.Context, filter database.JobFilter, page database.Page,
) ([]*database.Job, error) {
	filter.Kind = s.kind
	return s.db.Jobs(ctx, filter, page)
}

// Newest returns the newest job that matches a filter, or nil if there is none.
func (s *Store[P, E]) Newest(ctx context.Context, filter database.JobFilter) (*Job[P], error) {
	filter.NewestFirst = true
	found, err := s.List(ctx, filter, database.Page{Limit: 1})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (s *Store[P, E]) decryptJob(ctx context.Context, record *database.Job) (*Job[P], error) {
	progress, err := decrypt[P](ctx, s.Manager, record.ID, progressPart, record.Ciphertext)
	if err != nil {
		return nil, err
	}
	return &Job[P]{Job: *record, Progress: progress.Value, Origin: progress.Origin}, nil
}

// ReadRequest returns the request that a job was inserted with.
func ReadRequest[R any](ctx context.Context, m *Manager, jobID string) (*R, error) {
	// The request is stored in the log, before the first entry.
	runs, err := m.db.JobLog(ctx, jobID, -1, 1)
	if err != nil {
		return nil, fmt.Errorf("read the job's request: %w", err)
	}
	if len(runs) == 0 {
		return nil, database.ErrNotFound
	}

	request, err := decrypt[R](ctx, m, jobID, requestPart, runs[0].Ciphertext)
	if err != nil {
		return nil, err
	}
	return &request.Value, nil
}
