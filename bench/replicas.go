package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// installation is two replicas that run in this process and share a new database.
type installation struct {
	url string
	// masterKey is the path of the replicas' master key file.
	masterKey string
	db        *pgxpool.Pool
	clients   []*paddock.Client
	// ids lists the sandboxes that fill has added.
	ids []string

	stop    context.CancelFunc
	running sync.WaitGroup
}

func (in *installation) start(
	ctx context.Context,
	dir string,
	postgres *harness.PostgresServer,
	pods *simulated,
) (err error) {
	ctx, in.stop = context.WithCancel(ctx)
	key := filepath.Join(dir, "master.key")
	in.masterKey = key
	if in.url, err = postgres.NewDatabase(); err != nil {
		return err
	}
	if in.db, err = pgxpool.New(ctx, in.url); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(key, []byte("paddock-master-key-1:"+strings.Repeat("0", 64)), 0o600); err != nil {
		return err
	}

	for _, name := range []string{"first", "second"} {
		ready := make(chan paddock.Endpoint, 1)
		ended := make(chan error, 1)
		config := server.Config{
			Home:         filepath.Join(dir, name),
			Cache:        harness.Cache(),
			Storage:      filepath.Join(dir, "store"),
			MasterKey:    key,
			Database:     in.url,
			Cluster:      server.Cluster{ReplicaAddress: "127.0.0.1:0"},
			MaxSandboxes: server.NoLimit,
			PoolSize:     2,
			PoolMax:      16,
			StartTimeout: time.Minute,
			Network:      network.Settings{Budget: netpolicy.DefaultBudget, CertificateLifetime: 24 * time.Hour},
			WrapLauncher: func(launcher.Launcher) launcher.Launcher { return pods },
			Ready:        func(e paddock.Endpoint) { ready <- e },
		}
		in.running.Go(func() { ended <- server.Run(ctx, config) })
		select {
		case err := <-ended:
			return err
		case e := <-ready:
			client, err := paddock.NewClient(paddock.Options{URL: e.URL, APIKey: e.APIKey})
			in.clients = append(in.clients, client)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *installation) close() {
	in.stop()
	in.running.Wait()
	if in.db != nil {
		in.db.Close()
	}
}

// fill inserts n paused sandboxes directly into the database. Each value of the label "run" is shared by ten sandboxes.
func (in *installation) fill(ctx context.Context, n int) error {
	made, err := in.clients[0].Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return err
	}
	db, err := database.OpenPostgres(ctx, in.url)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := keyring.Load(ctx, db, in.masterKey); err != nil { // records hold encrypted variables
		return fmt.Errorf("loading the master key: %w", err)
	}
	like, err := db.SandboxInAnyTeam(ctx, made.ID)
	if err != nil {
		return err
	}

	var batch database.ChangeSet
	for i := len(in.ids); i < n; i++ {
		box := *like
		box.ID = ids.New(ids.Sandbox)
		box.Runner = ids.New(ids.Runner)
		box.Name = fmt.Sprint("box-", i)
		box.State = sandbox.Paused
		box.CreatedAt = database.Now()
		box.Lineage = box.ID
		box.Labels = map[string]string{"run": fmt.Sprint(i / 10)}
		in.ids = append(in.ids, box.ID)
		batch.Insert = append(batch.Insert, &box)
		if len(batch.Insert) == 500 || len(in.ids) == n {
			if err := db.Commit(ctx, batch); err != nil {
				return err
			}
			batch = database.ChangeSet{}
		}
	}

	// Autovacuum would do this within a minute.
	_, err = in.db.Exec(ctx, "VACUUM ANALYZE")
	return err
}
