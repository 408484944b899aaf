package jobs

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/workgroup"
)

// Database is what jobs need of the database.
type Database interface {
	InsertJob(ctx context.Context, j *database.Job, log []database.JobEntries, events ...*audit.Event) error
	UpdateJob(ctx context.Context, j *database.Job, log []database.JobEntries, events ...*audit.Event) error
	DeleteJob(ctx context.Context, j *database.Job, events ...*audit.Event) error
	Job(ctx context.Context, team, id string) (*database.Job, error)
	Jobs(ctx context.Context, f database.JobFilter, page database.Page) ([]*database.Job, error)
	JobLog(ctx context.Context, job string, after int64, limit int) ([]*database.JobEntries, error)
}

// Manager holds what jobs of every kind share: their goroutines, and the notifications that wake them.
type Manager struct {
	db       Database
	keys     *keyring.Ring
	replicas *cluster.Group
	// lifetime is the context of all work, which outlives the API calls that start it.
	lifetime context.Context //nolint:containedctx // see above
	workers  *workgroup.Group
	// running has the IDs of the jobs that this replica is running.
	running sync.Map
	// broadcast calls wake on every replica.
	broadcast func(subject string)

	mu       sync.Mutex
	watchers map[*watcher]struct{}
}

type watcher struct {
	subjects []string
	changed  chan struct{}
}

// NewManager returns a manager that runs jobs until lifetime ends.
func NewManager(lifetime context.Context, db Database, keys *keyring.Ring, replicas *cluster.Group) *Manager {
	m := &Manager{
		db:       db,
		keys:     keys,
		replicas: replicas,
		lifetime: lifetime,
		workers:  workgroup.New(lifetime),
		watchers: map[*watcher]struct{}{},
	}
	m.broadcast = replicas.Topic("jobs", m.wake)
	return m
}

// Wait returns when the lifetime has ended and every job has stopped running.
func (m *Manager) Wait() { m.workers.Wait() }

// Observe must be given every committed audit event, so that jobs learn what happens to their sandboxes.
func (m *Manager) Observe(events []*audit.Event) {
	for _, event := range events {
		if strings.HasPrefix(string(event.Type), "sandbox.") {
			m.notify(event.Sandbox)
		}
	}
}

// Watch returns a channel that receives a value after any of the subjects has changed. Several changes may arrive as
// one value. The caller must call stop. A subject is one of:
//
//   - a job's ID, which changes with every write to the job;
//   - a sandbox's ID, which changes with each step of the sandbox's lifecycle, and when one of its jobs ends;
//   - a kind of job, which changes when a job of that kind ends.
func (m *Manager) Watch(subjects ...string) (changed <-chan struct{}, stop func()) {
	w := &watcher{subjects: subjects, changed: make(chan struct{}, 1)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers[w] = struct{}{}

	return w.changed, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watchers, w)
	}
}

// notify wakes a subject's watchers on every replica.
func (m *Manager) notify(subject string) {
	// A job that has no sandbox must not wake every watcher.
	if subject != cluster.AllSubjects {
		m.broadcast(subject)
	}
}

// wake wakes a subject's watchers on this replica.
func (m *Manager) wake(subject string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.watchers {
		if subject != cluster.AllSubjects && !slices.Contains(w.subjects, subject) {
			continue
		}
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}
