package jobs

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// runsPerQuery limits how much of a log a reader holds in memory. A run is the entries that one write appended.
const runsPerQuery = 16

// CheckCursor fails unless after is 0 or the number of an entry in the job's log.
func (j *Job[P]) CheckCursor(after int64) error {
	if after < 0 || after > j.Entries {
		return errdefs.New(errdefs.Invalid, "the cursor is %d, but the log of %s has %d entries", after, j.ID, j.Entries).
			WithHint("give the number of an entry, or 0 to read from the start")
	}
	return nil
}

// ReadLog calls visit with each log entry whose number is above after. It stops at the last entry that existed when the
// job was read.
func (s *Store[P, E]) ReadLog(
	ctx context.Context, job *Job[P], after int64, visit func(number int64, entry E) error,
) error {
	if err := job.CheckCursor(after); err != nil {
		return err
	}
	for after < job.Entries {
		runs, err := s.db.JobLog(ctx, job.ID, after, runsPerQuery)
		if err != nil {
			return fmt.Errorf("read the job's log: %w", err)
		}
		if len(runs) == 0 {
			return nil // the job has been deleted
		}
		for _, run := range runs {
			if err := s.readRun(ctx, job, run, after, visit); err != nil {
				return err
			}
			after = run.Last
		}
	}
	return nil
}

func (s *Store[P, E]) readRun(
	ctx context.Context, job *Job[P], run *database.JobEntries, after int64, visit func(int64, E) error,
) error {
	entries, err := decrypt[[]E](ctx, s.Manager, job.ID, logPart(run.Last), run.Ciphertext)
	if err != nil {
		return err
	}

	first := run.Last - int64(len(entries.Value)) + 1
	for i, entry := range entries.Value {
		number := first + int64(i)
		if number <= after || number > job.Entries {
			continue
		}
		if err := visit(number, entry); err != nil {
			return err
		}
	}
	return nil
}

// FollowLog is like ReadLog, but also waits for new entries. It returns the job once the job has ended.
func (s *Store[P, E]) FollowLog(
	ctx context.Context, team, id string, after int64, visit func(number int64, entry E) error,
) (*Job[P], error) {
	return s.awaitEnd(ctx, team, id, func(job *Job[P]) error {
		err := s.ReadLog(ctx, job, after, visit)
		after = job.Entries
		return err
	})
}

// AwaitEnd returns a job once it has ended.
func (s *Store[P, E]) AwaitEnd(ctx context.Context, team, id string) (*Job[P], error) {
	return s.awaitEnd(ctx, team, id, func(*Job[P]) error { return nil })
}

// awaitEnd calls onChange with the job as it is now, and again after each change, up to and including the job's end.
func (s *Store[P, E]) awaitEnd(ctx context.Context, team, id string, onChange func(*Job[P]) error) (*Job[P], error) {
	changed, stop := s.Watch(id)
	defer stop()
	for {
		job, err := s.Get(ctx, team, id)
		if err != nil {
			return nil, err
		}
		if err := onChange(job); err != nil {
			return nil, err
		}
		if job.Ended() {
			return job, nil
		}

		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
