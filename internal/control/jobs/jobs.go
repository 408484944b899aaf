// Package jobs keeps work that the server carries on by itself: turns, batches and GPU leases. A job's progress and
// the next entries of its numbered log are one sealed write, so after any crash it goes on from where its log ends.
package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// formatVersion is that of the JSON which is sealed. Its fields may be added to, but never renamed.
const formatVersion = 1

// Store is what a book needs of the database.
type Store interface {
	InsertJob(ctx context.Context, j *database.Job, log []database.JobEntries, events ...*audit.Event) error
	UpdateJob(ctx context.Context, j *database.Job, log []database.JobEntries, events ...*audit.Event) error
	Job(ctx context.Context, team, id string) (*database.Job, error)
	Jobs(ctx context.Context, f database.JobFilter, page database.Page) ([]*database.Job, error)
	JobLog(ctx context.Context, job string, after int64, limit int) ([]*database.JobEntries, error)
	DeleteJob(ctx context.Context, j *database.Job, events ...*audit.Event) error
}

// Desk has what the jobs of every kind share.
type Desk struct {
	Store    Store
	Ring     *keyring.Ring
	Replicas *cluster.Group
	// Lifetime ends the work, which outlives the calls that began it.
	Lifetime context.Context //nolint:containedctx // see above

	working sync.WaitGroup
	// running has the IDs of the jobs that this server is carrying on.
	running sync.Map
	mu      sync.Mutex
	watches map[*watch]struct{}
	tell    func(subject string)
}

// NewDesk returns one whose work ends with lifetime.
func NewDesk(lifetime context.Context, db Store, ring *keyring.Ring, group *cluster.Group) *Desk {
	d := &Desk{Store: db, Ring: ring, Replicas: group, Lifetime: lifetime}
	d.tell = group.Topic("jobs", d.wake)
	return d
}

// Book holds the jobs of one kind, whose progress is a P and whose log has entries of E.
type Book[P, E any] struct {
	*Desk

	Kind string
}

// Job is a record with its progress.
type Job[P any] struct {
	database.Job

	Progress P
	// Origin is the call that began it, with a span of the job's own.
	Origin audit.Origin
}

// Caller returns a key for the job's own work, whose right to it was checked when it began.
func (j *Job[P]) Caller() *apikey.Key {
	return &apikey.Key{ID: j.Key, Team: j.Team, Scopes: apikey.DefaultScopes}
}

// Event returns an audit event about the job.
func (j *Job[P]) Event(kind audit.Type, details audit.Details) *audit.Event {
	return &audit.Event{Time: database.Now(), Team: j.Team, Type: kind, Origin: j.Origin, Sandbox: j.Sandbox, Target: j.ID, Details: details}
}

// Step is one write to a job.
type Step[P, E any] struct {
	*Job[P]

	entries []E
	events  []*audit.Event
}

// Next is the number that the next entry will have.
func (s *Step[P, E]) Next() int64 { return s.Entries + int64(len(s.entries)) + 1 }

// Append adds to the log.
func (s *Step[P, E]) Append(entry E) { s.entries = append(s.entries, entry) }

// Record adds audit events.
func (s *Step[P, E]) Record(events ...*audit.Event) { s.events = append(s.events, events...) }

// Events returns those that have been recorded.
func (s *Step[P, E]) Events() []*audit.Event { return s.events }

// End marks the job as ended, and frees its claim.
func (s *Step[P, E]) End() {
	s.EndedAt = database.Now()
	s.Claim = ""
}

// ErrUnchanged tells Update that there is nothing to write.
var ErrUnchanged = errors.New("unchanged")

type envelope[T any] struct {
	Version int          `json:"version"`
	Origin  audit.Origin `json:"origin,omitzero"`
	Value   T            `json:"value"`
}

func (d *Desk) seal(ctx context.Context, j *database.Job, part any, origin audit.Origin, value any) ([]byte, error) {
	plain, err := json.Marshal(envelope[any]{formatVersion, origin, value})
	if err != nil {
		return nil, err
	}
	return d.Ring.Encrypt(ctx, j.Team, keyring.Jobs, plain, fmt.Sprint(j.ID, " ", part))
}

func open[T any](ctx context.Context, d *Desk, j *database.Job, part any, sealed []byte) (e envelope[T], err error) {
	plain, err := d.Ring.Decrypt(ctx, sealed, fmt.Sprint(j.ID, " ", part))
	if err == nil {
		err = json.Unmarshal(plain, &e)
	}
	if err == nil && e.Version > formatVersion {
		err = fmt.Errorf("%s is of format %d, and this release reads %d", j.ID, e.Version, formatVersion)
	}
	return e, err
}

// sealStep leaves the step's job as it is to be stored, and returns the run of its log, if there is one.
func (b Book[P, E]) sealStep(ctx context.Context, s *Step[P, E]) (log []database.JobEntries, err error) {
	if s.Ciphertext, err = b.seal(ctx, &s.Job.Job, "progress", s.Origin, s.Progress); err != nil || len(s.entries) == 0 {
		return nil, err
	}
	s.Entries += int64(len(s.entries))
	sealed, err := b.seal(ctx, &s.Job.Job, s.Entries, audit.Origin{}, s.entries)
	return []database.JobEntries{{Last: s.Entries, Ciphertext: sealed}}, err
}

// Insert records a new job of a caller's, with its request and whatever begin adds. It fails with store.ErrExists if the ID is taken.
func (b Book[P, E]) Insert(ctx context.Context, caller *apikey.Key, j *Job[P], request any, begin func(*Step[P, E])) error {
	j.Team = caller.Team
	j.Key = caller.ID
	j.Kind = b.Kind
	j.Origin = audit.ChildOrigin(ctx)
	s := &Step[P, E]{Job: j}
	begin(s)
	log, logErr := b.sealStep(ctx, s)
	sealed, err := b.seal(ctx, &j.Job, 0, audit.Origin{}, request)
	if err := errors.Join(logErr, err); err != nil {
		return err
	}
	return b.Store.InsertJob(ctx, &j.Job, append(log, database.JobEntries{Ciphertext: sealed}), s.events...)
}

// Update applies change to the newest version of a job, as often as another write gets in first. One that has ended is left as it is.
func (b Book[P, E]) Update(ctx context.Context, team, id string, change func(*Step[P, E]) error) (*Job[P], error) {
	for {
		j, err := b.Get(ctx, team, id)
		if err != nil || j.Ended() {
			return j, err
		}
		s := &Step[P, E]{Job: j}
		if err := change(s); errors.Is(err, ErrUnchanged) {
			return j, nil
		} else if err != nil {
			return nil, err
		}
		log, err := b.sealStep(ctx, s)
		if err == nil {
			err = b.Store.UpdateJob(ctx, &j.Job, log, s.events...)
		}
		if err == nil {
			b.Stir(id)
			if j.Ended() { // others may be queued behind it
				b.Stir(j.Sandbox)
				b.Stir(j.Kind)
			}
			return j, nil
		} else if !errors.Is(err, database.ErrStale) {
			return nil, err
		}
	}
}

func (b Book[P, E]) open(ctx context.Context, record *database.Job) (*Job[P], error) {
	e, err := open[P](ctx, b.Desk, record, "progress", record.Ciphertext)
	return &Job[P]{Job: *record, Progress: e.Value, Origin: e.Origin}, err
}

// Get fails with store.ErrNotFound if the team has no such job.
func (b Book[P, E]) Get(ctx context.Context, team, id string) (*Job[P], error) {
	record, err := b.Store.Job(ctx, team, id)
	if err != nil {
		return nil, err
	} else if record.Kind != b.Kind {
		return nil, database.ErrNotFound
	}
	return b.open(ctx, record)
}

// List returns some jobs.
func (b Book[P, E]) List(ctx context.Context, f database.JobFilter, page database.Page) ([]*Job[P], error) {
	f.Kind = b.Kind
	records, err := b.Store.Jobs(ctx, f, page)
	all := make([]*Job[P], len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		all[i], err = b.open(ctx, records[i])
	}
	return all, err
}

// Newest returns the last job that a filter selects, or nil.
func (b Book[P, E]) Newest(ctx context.Context, f database.JobFilter) (*Job[P], error) {
	f.NewestFirst = true
	found, err := b.List(ctx, f, database.Page{Limit: 1})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// Request returns what a job was inserted with.
func Request[R any](ctx context.Context, d *Desk, j *database.Job) (request R, err error) {
	runs, err := d.Store.JobLog(ctx, j.ID, -1, 1)
	if len(runs) == 0 {
		return request, errors.Join(err, database.ErrNotFound)
	}
	e, err := open[R](ctx, d, j, 0, runs[0].Ciphertext)
	return e.Value, err
}
