// Package auditlog keeps each team's audit log: it records events, takes those
// of runners, signs checkpoints, and answers queries.
package auditlog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/control/auditlog/backlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Database is what the service needs of the database.
type Database interface {
	AppendEvents(ctx context.Context, events ...*audit.Event) error
	Events(ctx context.Context, team string, filter database.EventFilter, limit int) ([]*database.StoredEvent, error)
	EventSpan(ctx context.Context, team string, filter database.EventFilter) (first, last time.Time, err error)
	CountEvents(ctx context.Context, team string, filter database.EventFilter, step time.Duration) ([]*database.EventCount, error)
	EventByDedupKey(ctx context.Context, once string) (*database.StoredEvent, error)
	AuditTree(ctx context.Context, team string) (int64, tlog.HashReader, error)
	AuditCheckpoint(ctx context.Context, team string) (string, error)
	SaveAuditCheckpoint(ctx context.Context, team, signed string) error
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
	Key(ctx context.Context, id string) (*apikey.Key, error)
	KeyByHash(ctx context.Context, hash string) (*apikey.Key, error)
	Session(ctx context.Context, hash string) (*database.Session, error)
	SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error)
	SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error)
}

// Service holds the use cases of the audit log.
type Service struct {
	// PublicKey verifies the checkpoints.
	PublicKey string

	store     Database
	ring      *keyring.Ring
	signer    note.Signer
	replicas  *cluster.Group
	tellGrown func(team string)
	catchUp   cluster.Call[scope, struct{}]
	// verifying keeps the checks of whole logs to one at a time.
	verifying chan struct{}

	// backlog has the events that wait for the database. Both channels wake Deliver, which closes the channel that
	// it gets from deliveryWanted after one try.
	backlog        *backlog.Backlog
	backlogGrown   chan struct{}
	deliveryWanted chan chan<- struct{}
	handOver       cluster.Call[[]backlog.Entry, struct{}]
	// stalled is set from a failed write until the next delivery. Meanwhile calls do not wait for the database.
	stalled atomic.Bool
	closing atomic.Bool
	// oncePrefix and noted make a unique Once for an event that has none.
	oncePrefix string
	noted      atomic.Uint64

	mu sync.Mutex
	// grown has, for each team that is being followed, a channel that closes at its next event.
	grown map[string]chan struct{}
	// unsigned has the teams whose logs are longer than their checkpoints.
	unsigned map[string]bool
	// collectors has that of each running sandbox, by its ID.
	collectors map[string]*collector
}

// Open returns the service, and makes the server's signing key if it has none.
func Open(ctx context.Context, db Database, ring *keyring.Ring, group *cluster.Group) (*Service, error) {
	pair, err := ring.ServerSecret(ctx, "audit key", func() ([]byte, error) {
		private, public, err := note.GenerateKey(rand.Reader, "paddock-"+audit.NewID(4))
		return []byte(private + " " + public), err
	})
	if err != nil {
		return nil, err
	}
	s := &Service{store: db, ring: ring, verifying: make(chan struct{}, 1), grown: map[string]chan struct{}{}, unsigned: map[string]bool{}, collectors: map[string]*collector{}}
	s.replicas, s.tellGrown, s.catchUp = group, group.Topic("events", s.noteGrown), cluster.HandleAction(group, "catch-up", s.catchUpHere)
	s.backlog = &backlog.Backlog{}
	s.backlogGrown = make(chan struct{}, 1)
	s.deliveryWanted = make(chan chan<- struct{})
	s.oncePrefix = audit.NewID(8)
	private, public, _ := strings.Cut(string(pair), " ")
	s.PublicKey = public
	s.signer, err = note.NewSigner(private)
	return s, err
}

// EventsAdded must be told of every event that reaches the store.
func (s *Service) EventsAdded(events []*audit.Event) {
	for i, e := range events {
		if i == 0 || e.Team != events[i-1].Team {
			s.tellGrown(e.Team)
		}
	}
}

func (s *Service) noteGrown(team string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	teams := []string{team}
	if team == cluster.AllSubjects {
		teams = slices.Collect(maps.Keys(s.grown))
	} else {
		s.unsigned[team] = true
	}
	for _, team := range teams {
		if grown := s.grown[team]; grown != nil {
			close(grown)
			delete(s.grown, team)
		}
	}
}

// StoresContent reports whether content is worth gathering for a team's events. It is true if the team's setting
// cannot be read, because the setting is read again before anything is stored.
func (s *Service) StoresContent(ctx context.Context, team string) bool {
	keeps, err := s.keepsContent(ctx, team)
	return keeps || err != nil
}

func (s *Service) keepsContent(ctx context.Context, team string) (bool, error) {
	t, err := s.store.Team(ctx, team)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return t.AuditContent, nil
}

// Record adds events, with their content only if their team keeps it. If it
// fails, what they announce must not be done.
func (s *Service) Record(ctx context.Context, events ...*audit.Event) error {
	err := s.write(ctx, events)
	if errdefs.Is(err, errdefs.Unavailable) { // it says what is away
		return err
	} else if err != nil {
		slog.Error("cannot write to the audit log", "error", err)
		return errdefs.New(errdefs.Unavailable, "the audit log cannot be written").WithHint("the operator should check the server's log and its disk")
	}
	return nil
}

func (s *Service) write(ctx context.Context, events []*audit.Event) error {
	for _, e := range events {
		if err := s.seal(ctx, e); err != nil {
			return err
		}
	}
	return s.store.AppendEvents(ctx, events...)
}

// seal encrypts an event's content, or drops the content if the team does not keep any.
func (s *Service) seal(ctx context.Context, e *audit.Event) error {
	if len(e.Content) == 0 {
		e.Attachment = audit.Attachment{}
		return nil
	}
	keeps, err := s.keepsContent(ctx, e.Team)
	if err != nil {
		return err
	}
	if !keeps {
		e.Attachment = audit.Attachment{}
		return nil
	}
	attachment, err := e.DetachContent()
	if err != nil {
		return err
	}
	plain, err := json.Marshal(attachment)
	if err != nil {
		return err
	}
	e.EncryptedAttachment, err = s.ring.Encrypt(ctx, e.Team, keyring.AuditContent, plain, e.Team)
	if errdefs.Is(err, errdefs.KeyUnavailable) {
		return nil // on record as content that has been erased
	}
	return err
}

// line returns an event as JSON, with its content if that can still be read.
func (s *Service) line(ctx context.Context, team string, e *database.StoredEvent) ([]byte, error) {
	if e.Content == nil {
		return e.Leaf, nil
	}
	attachment, err := s.ring.Decrypt(ctx, e.Content, team)
	if err != nil && !errors.Is(err, database.ErrNotFound) && !errdefs.Is(err, errdefs.KeyUnavailable) {
		return nil, fmt.Errorf("the content of event %d cannot be opened: %w", e.Sequence, err)
	}
	return audit.ExportLine(e.Leaf, attachment), nil
}
