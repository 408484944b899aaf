// Package lifecycle runs the real lifecycle, snapshots, volumes and database in one process, over fake runners and a
// fake clock. So a test can fail any one step of an operation, kill the server there, and let weeks go by.
package lifecycle

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

const (
	day          = 24 * time.Hour
	maxSandboxes = 6
)

var caller = &apikey.Key{ID: "key", Team: "team", Scopes: apikey.AllScopes}

func TestMain(m *testing.M) {
	if os.Getenv("LIFECYCLE_LOG") == "" { // the server logs every fault that is injected
		slog.SetLogLoggerLevel(slog.LevelError + 1)
	}
	os.Exit(m.Run())
}

// world is a host, with the server that may be running on it.
type world struct {
	t    *testing.T
	host *fakeHost
	*server
}

// server is one run of the control plane.
type server struct {
	faults    *injector
	db        *database.DB
	sandboxes *sandboxes.Service
	lifecycle *lifecycle.Service
	guests    *guestconn.Service
	snapshots *snapshots.Service
	volumes   *volumes.Service
	stop      func()
}

var warmUp sync.Once

// simulate runs a test in a new world, whose clock advances only when all in it is waiting.
func simulate(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	// The compressor makes its channels at its first use, and they must not belong to one test's clock.
	warmUp.Do(func() {
		inWorld(t, func(_ *testing.T, w *world) {
			id := w.create(lifecycle.Request{})
			w.write(id)
			w.rewind(id, w.snapshot(id, false))
		})
	})
	synctest.Test(t, func(t *testing.T) { inWorld(t, test) })
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	w := &world{t: t, host: &fakeHost{dir: t.TempDir(), runners: map[string]*fakeRunner{}}}
	require.NoError(t, os.Mkdir(w.host.volumeDir(), 0o700))
	w.start()
	defer func() {
		w.stop()
		for _, r := range w.host.runners {
			r.kill()
		}
	}()
	test(t, w)
}

// oneTemplate is the only template that there is, under any name.
type oneTemplate struct{}

func (oneTemplate) Peek(name string) (*image.Manifest, error) {
	shape := sandbox.Resources{CPUs: 1, Memory: 1 << 30, Disk: 1 << 30, Processes: 100}
	return &image.Manifest{Name: name, Image: "image", Resources: shape}, nil
}

func (o oneTemplate) Describe(_ context.Context, _, name string) (*image.Manifest, error) {
	return o.Peek(name)
}

func (o oneTemplate) Provide(_ context.Context, _ *apikey.Key, name string, _ bool) (*image.Manifest, error) {
	return o.Peek(name)
}

// start puts a server together, on what the last one left.
func (w *world) start() {
	t := w.t
	dir := w.host.dir
	ctx, cancel := context.WithCancel(t.Context())
	s := &server{faults: &injector{kill: cancel}}
	w.host.faults.Store(s.faults)

	var err error
	s.db, err = database.OpenSQLite(ctx, filepath.Join(dir, "db"))
	require.NoError(t, err)
	if w.server == nil {
		require.NoError(t, s.db.InsertTeam(ctx, &apikey.Team{ID: caller.Team}))
	}
	db := faultyStore{DB: s.db, faults: s.faults}
	ring, err := keyring.Load(ctx, s.db, filepath.Join(dir, "master.key"))
	require.NoError(t, err)
	fleet := runners.New(w.host, time.Minute)
	group := fleet.Replicas
	auditLog, err := auditlog.Open(ctx, s.db, ring, group)
	require.NoError(t, err)
	schedule, err := snapshot.ParseSchedule(snapshot.DefaultSchedule)
	require.NoError(t, err)
	bucket := faultyBucket{Bucket: blob.Folder(filepath.Join(dir, "store")), faults: s.faults}
	chunks := &chunk.Store{Bucket: bucket, Catalog: s.db}
	require.NoError(t, chunks.Adopt(ctx, strings.Repeat("0", 32)))
	s.snapshots = snapshots.New(ctx, snapshots.Config{
		Settings: snapshots.Settings{Schedule: schedule}, DB: db, Replicas: group, Ring: ring, Host: w.host, Log: auditLog,
		Chunks: chunks,
	})
	s.volumes = &volumes.Service{
		Store: db, Snapshots: s.snapshots, Ring: ring, Log: auditLog, Replicas: group, Dir: w.host.volumeDir(),
	}
	s.sandboxes = &sandboxes.Service{DB: db, Runners: fleet}
	s.lifecycle, err = lifecycle.Open(ctx, lifecycle.Config{
		DB: db, Sandboxes: s.sandboxes, Replicas: group, Templates: oneTemplate{}, Fleet: fleet, Pools: warmpool.New(fleet, group, 0, 0),
		Planner: newPlanner(t, s.db), Log: auditLog, Snapshots: s.snapshots, Volumes: s.volumes, Keys: ring,
		MaxSandboxes: maxSandboxes,
	})
	require.NoError(t, err)

	s.guests = guestconn.New(db, s.sandboxes, s.lifecycle, fleet)
	var background sync.WaitGroup
	background.Go(func() { fleet.Collect(ctx, s.db) })
	s.stop = sync.OnceFunc(func() {
		cancel()
		s.lifecycle.Wait()
		background.Wait()
		require.NoError(t, s.db.Close())
	})
	w.server = s
}

func newPlanner(t *testing.T, db *database.DB) *network.Planner {
	t.Helper()
	pem, err := ca.NewRoot()
	require.NoError(t, err)
	root, err := ca.Parse(pem)
	require.NoError(t, err)
	settings := network.Settings{Budget: netpolicy.DefaultBudget, CertificateLifetime: day}
	return &network.Planner{Settings: settings, Store: db, Templates: oneTemplate{}, Root: root}
}

// pass lets time go by, and then collects as the server does every few minutes. The server is down for most of a
// long time, in which nothing changes, since its timers would otherwise fire a hundred thousand times.
func (w *world) pass(d time.Duration) {
	const up = 15 * time.Minute
	time.Sleep(min(d, up))
	if d > up {
		w.stop()
		time.Sleep(d - up)
		w.start()
	}
	_, err := w.snapshots.Collect(w.t.Context(), caller)
	require.NoError(w.t, err)
}

// settle gives the server, or the one that follows it if it was killed, time to finish all that it does by itself.
func (w *world) settle() {
	if w.faults.isDead() {
		w.stop()
		w.start()
	}
	time.Sleep(40 * time.Second)
	synctest.Wait()
}
