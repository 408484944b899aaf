package control

import (
	"context"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/tools"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// AuditKeyFile is the file in the home that has the audit log's public key, so that an export can be verified
	// without a server.
	AuditKeyFile = "audit.pub"
	// auditBacklogFile is the file in the home where audit events wait while the database is unavailable.
	auditBacklogFile = "audit.backlog"
)

// startAuditLog opens the audit log, and subscribes everything that follows its events.
func (s *Services) startAuditLog(ctx context.Context) error {
	log, err := auditlog.Open(ctx, s.DB, s.Keyring, s.Replicas)
	if err != nil {
		return err
	}
	s.Log = log
	if err := log.OpenBacklog(filepath.Join(s.config.Home, auditBacklogFile)); err != nil {
		return err
	}

	s.sweeper = tools.NewSweeper()
	s.jobManager = jobs.NewManager(ctx, s.DB, s.Keyring, s.Replicas)
	s.DB.Prices = s.config.Prices
	s.recallTurns(ctx)
	s.DB.OnEvents = s.publish

	s.maintain(func() { s.Replicas.RunAsLeader(ctx, log.SignCheckpoints) })
	s.maintain(func() { log.DeliverBacklog(ctx) })
	return os.WriteFile(filepath.Join(s.config.Home, AuditKeyFile), []byte(log.PublicKey+"\n"), 0o644)
}

// recallTurns tells the observer which turns an earlier server left under way.
func (s *Services) recallTurns(ctx context.Context) {
	if s.config.Observer == nil {
		return
	}
	// A turn that cannot be decrypted must not keep the server from starting.
	turns, _ := s.turns().List(ctx, database.JobFilter{Active: true}, database.Page{})
	for _, turn := range turns {
		s.config.Observer.Recall(turn.Event(audit.TurnStart, nil))
	}
}

// publish passes committed audit events to their subscribers.
func (s *Services) publish(events []*audit.Event) {
	s.Log.EventsAdded(events)
	if s.config.Observer != nil {
		s.config.Observer.Observe(events)
	}
	s.sweeper.Observe(events)
	s.jobManager.Observe(events)
}
