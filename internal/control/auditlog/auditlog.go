// Package auditlog keeps each team's audit log. It records the server's events, collects the runners' events, signs
// checkpoints, and answers queries. It runs in the server.
//
// There are two ways to record an event. [Service.Record] is for an action that has not happened yet, and must not
// happen if it cannot be recorded. [Service.RecordOrQueue] is for something that has already happened, and queues the
// event in a backlog while the database cannot be written.
package auditlog

import (
	"context"
	"crypto/rand"
	"fmt"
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
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Database is what the service needs of the database.
type Database interface {
	AppendEvents(ctx context.Context, events ...*audit.Event) error
	Events(ctx context.Context, team string, f database.EventFilter, limit int) ([]*database.StoredEvent, error)
	EventSpan(ctx context.Context, team string, f database.EventFilter) (first, last time.Time, err error)
	CountEvents(ctx context.Context, team string, f database.EventFilter,
		step time.Duration) ([]*database.EventCount, error)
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

// Service is the audit logs of all teams.
type Service struct {
	// PublicKey verifies the checkpoints.
	PublicKey string

	db     Database
	ring   *keyring.Ring
	signer note.Signer
	// verifySlot allows one verification at a time, since each reads a whole log.
	verifySlot chan struct{}

	replicas      *cluster.Group
	publishGrowth func(team string)
	catchUp       cluster.Call[catchUpScope, struct{}]
	handOver      cluster.Call[[]backlog.Entry, struct{}]

	// backlog has the events that wait for the database.
	backlog *backlog.Backlog
	// backlogGrown wakes DeliverBacklog.
	backlogGrown chan struct{}
	// deliveryRequests also wakes DeliverBacklog, which closes the channel that it receives after one attempt.
	deliveryRequests chan chan<- struct{}
	// stalled is set from a failed write until the next delivery. Meanwhile RecordOrQueue does not try the database.
	stalled atomic.Bool
	closing atomic.Bool
	// dedupPrefix and dedupCounter make a unique DedupKey for an event that has none.
	dedupPrefix  string
	dedupCounter atomic.Uint64

	mu sync.Mutex
	// growth has, for each team whose log is being followed, a channel that is closed at the team's next event.
	growth map[string]chan struct{}
	// unsigned has the teams whose logs are longer than their checkpoints.
	unsigned map[string]struct{}
	// collectors has the collector of each running sandbox, by the sandbox's ID.
	collectors map[string]*collector
}

// Open returns the service. It creates the server's signing key if there is none.
func Open(ctx context.Context, db Database, ring *keyring.Ring, replicas *cluster.Group) (*Service, error) {
	keyPair, err := ring.ServerSecret(ctx, "audit key", generateKeyPair)
	if err != nil {
		return nil, fmt.Errorf("load the audit log's signing key: %w", err)
	}
	privateKey, publicKey, _ := strings.Cut(string(keyPair), " ")
	signer, err := note.NewSigner(privateKey)
	if err != nil {
		return nil, fmt.Errorf("parse the audit log's signing key: %w", err)
	}

	s := &Service{
		PublicKey:        publicKey,
		db:               db,
		ring:             ring,
		signer:           signer,
		verifySlot:       make(chan struct{}, 1),
		replicas:         replicas,
		backlog:          &backlog.Backlog{},
		backlogGrown:     make(chan struct{}, 1),
		deliveryRequests: make(chan chan<- struct{}),
		dedupPrefix:      audit.NewID(8),
		growth:           map[string]chan struct{}{},
		unsigned:         map[string]struct{}{},
		collectors:       map[string]*collector{},
	}
	s.publishGrowth = replicas.Topic("events", s.onGrowth)
	s.catchUp = cluster.HandleAction(replicas, "catch-up", s.catchUpHere)
	return s, nil
}

// generateKeyPair returns a private and a public key, separated by a space.
func generateKeyPair() ([]byte, error) {
	privateKey, publicKey, err := note.GenerateKey(rand.Reader, "paddock-"+audit.NewID(4))
	if err != nil {
		return nil, fmt.Errorf("generate a key pair: %w", err)
	}
	return []byte(privateKey + " " + publicKey), nil
}
