package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/artifacts"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// patience is how long a replica may be silent before the others take over its work.
const patience = 10 * time.Second

// Cluster is the settings of a server whose sandboxes are pods. There is none unless it has an Installation.
type Cluster struct {
	kube.Settings
	// ReplicaAddress is where the other replicas reach this one.
	ReplicaAddress string
	// Trial, unless nil, makes it a server that only borrows an installation's nodes and built-in templates.
	Trial *Installation
}

// Installation is what gives access to one.
type Installation struct{ Storage, MasterKey string }

func (c Config) installation() Installation {
	return *cmp.Or(c.Cluster.Trial, &Installation{c.Storage, c.MasterKey})
}

// Shelf opens the installation's.
func (i Installation) Shelf(ctx context.Context) (*artifacts.Shelf, error) {
	bucket, err := blob.Open(ctx, i.Storage)
	if err != nil {
		return nil, fmt.Errorf("--storage: %w", err)
	}
	return shelfOf(bucket, i.MasterKey)
}

// Shelve gives a cluster's bucket what this host's snapshots need beside their chunks, and the base template if it has that.
func (c Config) Shelve(ctx context.Context, bucket blob.Bucket, masterKey string) error {
	builtIns, _, loadErr := c.BuiltIns()
	shared, err := shelfOf(bucket, masterKey)
	if err := cmp.Or(loadErr, err); err != nil {
		return err
	}
	if err := builtIns.Upload(ctx, shared, image.Default); err != nil && !errdefs.Is(err, errdefs.TemplateNotFound) {
		return err
	}
	return local.Shelve(ctx, c.Home, shared)
}

func shelfOf(bucket blob.Bucket, masterKey string) (*artifacts.Shelf, error) {
	key, err := keyring.Derive(masterKey, "shelf")
	if err != nil {
		return nil, err
	}
	return artifacts.New(bucket, key)
}

// Authority issues the identities of its replicas, nodes and pods.
func (i Installation) Authority() (*mtls.Authority, error) {
	seed, err := keyring.Derive(i.MasterKey, mtls.KeyPurpose)
	if err != nil {
		return nil, err
	}
	return mtls.NewAuthority(seed)
}

// openDatabase returns it with this server's part among those that use it, which must be left before it is closed.
func openDatabase(ctx context.Context, config Config, deposed func()) (*database.DB, *cluster.Group, error) {
	if config.Database == "" {
		db, err := database.OpenSQLite(ctx, filepath.Join(config.Home, "paddock.db"))
		return db, &cluster.Group{}, err
	}
	host, _ := os.Hostname()
	member := cluster.Config{Address: cluster.SingleHostPrefix + host + ":" + config.Home, HeartbeatTimeout: patience, OnFenced: deposed}
	if address := config.Cluster.ReplicaAddress; address != "" {
		authority, err := config.installation().Authority()
		if err == nil {
			member.Identity, err = authority.Identity(mtls.Control)
		}
		if err != nil {
			return nil, nil, err
		} else if member.Listener, err = mtls.Listen(ctx, address); err != nil {
			return nil, nil, fmt.Errorf("--replica-address: %w", err)
		}
		member.Address = member.Listener.Addr().String()
	}
	db, err := database.OpenPostgres(ctx, config.Database)
	if err != nil {
		return nil, nil, err
	}
	member.DB = db
	group, err := cluster.Join(ctx, member)
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return db, group, nil
}

// launcher returns where the runners are to live. host keeps control's side of their files in any case.
func (a *assembly) launcher(ctx context.Context, host *local.Launcher, builtIns *templates.BuiltIns) (launcher.Launcher, error) {
	c := a.config.Cluster
	if c.Installation == "" {
		return host, nil
	}
	authority, authorityErr := a.config.installation().Authority()
	shared, err := a.config.installation().Shelf(ctx)
	if err := cmp.Or(authorityErr, err); err != nil {
		return nil, err
	}
	host.Shelf = shared
	builtIns.Share(shared)
	if err := builtIns.Stock(ctx); err != nil {
		slog.Warn("cannot read the built-in templates yet", "error", err)
	}
	// A later release will need this one's runtime, for the checkpoints of the sandboxes that it has started.
	a.background.Go(func() {
		for host.PinRuntime(ctx) != nil && jobs.Sleep(ctx, 10*time.Second, nil) {
			continue
		}
	})
	return kube.Open(ctx, kube.Options{
		Settings: c.Settings, Replica: cmp.Or(a.Replicas.ID, strings.ToLower(rand.Text())), Trial: c.Trial != nil,
		Authority: authority, StartTimeout: a.config.StartTimeout, Host: host, Dir: a.config.Home,
	})
}

// handOver stores what only this replica has, before it stops.
func (a *assembly) handOver() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := a.Snapshots.SettleAll(ctx, ""); err != nil {
		slog.Warn("cannot store the files of some forks", "error", err)
	}
}
