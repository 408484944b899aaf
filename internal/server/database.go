package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// replicaTimeout is how long a replica may be silent before the other replicas take over its work.
const replicaTimeout = 10 * time.Second

// openDatabase opens the database and joins the group of replicas that share it. The caller must leave the group before
// it closes the database. onFenced is called if the other replicas take this replica for dead.
func openDatabase(ctx context.Context, config Config, onFenced func()) (*database.DB, *cluster.Group, error) {
	if config.Database == "" {
		db, err := database.OpenSQLite(ctx, filepath.Join(config.Home, "paddock.db"))
		return db, &cluster.Group{}, err
	}

	hostname, _ := os.Hostname() // the address is still unique on this host without it
	member := cluster.Config{
		Address:          cluster.SingleHostPrefix + hostname + ":" + config.Home,
		HeartbeatTimeout: replicaTimeout,
		OnFenced:         onFenced,
	}
	if config.Cluster.ReplicaAddress != "" {
		if err := listenForReplicas(ctx, config, &member); err != nil {
			return nil, nil, err
		}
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

// listenForReplicas gives a member the identity and the listener with which it takes calls from other replicas.
func listenForReplicas(ctx context.Context, config Config, member *cluster.Config) error {
	authority, err := config.installation().Authority()
	if err != nil {
		return err
	}
	member.Identity, err = authority.Identity(mtls.Control)
	if err != nil {
		return fmt.Errorf("issue this replica's certificate: %w", err)
	}
	member.Listener, err = mtls.Listen(ctx, config.Cluster.ReplicaAddress)
	if err != nil {
		return fmt.Errorf("--replica-address: %w", err)
	}
	member.Address = member.Listener.Addr().String()
	return nil
}
