package control

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// storeTimeout limits how long a bucket that does not answer can delay the server's start.
const storeTimeout = 10 * time.Second

// startSandboxes starts the sandbox service and everything that a sandbox is made from.
func (s *Services) startSandboxes(ctx context.Context) error {
	config := s.config
	s.Templates = templates.New(ctx, config.BuiltIns)
	s.Secrets = &secrets.Service{DB: s.DB, Ring: s.Keyring}
	var err error
	s.Planner, err = s.newPlanner(ctx)
	if err != nil {
		return err
	}

	s.Fleet = runners.New(config.Launcher, config.StartTimeout)
	s.Fleet.Trust = s.Planner.RootCertificate()
	s.Fleet.Replicas = s.Replicas
	if err := s.openStorage(ctx); err != nil {
		return err
	}
	s.Fleet.SendVolume = s.Volumes.SendToRunner
	s.Fleet.Salvage = s.salvage

	s.WarmPools = warmpool.New(s.Fleet, config.BuiltIns, s.Replicas, config.PoolSize, config.PoolMax)
	if config.SetCallbacks != nil {
		config.SetCallbacks(Callbacks{FetchImage: s.Templates.FetchImage, YieldWarmRunner: s.WarmPools.Yield})
	}
	s.Sandboxes = &sandboxes.Service{DB: config.LifecycleDB, Runners: s.Fleet}
	if err := s.openTemplates(); err != nil {
		return err
	}
	s.maintain(func() { s.Volumes.Run(ctx) })

	s.Lifecycle, err = lifecycle.Open(ctx, lifecycle.Config{
		DB:               config.LifecycleDB,
		Sandboxes:        s.Sandboxes,
		Replicas:         s.Replicas,
		Templates:        s.Templates,
		Fleet:            s.Fleet,
		Pools:            s.WarmPools,
		Planner:          s.Planner,
		Log:              s.Log,
		Snapshots:        s.Snapshots,
		Volumes:          s.Volumes,
		Keys:             s.Keyring,
		Harnesses:        &agents.SandboxDefaults{Catalog: config.Catalog, Secrets: s.DB},
		MaxSandboxes:     config.MaxSandboxes,
		DefaultIsolation: config.DefaultIsolation,
	})
	if err != nil {
		return err
	}
	s.Guests = guestconn.New(config.LifecycleDB, s.Sandboxes, s.Lifecycle, s.Fleet)

	// The lifecycle needs templates and secrets, and they need the lifecycle in turn: a template can be made from a
	// sandbox, and a change to a secret reconfigures the sandboxes that use it.
	s.Templates.Lifecycle = s.Lifecycle
	s.Secrets.Sandboxes = s.Lifecycle

	s.maintain(func() { s.Snapshots.Run(ctx) })
	s.maintain(func() { s.Keyring.Watch(ctx, config.KeyCheckInterval, s.lockOutTeam) })
	s.background.Go(func() { s.Fleet.Collect(ctx, s.DB) })
	s.background.Go(func() {
		s.WarmPools.Run(ctx)
		s.Lifecycle.Wait()
		s.Templates.Wait()
	})
	return nil
}

func (s *Services) newPlanner(ctx context.Context) (*network.Planner, error) {
	pem, err := s.Keyring.ServerSecret(ctx, "root certificate", ca.NewRoot)
	if err != nil {
		return nil, fmt.Errorf("load the gateway's root certificate: %w", err)
	}
	root, err := ca.Parse(pem)
	if err != nil {
		return nil, fmt.Errorf("parse the gateway's root certificate: %w", err)
	}
	return &network.Planner{
		Settings:  s.config.Network,
		DB:        s.DB,
		Secrets:   s.Secrets,
		Templates: s.Templates,
		Root:      root,
	}, nil
}

// openStorage builds the services that keep their data in the chunk store.
func (s *Services) openStorage(ctx context.Context) error {
	chunks, err := s.openChunkStore(ctx)
	if err != nil {
		return err
	}
	s.Snapshots = snapshots.New(ctx, snapshots.Config{
		Settings: s.config.Snapshots,
		DB:       s.config.LifecycleDB,
		Replicas: s.Replicas,
		Chunks:   chunks,
		Ring:     s.Keyring,
		Host:     s.config.Host,
		Log:      s.Log,
		CacheDir: filepath.Join(filepath.Dir(s.config.Host.CaptureDir()), "generations"),
	})
	s.Volumes = volumes.New(volumes.Config{
		DB:        s.config.LifecycleDB,
		Snapshots: s.Snapshots,
		Ring:      s.Keyring,
		Log:       s.Log,
		Replicas:  s.Replicas,
		Dir:       s.config.Host.VolumeDir(),
		Remote:    s.Fleet.Remote(),
	})
	return nil
}

// openChunkStore refuses a bucket that belongs to another database. A bucket that has worked before and does not
// answer now gets only a warning, because the running sandboxes still need a server.
func (s *Services) openChunkStore(ctx context.Context) (*chunk.Store, error) {
	chunks := &chunk.Store{
		Bucket:  s.config.Bucket,
		DB:      s.DB,
		Reserve: diskspace.Reserve(s.config.Reserve),
		Ballast: s.DB.Ballast(),
	}

	// The audit log's public key identifies the database: it is made once for each, and is not secret.
	databaseID := fmt.Sprintf("%.16x", sha256.Sum256([]byte(s.Log.PublicKey)))
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := chunks.EnsureLabel(limited, databaseID)
	if err == nil {
		return chunks, nil
	}

	stored, _ := s.DB.StorageTotals(ctx, "") // after a failure, the bucket counts as never used
	if stored.Packs == 0 || errors.Is(err, chunk.ErrWrongStore) {
		return nil, fmt.Errorf("cannot use the storage %s: %w", s.config.BucketName, err)
	}
	slog.Warn("the storage does not answer", "error", err)
	return chunks, nil
}

func (s *Services) openTemplates() error {
	return s.Templates.Open(templates.Config{
		DB:                   s.DB,
		Planner:              s.Planner,
		Sandboxes:            s.Sandboxes,
		Pools:                s.WarmPools,
		Ring:                 s.Keyring,
		Replicas:             s.Replicas,
		Aliases:              s.config.Aliases,
		Web:                  s.config.BuildTransport,
		PurgeWarmCheckpoints: s.config.Host.PurgeWarmCheckpoints,
		ForgetImage:          s.config.ForgetImage,
		Builder: &builder.Builder{
			DB:        s.DB,
			Fleet:     s.Fleet,
			Snapshots: s.Snapshots,
			Log:       s.Log,
			Images:    image.Cache{Dir: s.config.Host.Images().PrivateDir},
			MaxSize:   s.config.MaxTemplateSize,
		},
	})
}

// salvage saves a stopped runner's last audit events and its volumes, before the runner's files are removed.
func (s *Services) salvage(ctx context.Context, runnerID string, runnerFiles fs.FS) error {
	return errors.Join(s.Log.Salvage(ctx, runnerID, runnerFiles), s.Volumes.Reclaim(ctx, runnerID))
}

// lockOutTeam removes a team's decrypted data from the host, because the team's key has been revoked.
func (s *Services) lockOutTeam(ctx context.Context, team string, cause error) {
	s.Lifecycle.StopTeam(ctx, team, cause)
	s.Templates.PurgeTeam(ctx, team)
}
