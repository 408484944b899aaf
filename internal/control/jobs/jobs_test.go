package jobs_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// The jobs in these tests have a number as their progress, and text in their logs.
type (
	counter = jobs.Job[int]
	write   = jobs.Write[int, string]
)

type fixture struct {
	*jobs.Store[int, string]

	t     *testing.T
	plane *controltest.Plane
	team  string
	// stop stops the manager, and waits for its jobs to return.
	stop func()
}

// withStore runs a test under a fake clock.
func withStore(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		f := &fixture{t: t, plane: plane, team: plane.Caller.Team}
		f.start()
		defer func() { f.stop() }()
		test(t, f)
	})
}

func (f *fixture) start() {
	lifetime, cancel := context.WithCancel(f.t.Context())
	manager := jobs.NewManager(lifetime, f.plane.DB, f.plane.Keyring, &cluster.Group{})
	f.Store = jobs.NewStore[int, string](manager, "counter")
	f.stop = func() {
		cancel()
		manager.Wait()
	}
}

func (f *fixture) insert(id string, entries ...string) {
	job := &counter{Job: database.Job{ID: id}}
	err := f.Insert(f.t.Context(), f.plane.Caller, job, "the request of "+id, func(w *write) {
		for _, entry := range entries {
			w.Append(entry)
		}
	})
	require.NoError(f.t, err)
}

func (f *fixture) update(id string, change func(*write)) *counter {
	job, err := f.Update(f.t.Context(), f.team, id, func(w *write) error {
		change(w)
		return nil
	})
	require.NoError(f.t, err)
	return job
}

func TestAJobKeepsItsRequestAndIsFoundOnlyByItsTeamAndKind(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		f.insert("a")
		f.insert("b")

		request, err := jobs.ReadRequest[string](ctx, f.Manager, "a")
		require.NoError(t, err)
		require.Equal(t, "the request of a", *request)
		err = f.Insert(ctx, f.plane.Caller, &counter{Job: database.Job{ID: "a"}}, "", func(*write) {})
		require.ErrorIs(t, err, database.ErrExists)

		newest, err := f.Newest(ctx, database.JobFilter{Team: f.team})
		require.NoError(t, err)
		require.Equal(t, "b", newest.ID)
		_, err = f.Get(ctx, "another team", "a")
		require.ErrorIs(t, err, database.ErrNotFound)
		_, err = jobs.NewStore[int, string](f.Manager, "another kind").Get(ctx, f.team, "a")
		require.ErrorIs(t, err, database.ErrNotFound)

		require.NoError(t, f.Delete(ctx, newest, newest.Event(audit.BatchDelete, nil)))
		_, err = jobs.ReadRequest[string](ctx, f.Manager, "b")
		require.ErrorIs(t, err, database.ErrNotFound)
	})
}

func TestAnUpdateThatIsOvertakenIsAppliedAgain(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		f.insert("a")
		calls := 0
		job := f.update("a", func(w *write) {
			calls++
			if calls == 1 {
				f.update("a", func(w *write) { w.Progress += 10 })
			}
			w.Progress++
			w.Append("once")
		})
		require.Equal(t, 2, calls)
		require.Equal(t, 11, job.Progress)
		require.EqualValues(t, 1, job.Entries)

		f.update("a", (*write).End)
		job = f.update("a", func(w *write) { w.Progress = 0 })
		require.Equal(t, 11, job.Progress, "a job that has ended is never changed")
	})
}

func TestOneJobsCiphertextIsRefusedInAnother(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		f.insert("a")
		f.insert("b")
		a, err := f.Record(t.Context(), f.team, "a")
		require.NoError(t, err)
		b, err := f.Record(t.Context(), f.team, "b")
		require.NoError(t, err)
		b.Ciphertext = a.Ciphertext
		require.NoError(t, f.plane.DB.UpdateJob(t.Context(), b, nil))

		readable, err := f.List(t.Context(), database.JobFilter{}, database.Page{})
		require.Error(t, err)
		require.Len(t, readable, 1)
	})
}

func TestALogIsFollowedFromAnyEntryToItsEnd(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		f.insert("a", "one", "two", "three")
		var seen []string
		followed := make(chan error)
		go func() {
			_, err := f.FollowLog(t.Context(), f.team, "a", 2, func(number int64, entry string) error {
				seen = append(seen, fmt.Sprint(number, " ", entry))
				return nil
			})
			followed <- err
		}()

		synctest.Wait()
		f.update("a", func(w *write) { w.Append("four") })
		f.update("a", (*write).End)
		require.NoError(t, <-followed)
		require.Equal(t, []string{"3 three", "4 four"}, seen)

		_, err := f.FollowLog(t.Context(), f.team, "a", 5, nil)
		require.True(t, errdefs.Is(err, errdefs.Invalid), err)
	})
}

func TestFailingWorkIsRetriedWithGrowingDelays(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		f.insert("a")
		var delays []time.Duration
		last := time.Now()
		f.Run(f.team, "a", func(context.Context, *counter) error {
			delays = append(delays, time.Since(last))
			last = time.Now()
			switch len(delays) {
			case 12:
				return nil
			case 14:
				f.update("a", (*write).End)
				return nil
			default:
				return errors.New("not yet")
			}
		})
		_, err := f.AwaitEnd(t.Context(), f.team, "a")
		require.NoError(t, err)

		require.Less(t, delays[1], 100*time.Millisecond)
		require.Greater(t, delays[11], 5*time.Second)
		require.LessOrEqual(t, slices.Max(delays), 10*time.Second)
		require.Zero(t, delays[12], "the step after a success starts at once")
		require.Less(t, delays[13], 100*time.Millisecond, "a success resets the delay")
	})
}

func TestAJobRunsOnceAtATimeAndIsResumedAfterARestart(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		f.insert("a")
		var running atomic.Int32
		block := func(ctx context.Context, _ *counter) error {
			running.Add(1)
			defer running.Add(-1)
			<-ctx.Done()
			return ctx.Err()
		}
		f.Run(f.team, "a", block)
		f.Run(f.team, "a", block)
		synctest.Wait()
		require.EqualValues(t, 1, running.Load())

		f.stop()
		require.Zero(t, running.Load())

		f.start()
		require.NoError(t, f.Resume(func(_ context.Context, job *counter) error {
			f.update(job.ID, (*write).End)
			return nil
		}))
		_, err := f.AwaitEnd(t.Context(), f.team, "a")
		require.NoError(t, err)
	})
}

func TestAWatcherHearsOnlyOfItsOwnSandbox(t *testing.T) {
	withStore(t, func(t *testing.T, f *fixture) {
		changed, stop := f.Watch("mine")
		defer stop()

		f.Observe([]*audit.Event{{Type: audit.SandboxDelete, Sandbox: "other"}, {Type: audit.NetRefusal, Sandbox: "mine"}})
		f.insert("a")
		f.update("a", (*write).End) // a job that has no sandbox
		require.Empty(t, changed)

		f.Observe([]*audit.Event{{Type: audit.SandboxDelete, Sandbox: "mine"}})
		require.Len(t, changed, 1)
	})
}

func TestErrorClasses(t *testing.T) {
	t.Parallel()
	full := errdefs.New(errdefs.HostFull, "full")
	require.True(t, jobs.IsBlocked(full) && jobs.IsRetryable(full))
	require.True(t, jobs.IsRetryable(jobs.RetryableWrite("the job", errors.New("disk"))))
	require.NoError(t, jobs.RetryableWrite("the job", nil))

	gone := errdefs.New(errdefs.SandboxNotFound, "gone")
	require.True(t, jobs.IsLost(gone))
	require.False(t, jobs.IsRetryable(gone))
}

func TestSecondsAreStoredAsANumber(t *testing.T) {
	t.Parallel()
	encoded, err := json.Marshal(jobs.Seconds(1500 * time.Millisecond))
	require.NoError(t, err)
	require.Equal(t, "1.5", string(encoded))

	var decoded jobs.Seconds
	require.NoError(t, json.Unmarshal([]byte("0.007"), &decoded))
	require.Equal(t, 7*time.Millisecond, time.Duration(decoded))
}
