// Package control puts together the control plane: the services that hold Paddock's use cases. It runs in the server,
// behind the HTTP edges in internal/server. Package controltest runs the same services in a test.
//
// Each sub-package is one service. [Start] builds them in this order, and each group uses the groups above it:
//
//	cluster      leader election, locks and calls among the server's replicas
//	keyring      the keys that encrypt stored data
//	auditlog     the signed record of everything that happens
//
//	runners      starts, watches and removes runners through a launcher
//	warmpool     keeps runners booted ahead of demand
//	secrets      teams' secrets
//	network      turns a sandbox's rules and secrets into its gateway's configuration
//	snapshots    stores, reads and prunes snapshots
//	volumes      persistent directories that sandboxes mount
//	templates    finds and builds what sandboxes start from
//	sandboxes    reads and writes the records of sandboxes, and gives the order of locks
//	supervisor   finishes each live sandbox's start, and watches it for idleness and death
//	lifecycle    creates, pauses, resumes, snapshots, forks, rewinds and deletes sandboxes
//	guestconn    connects a request to a sandbox's guest agent
//
//	auth         teams, API keys, browser sessions and scoped tokens
//	usage        metering and quotas
//	idempotency  makes a repeated request take effect once
//	commands     runs commands in a guest
//	cells        runs code in a guest's interpreters
//	files        reads and writes a guest's files
//	ports        reaches servers that listen in a guest
//	history      reads and compares the files of snapshots
//	undo         takes back one step's changes to files
//	tools        the tools that a language model calls
//	webhooks     sends audit events to teams' URLs
//
//	jobs         work that survives a restart: coding agents' turns, batches and GPU leases
package control

import (
	"context"
	"log/slog"
	"sync"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/control/tools"
	"github.com/paddock-run/paddock/internal/control/undo"
	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/control/webhooks"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Services is a running control plane.
type Services struct {
	DB       *database.DB
	Replicas *cluster.Group
	Keyring  *keyring.Ring
	Log      *auditlog.Service

	Fleet     *runners.Fleet
	WarmPools *warmpool.Pools
	Secrets   *secrets.Service
	Snapshots *snapshots.Service
	Volumes   *volumes.Service
	Templates *templates.Service
	Planner   *network.Planner
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Guests    *guestconn.Service

	Auth         *auth.Service
	ScopedTokens *scopedtoken.Service
	Usage        *usage.Service
	Idempotency  *idempotency.KeyStore
	Commands     *commands.Service
	Cells        *cells.Service
	Files        *files.Service
	Ports        *ports.Service
	History      *history.Service
	Undo         *undo.Service
	Tools        *tools.Service
	Webhooks     *webhooks.Service

	Agents  *agents.Service
	Batches *batches.Service
	GPUs    *gpus.Service

	config     Config
	sweeper    *tools.Sweeper
	jobManager *jobs.Manager
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// Start builds the services and resumes what an earlier server left unfinished. The services run until ctx ends or
// Stop is called. After a success, the caller must call Stop before it closes the database.
func Start(ctx context.Context, config Config) (*Services, error) {
	ctx, cancel := context.WithCancel(ctx)
	s := &Services{
		DB:       config.DB,
		Replicas: config.Replicas,
		Keyring:  config.Keyring,
		config:   config.withDefaults(),
		cancel:   cancel,
	}

	// The audit log comes first, because every other service writes to it.
	steps := []func(context.Context) error{s.startAuditLog, s.startSandboxes, s.startUseCases, s.startJobs}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

// Stop stops the services and waits for their background work to finish. Sandboxes keep running.
func (s *Services) Stop() {
	s.cancel()
	s.background.Wait()
	if s.Log == nil {
		return
	}
	if err := s.Log.Close(context.Background()); err != nil {
		slog.Error("cannot close the audit backlog", "error", err)
	}
}

// maintain starts a periodic maintenance loop, unless the configuration turns maintenance off.
func (s *Services) maintain(loop func()) {
	if !s.config.NoMaintenance {
		s.background.Go(loop)
	}
}
