package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/control/tools"
	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/control/webhooks"
	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/host/launcher/kube"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/server/api"
	"github.com/paddock-run/paddock/internal/server/telemetry"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// AuditKeyFile is the file in the home with the audit log's public key, by which an export is checked with no server.
const AuditKeyFile = "audit.pub"

// auditBacklogFile is the file in the home with the audit events that wait for the database.
const auditBacklogFile = "audit.backlog"

// assembly is the services, as they are being put together. They stop when the context of its steps ends.
type assembly struct {
	api.Services

	config Config
	db     *database.DB
	// portURL is what ports' URLs are subdomains of.
	portURL string

	ring       *keyring.Ring
	telemetry  *telemetry.Telemetry
	sweeper    *tools.Sweeper
	desk       *jobs.Desk
	catalogue  *catalog.Catalogue
	background sync.WaitGroup
}

func (a *assembly) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{a.records, a.fleet, a.edges, a.jobs} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// wait returns when all has stopped, and the last events have been exported.
func (a *assembly) wait() {
	a.background.Wait()
	if a.Log != nil {
		if err := a.Log.Close(context.Background()); err != nil {
			slog.Error("cannot close the audit backlog", "error", err)
		}
	}
	if a.telemetry != nil {
		_ = a.telemetry.Close() // its own handler logs what it cannot export
	}
}

// records comes first, since all else writes to the audit log.
func (a *assembly) records(ctx context.Context) (err error) {
	if a.ring, err = keyring.Load(ctx, a.db, cmp.Or(a.config.MasterKey, filepath.Join(a.config.Home, "master.key"))); err != nil {
		return err
	}
	if a.Log, err = auditlog.Open(ctx, a.db, a.ring, a.Replicas); err != nil {
		return err
	}
	if err := a.Log.OpenBacklog(filepath.Join(a.config.Home, auditBacklogFile)); err != nil {
		return err
	}
	if a.telemetry, err = telemetry.Open(ctx, telemetry.Config{Endpoint: a.config.OTLPEndpoint, Version: a.config.Version}, a.census); err != nil {
		return err
	}
	a.Version = a.config.Version
	a.Metrics = a.telemetry.Metrics
	a.sweeper = tools.NewSweeper()
	a.desk = jobs.NewDesk(ctx, a.db, a.ring, a.Replicas)
	a.db.Prices = a.config.Prices
	turns, _ := a.turns().List(ctx, database.JobFilter{Active: true}, database.Page{}) // as far as they can be opened
	for _, turn := range turns {
		if turn != nil {
			a.telemetry.Recall(turn.Event(audit.TurnStart, nil))
		}
	}
	a.db.OnEvents = func(events []*audit.Event) {
		a.Log.EventsAdded(events)
		a.telemetry.Observe(events)
		a.sweeper.Observe(events)
		a.desk.Observe(events)
	}
	a.background.Go(func() { a.Replicas.RunAsLeader(ctx, a.Log.SignCheckpoints) })
	a.background.Go(func() { a.Log.DeliverBacklog(ctx) })
	return os.WriteFile(filepath.Join(a.config.Home, AuditKeyFile), []byte(a.Log.PublicKey+"\n"), 0o644)
}

func (a *assembly) census(ctx context.Context) (map[string]int64, error) {
	counts := map[string]int64{"starting": 0, "running": 0, "paused": 0}
	found, err := a.db.CountSandboxes(ctx)
	maps.Copy(counts, found)
	return counts, err
}

func (a *assembly) fleet(ctx context.Context) error {
	config := a.config
	host, err := config.Launcher(config.Home)
	if err != nil {
		return err
	}
	var builtIns *templates.BuiltIns
	if builtIns, a.catalogue, err = config.BuiltIns(); err != nil {
		return err
	}
	launcher, err := a.launcher(ctx, host, builtIns)
	if err != nil {
		return err
	}
	pods, _ := launcher.(*kube.Launcher)
	if config.Launch != nil {
		launcher = config.Launch(launcher)
	}
	fleet := runners.New(launcher, config.StartTimeout)
	a.Templates = templates.New(ctx, builtIns)
	a.Secrets = &secrets.Service{Store: a.db, Ring: a.ring}
	planner := &network.Planner{Settings: config.Network, Store: a.db, Secrets: a.Secrets, Templates: a.Templates}
	root, err := a.ring.ServerSecret(ctx, "root certificate", ca.NewRoot)
	if err == nil {
		planner.Root, err = ca.Parse(root)
	}
	if err != nil {
		return err
	}
	fleet.Trust, fleet.Replicas, host.Fetch = planner.Trust(), a.Replicas, a.Templates.Fetch
	chunks, err := a.openStorage(ctx)
	if err != nil {
		return err
	}
	a.Snapshots = snapshots.New(ctx, snapshots.Config{Settings: config.Snapshots, Store: a.db, Chunks: chunks, Ring: a.ring, Host: host, Log: a.Log, Replicas: a.Replicas})
	a.Volumes = &volumes.Service{Store: a.db, Snapshots: a.Snapshots, Ring: a.ring, Log: a.Log, Dir: host.VolumeDir(), Replicas: a.Replicas, Remote: fleet.Remote}
	fleet.Lend, fleet.Salvage = a.Volumes.Lend, func(ctx context.Context, id string, left fs.FS) error {
		return errors.Join(a.Log.Salvage(ctx, id, left), a.Volumes.Reclaim(ctx, id))
	}
	spares := warmpool.New(fleet, a.Replicas, config.PoolSize, config.PoolMax)
	forget := func(string) {}
	if pods != nil {
		forget = pods.Forget
		pods.Crowded = spares.Yield
	}
	err = a.Templates.Open(templates.Config{
		Store: a.db, Planner: planner, Pools: spares, Ring: a.ring, Cool: host.Cool, Forget: forget, Replicas: a.Replicas,
		Aliases: config.Aliases,
		Web:     upstream.Transport{Dialer: upstream.New(config.Network.Upstream, &upstream.Host{})},
		Builder: &builder.Builder{
			Store: a.db, Fleet: fleet, Snapshots: a.Snapshots, Log: a.Log, Images: image.Cache{Dir: host.Images().Own}, MaxSize: cmp.Or(config.MaxTemplateSize, DefaultMaxTemplateSize),
		},
	})
	if err != nil {
		return err
	}
	a.background.Go(func() { a.Volumes.Run(ctx) })
	a.Sandboxes, err = sandboxes.Open(ctx, sandboxes.Config{
		Store: a.db, Templates: a.Templates, Fleet: fleet, Pools: spares, Planner: planner, Log: a.Log, MaxSandboxes: config.MaxSandboxes,
		Snapshots: a.Snapshots, Volumes: a.Volumes, Keys: a.ring, DefaultIsolation: config.DefaultIsolation, Replicas: a.Replicas,
		Harnesses: &agents.Outfitter{Catalogue: a.catalogue, Secrets: a.db},
	})
	if err != nil {
		return err
	}
	a.background.Go(func() { a.Snapshots.Run(ctx) })
	a.background.Go(func() { fleet.Collect(ctx, a.db) })
	a.Templates.Sandboxes = a.Sandboxes
	a.background.Go(func() {
		a.ring.Watch(ctx, cmp.Or(config.KeyChecks, 10*time.Second), func(ctx context.Context, team string, cause error) {
			a.Sandboxes.StopTeam(ctx, team, cause)
			a.Templates.Forsake(ctx, team)
		})
	})
	a.background.Go(func() {
		spares.Run(ctx)
		a.Sandboxes.Wait()
		a.Templates.Wait()
	})
	return nil
}

// edges makes the use cases that stand on the sandboxes.
func (a *assembly) edges(ctx context.Context) error {
	requests, requestsErr := a.ring.ServerSecret(ctx, "request key", keyring.NewSecret)
	tokens, tokensErr := a.ring.ServerSecret(ctx, "token key", keyring.NewSecret)
	base, err := url.Parse(a.portURL)
	if err := cmp.Or(requestsErr, tokensErr, err); err != nil {
		return err
	}
	a.Secrets.Sandboxes = a.Sandboxes
	a.Usage = &usage.Service{Store: a.db, Sandboxes: a.Sandboxes, Log: a.Log, Prices: a.config.Prices}
	a.Access = &auth.Service{Store: auth.NamingCredentials(a.db), Sandboxes: a.Sandboxes, Keys: a.ring, Quotas: a.Usage}
	a.Ledger = &idempotency.KeyStore{DB: a.db, FingerprintKey: requests, Replicas: a.Replicas}
	a.Commands = &commands.Service{Sandboxes: a.Sandboxes, Log: a.Log}
	a.Files = &files.Service{Sandboxes: a.Sandboxes, Log: a.Log}
	a.History = &history.Service{Sandboxes: a.Sandboxes, Snapshots: a.Snapshots, Volumes: a.Volumes, Log: a.Log}
	a.Cells = &cells.Service{Sandboxes: a.Sandboxes, Log: a.Log}
	a.Commands.Resume()
	a.Ports = &ports.Service{Store: a.db, Sandboxes: a.Sandboxes, Log: a.Log, Key: tokens, Base: *base, Rate: a.config.Network.Budget.Rate}
	a.Ports.Listen(a.Replicas)
	a.Tools = &tools.Service{
		Sandboxes: a.Sandboxes, Commands: a.Commands, Cells: a.Cells, Files: a.Files, History: a.History, Snapshots: a.Snapshots, Ports: a.Ports, Log: a.Log,
		Stopping: func() bool { return ctx.Err() != nil }, Replicas: a.Replicas,
	}
	a.background.Go(func() { a.sweeper.Run(ctx, a.Tools, a.db) })
	a.Webhooks, err = webhooks.Open(ctx, webhooks.Config{Store: a.db, Ring: a.ring, Log: a.Log, Replicas: a.Replicas, Dialer: upstream.New(a.config.Network.Upstream, &upstream.Host{})})
	a.background.Go(func() {
		<-ctx.Done()
		a.Webhooks.Wait()
	})
	return err
}
