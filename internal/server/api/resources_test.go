package api_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestASandboxReportsTheSettingsThatItWasCreatedWith(t *testing.T) {
	t.Parallel()
	client := servertest.New(t).Client
	ctx := t.Context()
	req := paddock.CreateRequest{
		Name:          "box",
		CPUs:          0.5,
		Memory:        300 * paddock.MiB,
		Disk:          2 * paddock.GiB,
		Processes:     77,
		MaxBackground: 3,
		TTL:           paddock.Hour,
		Idle:          new(5 * paddock.Minute),
		OnExpire:      "delete",
		Labels:        map[string]string{"purpose": "test"},
		Allow:         []string{"allowed.test"},
		Deny:          []string{"denied.test"},
		Budget:        paddock.Budget{MaxConnections: 5, MaxNames: 6, MaxBandwidth: paddock.MiB},
	}
	box, err := client.Create(ctx, req)
	require.NoError(t, err)
	assert.True(t, box.Created)
	assert.Equal(t, "running", box.State)
	assert.InDelta(t, req.CPUs, box.CPUs, 0)
	assert.Equal(t, req.Memory, box.Memory)
	assert.Equal(t, req.Disk, box.Disk)
	assert.Equal(t, req.Processes, box.Processes)
	assert.Equal(t, req.MaxBackground, box.MaxBackground)
	assert.Equal(t, time.Hour, box.ExpiresAt.Sub(box.CreatedAt))
	assert.Equal(t, *req.Idle, box.Idle)
	assert.Equal(t, req.OnExpire, box.OnExpire)
	assert.Equal(t, req.Labels, box.Labels)

	network, err := box.Network(ctx)
	require.NoError(t, err)
	assert.Equal(t, req.Budget, network.Budget)
	wantRules := []paddock.Rule{{Action: "deny", Rule: "denied.test"}, {Action: "allow", Rule: "allowed.test"}}
	assert.Equal(t, wantRules, network.Rules)

	again, err := client.Create(ctx, req)
	require.NoError(t, err)
	assert.False(t, again.Created)
	assert.Equal(t, box.ID, again.ID)

	network, err = box.UpdateNetwork(ctx, paddock.NetworkChange{Rules: []paddock.Rule{}})
	require.NoError(t, err)
	assert.Empty(t, network.Rules)

	updated, err := box.Update(ctx, paddock.UpdateRequest{
		Name:   new("renamed"),
		Labels: map[string]*string{"purpose": nil},
		TTL:    new(paddock.Duration(0)),
	})
	require.NoError(t, err)
	assert.Equal(t, "renamed", updated.Name)
	assert.Equal(t, map[string]string{}, updated.Labels)
	assert.Nil(t, updated.ExpiresAt)
}

func TestASandboxIsRewoundPausedAndResumed(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	ctx := t.Context()
	server.Run(box.ID, "echo before > /tmp/file")
	snap, err := box.Snapshot(ctx, paddock.SnapshotRequest{Name: "snap"})
	require.NoError(t, err)
	require.True(t, snap.Memory)
	server.Run(box.ID, "echo after > /tmp/file")

	part := send(t, server, "GET /v1/snapshots/snap/files?path=/tmp/file&offset=1&length=3", "")
	require.Equal(t, "efo", part.body)
	require.Equal(t, "attachment", part.header.Get("Content-Disposition"))
	changes, err := box.Changes(ctx, paddock.ChangesRequest{From: "snap", Path: "/tmp/file", Diffs: true})
	require.NoError(t, err)
	require.Len(t, changes, 1)
	require.Contains(t, changes[0].Diff, "-before\n+after\n")

	rewound, err := box.Rewind(ctx, paddock.RewindRequest{Snapshot: "snap"})
	require.NoError(t, err)
	require.Equal(t, snap.ID, rewound.Snapshot)
	paused, err := box.Pause(ctx)
	require.NoError(t, err)
	require.Equal(t, "paused", paused.State)
	connected, err := server.Client.Connect(ctx, "box")
	require.NoError(t, err)
	require.Equal(t, "running", connected.State)
	require.Equal(t, "before\n", server.Run(box.ID, "cat /tmp/file"))
}

func TestSandboxesAndVolumesHaveTheSameFileOperations(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	ctx := t.Context()
	_, err := server.Client.CreateVolume(ctx, paddock.VolumeRequest{Name: "data"})
	require.NoError(t, err)

	for _, files := range []*paddock.Files{box.Files, server.Client.VolumeFiles("data")} {
		dir, err := files.Mkdir(ctx, "/tmp/dir", 0o750)
		require.NoError(t, err)
		require.Equal(t, paddock.TypeDirectory, dir.Type)

		written, err := files.WriteFrom(ctx, "/tmp/dir/a", strings.NewReader("\x00\xff"), 0o600)
		require.NoError(t, err)
		require.Equal(t, paddock.Mode(0o600), written.Mode)
		changed, err := files.Chmod(ctx, "/tmp/dir/a", 0o640)
		require.NoError(t, err)
		require.Equal(t, paddock.Mode(0o640), changed.Mode)

		const notUTF8 = "/tmp/dir/caf\xe9"
		moved, err := files.Move(ctx, "/tmp/dir/a", notUTF8, false)
		require.NoError(t, err)
		require.Equal(t, notUTF8, moved.ExactPath())
		content, err := files.Read(ctx, notUTF8)
		require.NoError(t, err)
		require.Equal(t, "\x00\xff", string(content))

		require.Error(t, files.Remove(ctx, "/tmp/dir"))
		require.NoError(t, files.RemoveAll(ctx, "/tmp/dir"))
		_, err = files.Stat(ctx, "/tmp/dir")
		require.Equal(t, "file_not_found", paddock.ErrorCode(err))
	}
}

func TestAKeyWorksWithinItsScopesUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	server := servertest.New(t)
	ctx := t.Context()
	key, err := server.Client.CreateKey(ctx, paddock.KeyRequest{Name: "reader", Scopes: []string{"read"}})
	require.NoError(t, err)
	reader := server.ClientFor(key.Secret)

	me, err := reader.Me(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"read"}, me.Key.Scopes)
	require.Empty(t, me.Key.Secret)
	_, err = reader.Create(ctx, paddock.CreateRequest{})
	require.Equal(t, "forbidden", paddock.ErrorCode(err))

	errFound := errors.New("found the denied request")
	filter := paddock.AuditFilter{Actor: key.ID, Outcome: "denied"}
	require.ErrorIs(t, server.Client.FollowAudit(ctx, filter, func(event paddock.AuditEvent) error {
		assert.Equal(t, "POST /v1/sandboxes", event.Target)
		return errFound
	}), errFound)

	require.NoError(t, server.Client.RevokeKey(ctx, key.ID))
	_, err = reader.Me(ctx)
	require.Equal(t, "unauthenticated", paddock.ErrorCode(err))
}

func TestAQuotaIsReturnedAsItWasSet(t *testing.T) {
	t.Parallel()
	server, _ := newSandbox(t)
	quota := paddock.Quota{Sandboxes: 2, CPUs: 8, Memory: 8 * paddock.GiB, Period: "day"}
	status, err := server.Client.SetQuota(t.Context(), server.Caller.Team, quota)
	require.NoError(t, err)
	require.Equal(t, quota, status.Quota)
	require.Equal(t, 1, status.Used.Sandboxes)
}

func TestACellsResultIsSplitByMediaType(t *testing.T) {
	t.Parallel()
	box, err := servertest.New(t).Client.Create(t.Context(), paddock.CreateRequest{Template: "code"})
	require.NoError(t, err)
	code := `echo text; value '{"text/html": "<b>", "image/png": "AQI=", "image/jpeg": 5, "audio/wav": "x"}'`
	cell, err := box.StartCode(t.Context(), paddock.CodeRequest{Code: code})
	require.NoError(t, err)

	var outputs []paddock.CellOutput
	ended, err := cell.Follow(t.Context(), func(output paddock.CellOutput) error {
		outputs = append(outputs, output)
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, "ended", ended.State)
	want := &paddock.Result{
		Main:  true,
		HTML:  "<b>",
		PNG:   []byte{1, 2},
		Extra: map[string]json.RawMessage{"image/jpeg": []byte(`5`), "audio/wav": []byte(`"x"`)},
	}
	require.Equal(t, []paddock.CellOutput{{Stdout: "text\n"}, {Result: want}}, outputs)
}

func TestABatchIsFollowedFromAnyResult(t *testing.T) {
	t.Parallel()
	client := servertest.New(t).Client
	batch, err := client.StartBatch(t.Context(), paddock.BatchRequest{
		Concurrency: 1,
		Tasks:       []paddock.Task{{ID: "passes", Command: "true"}, {ID: "fails", Command: "exit 3"}},
	})
	require.NoError(t, err)
	batch, err = client.FollowBatch(t.Context(), batch.ID, 0, nil)
	require.NoError(t, err)
	require.Equal(t, map[string]int{paddock.TaskPassed: 1, paddock.TaskFailed: 1}, batch.Counts)

	var followed []paddock.TaskResult
	_, err = client.FollowBatch(t.Context(), batch.ID, 1, func(result paddock.TaskResult) error {
		followed = append(followed, result)
		return nil
	})
	require.NoError(t, err)
	listed, err := client.BatchResults(t.Context(), batch.ID)
	require.NoError(t, err)
	require.Equal(t, listed[1:], followed)
}
