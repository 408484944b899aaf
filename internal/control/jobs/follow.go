package jobs

import (
	"context"
	"slices"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// runsAtOnce bounds what a reader has in memory.
const runsAtOnce = 16

// CheckCursor refuses a number that the log has not reached.
func (j *Job[P]) CheckCursor(after int64) error {
	if after < 0 || after > j.Entries {
		return errdefs.New(errdefs.Invalid, "the cursor is %d, and the log of %s has %d entries", after, j.ID, j.Entries).WithHint("give the number of one, or 0 for the start")
	}
	return nil
}

// Read calls fn with each entry that a job has above a number.
func (b Book[P, E]) Read(ctx context.Context, j *Job[P], after int64, fn func(number int64, entry E) error) error {
	if err := j.CheckCursor(after); err != nil {
		return err
	}
	for after < j.Entries {
		runs, err := b.Store.JobLog(ctx, j.ID, after, runsAtOnce)
		if len(runs) == 0 {
			return err // it has been deleted
		}
		for _, run := range runs {
			e, err := open[[]E](ctx, b.Desk, &j.Job, run.Last, run.Ciphertext)
			for i, first := 0, run.Last-int64(len(e.Value))+1; i < len(e.Value) && err == nil; i++ {
				if number := first + int64(i); number > after && number <= j.Entries {
					err = fn(number, e.Value[i])
				}
			}
			after = run.Last
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Follow is Read until the job has ended, and returns it then.
func (b Book[P, E]) Follow(ctx context.Context, team, id string, after int64, fn func(int64, E) error) (*Job[P], error) {
	return b.Await(ctx, team, id, func(j *Job[P]) (bool, error) {
		err := b.Read(ctx, j, after, fn)
		after = j.Entries
		return j.Ended(), err
	})
}

// Await calls done with a job, and again after each change, until that is true or fails.
func (b Book[P, E]) Await(ctx context.Context, team, id string, done func(*Job[P]) (bool, error)) (*Job[P], error) {
	changed, stop := b.Watch(id)
	defer stop()
	for {
		j, err := b.Get(ctx, team, id)
		if err != nil {
			return nil, err
		} else if finished, err := done(j); finished || err != nil {
			return j, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// AwaitEnd returns a job when it has ended.
func (b Book[P, E]) AwaitEnd(ctx context.Context, team, id string) (*Job[P], error) {
	return b.Await(ctx, team, id, func(j *Job[P]) (bool, error) { return j.Ended(), nil })
}

type watch struct {
	subjects []string
	changed  chan struct{}
}

// Watch returns a channel that has a value whenever any of some subjects has been stirred since the last was taken.
// A job's ID is stirred by each write to it, a sandbox's by each step of its life, and both that and the kind by a job's end.
func (d *Desk) Watch(subjects ...string) (changed <-chan struct{}, stop func()) {
	w := &watch{subjects: subjects, changed: make(chan struct{}, 1)}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.watches == nil {
		d.watches = map[*watch]struct{}{}
	}
	d.watches[w] = struct{}{}
	return w.changed, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.watches, w)
	}
}

// Stir wakes those who watch a subject.
func (d *Desk) Stir(subject string) {
	if subject != cluster.AllSubjects {
		d.tell(subject)
	}
}

func (d *Desk) wake(subject string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for w := range d.watches {
		if subject == cluster.AllSubjects || slices.Contains(w.subjects, subject) {
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}
}
