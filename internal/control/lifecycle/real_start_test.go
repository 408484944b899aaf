//go:build !unit

package lifecycle_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/test/harness"
)

var caller = &apikey.Key{Team: "team", Scopes: apikey.DefaultScopes}

// oneTemplate is base with a start command and a readiness check.
type oneTemplate struct{ manifest *image.Manifest }

func (oneTemplate) Includes(*image.Manifest) bool { return true }

func (o oneTemplate) Peek(string) (*image.Manifest, error) { return o.manifest, nil }

func (o oneTemplate) Describe(context.Context, string, string) (*image.Manifest, error) {
	return o.manifest, nil
}

func (o oneTemplate) Provide(context.Context, *apikey.Key, string, bool) (*image.Manifest, error) {
	return o.manifest, nil
}

// host is the lifecycle over real runners.
type host struct {
	*lifecycle.Service

	records  *sandboxes.Service
	fleet    *runners.Fleet
	commands *commands.Service
}

func open(t *testing.T, start, ready string, deadline time.Duration) (*host, string) {
	t.Helper()
	dir := t.TempDir()
	manifest, err := harness.Base()
	require.NoError(t, err)
	manifest.Start = start
	manifest.Ready = ready
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	launcher, err := local.New(local.Options{Dir: dir, Cache: harness.Cache(), Runtime: runtime})
	require.NoError(t, err)
	db, err := database.OpenSQLite(t.Context(), filepath.Join(dir, "db"))
	require.NoError(t, err)
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: caller.Team}))
	fleet := runners.New(launcher, deadline)
	ring, err := keyring.Load(t.Context(), db, filepath.Join(dir, "master.key"))
	require.NoError(t, err)
	log, err := auditlog.Open(t.Context(), db, ring, fleet.Replicas)
	require.NoError(t, err)
	root, err := ca.NewRoot()
	require.NoError(t, err)
	settings := network.Settings{Budget: netpolicy.DefaultBudget, CertificateLifetime: time.Hour}
	planner := &network.Planner{Settings: settings, DB: db, Templates: oneTemplate{manifest}}
	planner.Root, err = ca.Parse(root)
	require.NoError(t, err)
	records := &sandboxes.Service{DB: db, Runners: fleet}
	service, err := lifecycle.Open(t.Context(), lifecycle.Config{
		DB:           db,
		Sandboxes:    records,
		Replicas:     fleet.Replicas,
		Templates:    oneTemplate{manifest},
		Fleet:        fleet,
		Pools:        warmpool.New(fleet, oneTemplate{manifest}, fleet.Replicas, 0, 0),
		Planner:      planner,
		Log:          log,
		Snapshots:    snapshots.New(t.Context(), snapshots.Config{Replicas: fleet.Replicas}),
		Keys:         ring,
		MaxSandboxes: 10,
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		service.Wait()
		require.NoError(t, fleet.Sweep(context.Background(), nil))
		require.NoError(t, db.Close())
	})
	guests := guestconn.New(db, records, service, fleet)
	runs := &commands.Service{Guests: guests, Log: log}
	return &host{Service: service, records: records, fleet: fleet, commands: runs}, dir
}

func requireFreed(t *testing.T, service *host, dir string) {
	t.Helper()
	left, err := service.fleet.List(t.Context())
	require.NoError(t, err)
	require.Empty(t, left)
	require.Empty(t, harness.Processes(dir))
}

func TestDeleteWhileStarting(t *testing.T) {
	service, dir := open(t, "", "false", time.Hour)
	// From before the runner exists until the guest is up and being checked.
	for _, processes := range []int{0, 1, 2, 4} {
		created := make(chan error, 1)
		go func() {
			_, _, err := service.Create(t.Context(), caller, lifecycle.Request{Name: "slow"})
			created <- err
		}()
		var box *sandbox.Sandbox
		require.NoError(t, harness.Await("the start", func() bool {
			box, _ = service.records.Get(t.Context(), caller, "slow")
			return box != nil && len(harness.Processes(dir)) >= processes
		}))
		require.Equal(t, sandbox.Starting, box.State)
		require.NoError(t, service.Delete(t.Context(), caller, box.ID))
		requireFreed(t, service, dir)
		require.NoError(t, service.Delete(t.Context(), caller, box.ID))
		require.True(t, errdefs.Is(<-created, errdefs.SandboxNotFound))
	}
}

func TestAStartFailsAtItsDeadline(t *testing.T) {
	service, dir := open(t, "", "false", 2*time.Second)
	_, _, err := service.Create(t.Context(), caller, lifecycle.Request{Name: "slow"})
	require.True(t, errdefs.Is(err, errdefs.SandboxFailed), err)
	require.ErrorContains(t, err, sandbox.StartTimeout)
	_, err = service.records.Get(t.Context(), caller, "slow")
	require.True(t, errdefs.Is(err, errdefs.SandboxNotFound), "a create that fails leaves its name free: %v", err)
	requireFreed(t, service, dir)
}

func TestAFailedStartCommandIsReported(t *testing.T) {
	service, _ := open(t, "echo no database >&2; exit 3", "false", time.Hour)
	_, _, err := service.Create(t.Context(), caller, lifecycle.Request{Ephemeral: true})
	require.ErrorContains(t, err, "status 3: no database")
	boxes, err := service.records.List(t.Context(), caller, database.SandboxFilter{}, database.Page{Limit: 1})
	require.NoError(t, err)
	require.Empty(t, boxes)
}

func TestLaterSandboxesComeFromTheWarmCheckpoint(t *testing.T) {
	service, _ := open(t, "head -c9 /dev/urandom | base64 >/tmp/boot; sleep 600", "test -s /tmp/boot", time.Hour)
	boots := map[string]bool{}
	for range 3 {
		box, _, err := service.Create(t.Context(), caller, lifecycle.Request{})
		require.NoError(t, err)
		result, err := service.commands.Start(t.Context(), sandboxes.Target{Caller: caller, Ref: box.ID},
			&guestpb.StartRequest{Script: "cat /tmp/boot; echo used >/tmp/boot; pgrep -cf 'sleep 600$'"}, true, 100)
		require.NoError(t, err)
		require.Regexp(t, `^.{12}\n1\n$`, string(result.GetStdout()))
		boots[string(result.GetStdout())] = true
	}
	require.Len(t, boots, 1, "the start command ran once")
}
