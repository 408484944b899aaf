package lifecycle_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func requireCode(t *testing.T, code errdefs.Code, err error, message string) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, errdefs.From(err).Code, err)
	require.ErrorContains(t, err, message)
}

func get(t *testing.T, plane *controltest.Plane, ref string) *sandbox.Sandbox {
	t.Helper()
	box, err := plane.Sandboxes.Get(t.Context(), plane.Caller, ref)
	require.NoError(t, err)
	return box
}

func TestABadCreateIsRefusedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	parent := plane.Create(lifecycle.Request{})
	checkpoint, err := plane.Lifecycle.Snapshot(t.Context(), plane.Target(parent.ID), lifecycle.SnapshotRequest{})
	require.NoError(t, err)

	for message, req := range map[string]lifecycle.Request{
		"cannot name a sandbox":               {Name: "a b"},
		"cannot pause when it expires":        {Ephemeral: true, OnExpire: sandbox.ExpirePause},
		"idle is 1ms":                         {Idle: new(time.Millisecond)},
		"max_background is -1":                {MaxBackground: -1},
		"memory is 1 B":                       {Resources: sandbox.Resources{Memory: 1}},
		"there is no isolation":               {Isolation: "jail"},
		"not the HTTPS address":               {Git: "git@git.example:a/b"},
		"files_only is for a start":           {FilesOnly: true},
		"a snapshot has its own template":     {From: checkpoint.ID, Template: "code"},
		"fits only its own size":              {From: checkpoint.ID, Resources: sandbox.Resources{Processes: 99}},
		"runs only under gvisor":              {From: checkpoint.ID, Isolation: sandbox.MicroVM},
		"cannot name an environment variable": {Env: map[string]string{"A=B": ""}},
	} {
		requireCode(t, errdefs.Invalid, plane.Lifecycle.Validate(t.Context(), plane.Caller, req), message)
		_, _, err := plane.Lifecycle.Create(t.Context(), plane.Caller, req)
		requireCode(t, errdefs.Invalid, err, message)
	}
	runners, err := plane.Host.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{parent.Runner}, runners)
}

func TestANameIsReusedOnlyWithTheSameSettings(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	original := paddock.CreateRequest{
		Name:   "work",
		Env:    map[string]string{"TOKEN": "hunter2"},
		Allow:  []string{"a.example"},
		TTL:    paddock.Duration(time.Hour),
		Labels: map[string]string{"team": "blue"},
	}
	first := plane.Create(lifecycle.RequestOf(original))

	for _, same := range []paddock.CreateRequest{original, {Name: "work", Env: map[string]string{}}} {
		box, created, err := plane.Lifecycle.Create(t.Context(), plane.Caller, lifecycle.RequestOf(same))
		require.NoError(t, err)
		require.False(t, created)
		require.Equal(t, first.ID, box.ID)
	}

	for message, change := range map[string]func(*paddock.CreateRequest){
		"differs in the variable TOKEN":  func(r *paddock.CreateRequest) { r.Env = map[string]string{"TOKEN": "other"} },
		"differs in the label team":      func(r *paddock.CreateRequest) { r.Labels = map[string]string{"team": "red"} },
		"its list of network rules":      func(r *paddock.CreateRequest) { r.Allow = nil },
		"its ttl is 1h0m0s and not none": func(r *paddock.CreateRequest) { r.TTL = 0 },
		"its limit on background":        func(r *paddock.CreateRequest) { r.MaxBackground = 3 },
		"its template is base":           func(r *paddock.CreateRequest) { r.Template = "code" },
	} {
		req := original
		change(&req)
		_, _, err := plane.Lifecycle.Create(t.Context(), plane.Caller, lifecycle.RequestOf(req))
		requireCode(t, errdefs.Conflict, err, message)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestACreateClonesItsRepositoryOrLeavesNothing(t *testing.T) {
	t.Parallel()
	git := func(_ context.Context, p *controltest.Process) int {
		url := p.Args[4]
		if strings.HasSuffix(url, "/missing") {
			fmt.Fprintln(p.Stderr, "repository not found")
			return 128
		}
		if p.Guest().WriteFile("/home/user/"+p.Args[6]+"/README", url) != nil {
			return 1
		}
		return 0
	}
	plane := controltest.New(t, controltest.WithProgram("sh", git))

	box := plane.Create(lifecycle.Request{Git: "git.example/team/project"})
	content, err := plane.Guest(box.ID).ReadFile("/home/user/project/README")
	require.NoError(t, err)
	require.Equal(t, "https://git.example/team/project", content)
	require.NotEmpty(t, box.Origin, "the clone is the sandbox's origin, and so is no change")
	require.Equal(t, box.Origin, box.Head)

	req := lifecycle.Request{Name: "failed", Git: "git.example/team/missing"}
	_, _, err = plane.Lifecycle.Create(t.Context(), plane.Caller, req)
	requireCode(t, errdefs.CloneFailed, err, "repository not found")
	_, err = plane.Sandboxes.Get(t.Context(), plane.Caller, "failed")
	requireCode(t, errdefs.SandboxNotFound, err, "failed")
}

func TestAWarmRunnerIsUsedUnlessItHasDied(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t, controltest.WithConfig(func(c *control.Config) {
			c.PoolSize = 1
			c.PoolMax = 1
		}))
		warmRunner := func() string {
			time.Sleep(time.Second)
			runners, err := plane.Host.List(t.Context())
			require.NoError(t, err)
			require.Len(t, runners, 1)
			return runners[0]
		}
		createAndDelete := func() *sandbox.Sandbox {
			box := plane.Create(lifecycle.Request{})
			require.Equal(t, "ok\n", plane.Run(box.ID, "echo ok"))
			require.NoError(t, plane.Lifecycle.Delete(t.Context(), plane.Caller, box.ID))
			return box
		}
		createAndDelete()

		warm := warmRunner()
		require.Equal(t, warm, createAndDelete().Runner)

		warm = warmRunner()
		plane.Host.Runner(warm).Kill()
		require.NotEqual(t, warm, createAndDelete().Runner)
	})
}

func TestACreateDoesNotWaitOutAnOutageOfTheDatabase(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		plane.Host.BeforeClaim(func(string) { plane.Faults.FailAlways(controltest.ReadSandbox) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, _, err := plane.Lifecycle.Create(ctx, plane.Caller, lifecycle.Request{Name: "late"})
		require.True(t, errdefs.Is(err, errdefs.Unavailable), err)

		plane.Faults.Disarm()
		require.Equal(t, "ok\n", plane.Run("late", "echo ok"), "the start goes on when the database is back")
	})
}
