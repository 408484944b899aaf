package jobs

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Work advances a job from the state that it is in. It is called repeatedly until the job has ended: at once after a
// success, and after a growing delay after an error. The server may stop at any point, so every step must be safe to
// repeat.
type Work[P any] func(ctx context.Context, job *Job[P]) error

// Run runs a job in the background until it has ended. It does nothing if any replica is already running the job.
func (s *Store[P, E]) Run(team, id string, work Work[P]) {
	if _, running := s.running.LoadOrStore(id, nil); running {
		return
	}
	if !s.workers.Begin() {
		return // the next server resumes the job
	}

	go func() {
		defer s.workers.End()
		defer s.running.Delete(id)

		// An error needs no handling here, because Resume's reconciliation comes back to the job.
		unlock, _ := s.replicas.TryLock(s.lifetime, "job "+id)
		if unlock == nil {
			return
		}
		defer unlock()
		s.runToEnd(s.lifetime, team, id, work)
	}()
}

func (s *Store[P, E]) runToEnd(ctx context.Context, team, id string, work Work[P]) {
	// With the jitter, the longest delay is 10 seconds.
	delays := &backoff.ExponentialBackOff{
		InitialInterval:     50 * time.Millisecond,
		MaxInterval:         8 * time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.25,
	}
	for ctx.Err() == nil {
		ended, err := s.runOnce(ctx, team, id, work)
		if ended {
			return
		}
		if err == nil {
			delays.Reset()
			continue
		}

		// A replica that has lost its database reports that once, and not for each of its jobs.
		if ctx.Err() == nil && s.replicas.HeartbeatFresh() {
			slog.Warn("a step of a job failed, and will be retried", "job", id, "error", err)
		}
		Sleep(ctx, delays.NextBackOff(), nil)
	}
}

// runOnce calls work with the newest version of a job, unless the job has ended or been deleted.
func (s *Store[P, E]) runOnce(ctx context.Context, team, id string, work Work[P]) (ended bool, err error) {
	job, err := s.Get(ctx, team, id)
	if errors.Is(err, database.ErrNotFound) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	if job.Ended() {
		return true, nil
	}
	return false, work(audit.WithOrigin(ctx, job.Origin), job)
}

// Resume runs the jobs that an earlier server left unfinished. In a cluster, it also takes over the jobs of any replica
// that goes away later.
func (s *Store[P, E]) Resume(work Work[P]) error {
	return s.replicas.Reconcile(s.lifetime, "unended jobs", func(ctx context.Context) error {
		records, err := s.Records(ctx, database.JobFilter{Active: true}, database.Page{})
		for _, record := range records {
			s.Run(record.Team, record.ID, work)
		}
		return err
	})
}

// Sleep waits for a duration, or until wake receives a value. wake may be nil. Sleep returns false if ctx has ended.
func Sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(duration):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
