package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func idsOf(t *testing.T, client *paddock.Client, filter paddock.ListFilter) []string {
	t.Helper()
	boxes, err := client.List(t.Context(), filter)
	require.NoError(t, err)
	ids := []string{}
	for _, box := range boxes {
		ids = append(ids, box.ID)
	}
	return ids
}

func TestNamesAndLabels(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	ctx := t.Context()
	type labels = map[string]string
	a := createOn(t, client, paddock.CreateRequest{Name: "a", Labels: labels{"job": "x,y=z' OR 1=1 --", "n": "1"}})
	b := createOn(t, client, paddock.CreateRequest{Labels: labels{"job": "x,y=z' OR 1=1 --", "n": "2"}})
	require.Equal(t, []string{a.ID, b.ID}, idsOf(t, client, paddock.ListFilter{Labels: labels{"job": a.Labels["job"]}}))
	require.Equal(t, []string{b.ID}, idsOf(t, client, paddock.ListFilter{Labels: b.Labels}))
	require.Empty(t, idsOf(t, client, paddock.ListFilter{Labels: labels{"job": "x"}}))
	require.Empty(t, idsOf(t, client, paddock.ListFilter{State: "failed"}))

	var page paddock.Page[paddock.SandboxInfo]
	callOn(t, client.Endpoint(), "GET /v1/sandboxes?limit=1", "").decode(t, &page)
	var next paddock.Page[paddock.SandboxInfo]
	callOn(t, client.Endpoint(), "GET /v1/sandboxes?limit=1&cursor="+page.NextCursor, "").decode(t, &next)
	require.Equal(t, []string{a.ID, b.ID, ""}, []string{page.Items[0].ID, next.Items[0].ID, next.NextCursor})

	require.Equal(t, a.ID, sh(t, client.Sandbox("a"), "hostname"))
	require.Equal(t, http.StatusOK, callOn(t, client.Endpoint(), "POST /v1/sandboxes", `{"name":"a"}`).StatusCode)
	requireCode(t, "conflict", errOf(b.Update(ctx, paddock.UpdateRequest{Name: new("a")})))
	info, err := b.Update(ctx, paddock.UpdateRequest{
		Name:   new("b"),
		Labels: map[string]*string{"job": nil, "new": new("v")},
	})
	require.NoError(t, err)
	require.Equal(t, labels{"n": "2", "new": "v"}, info.Labels)

	require.NoError(t, client.Sandbox("a").Delete(ctx))
	require.NoError(t, a.Delete(ctx), "a second delete is harmless")
	require.ErrorContains(t, errOf(a.Info(ctx)), "was deleted")
	require.NotEqual(t, a.ID, createOn(t, client, paddock.CreateRequest{Name: "a"}).ID)
}

func TestRacingCreatesMakeOneSandbox(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ body, key string }{
		"by name":            {`{"name":"one"}`, ""},
		"by idempotency key": {`{}`, "k"},
	} {
		t.Run(name, func(t *testing.T) {
			client := newTeam(t)
			boxes := make([]paddock.SandboxInfo, 8)
			var creates sync.WaitGroup
			for i := range boxes {
				creates.Go(func() {
					callOn(t, client.Endpoint(), "POST /v1/sandboxes", c.body, "Idempotency-Key", c.key).decode(t, &boxes[i])
				})
			}
			creates.Wait()
			ids := idsOf(t, client, paddock.ListFilter{})
			require.Len(t, ids, 1)
			for _, box := range boxes {
				require.Equal(t, []string{ids[0], "running"}, []string{box.ID, box.State})
			}
			require.NoError(t, client.Sandbox(ids[0]).Delete(t.Context()))
		})
	}
}

func TestLifetime(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	box := createOn(t, shared.Client, paddock.CreateRequest{TTL: paddock.Hour, OnExpire: "delete"})
	require.Equal(t, box.CreatedAt.Add(time.Hour), *box.ExpiresAt)
	for range 2 {
		var extended paddock.SandboxInfo
		call(t, "POST /v1/sandboxes/"+box.ID+"/extend", `{"duration": "2d"}`, "Idempotency-Key", box.ID).decode(t, &extended)
		require.Equal(t, box.CreatedAt.Add(49*time.Hour), *extended.ExpiresAt)
	}
	var extensions sync.WaitGroup
	for range 10 {
		extensions.Go(func() { assert.NoError(t, errOf(box.Extend(ctx, paddock.Hour))) })
	}
	extensions.Wait()
	info, err := box.Info(ctx)
	require.NoError(t, err)
	require.Equal(t, box.CreatedAt.Add(59*time.Hour), *info.ExpiresAt, "no extension is lost")

	info, err = box.Update(ctx, paddock.UpdateRequest{TTL: new(paddock.Duration(0))})
	require.NoError(t, err)
	require.Nil(t, info.ExpiresAt)

	command := start(t, box, paddock.CommandRequest{Argv: []string{"sleep", "600"}})
	require.NoError(t, errOf(box.Update(ctx, paddock.UpdateRequest{TTL: new(paddock.Second)})))
	_, err = command.Wait(ctx)
	requireCode(t, "sandbox_not_found", err)
	require.ErrorContains(t, err, "lifetime ended")
}

func TestABurstOnASmallPool(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=5", "PADDOCK_POOL_MAX=7")
	require.NoError(t, createOn(t, s.Client, paddock.CreateRequest{}).Delete(t.Context()))
	require.NoError(t, s.AwaitPools(t.Context()))
	require.Len(t, s.Runners(), 5)

	var burst sync.WaitGroup
	for i := range 20 {
		burst.Go(func() {
			box, err := s.Client.Create(t.Context(), paddock.CreateRequest{Env: map[string]string{"N": fmt.Sprint(i)}})
			if !assert.NoError(t, err) {
				return
			}
			assert.NoError(t, errOf(box.Files.Write(t.Context(), "id", []byte(box.ID))))
			for range 20 {
				content, err := box.Files.Read(t.Context(), "id")
				assert.NoError(t, err)
				assert.Equal(t, box.ID, string(content))
			}
			result, err := box.Run(t.Context(), paddock.CommandRequest{Script: "echo $HOSTNAME $N"})
			if assert.NoError(t, err) {
				assert.Equal(t, fmt.Sprintln(box.ID, i), result.Stdout)
			}
			assert.NoError(t, box.Delete(t.Context()))
		})
	}
	burst.Wait()
	require.NoError(t, s.AwaitPools(t.Context()))
	require.Len(t, s.Runners(), 5, "only the pool remains")

	require.NoError(t, createOn(t, s.Client, paddock.CreateRequest{Memory: 256 * paddock.MiB}).Delete(t.Context()))
	require.NoError(t, s.AwaitPools(t.Context()))
	await(t, "the pools to be within their bound", func() bool { return len(s.Runners()) == 7 })
}

func killRunner(t *testing.T, dir string) {
	t.Helper()
	pids := harness.Processes("paddock-runner\x00" + dir)
	require.NotEmpty(t, pids)
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	await(t, "the guest to go with its runner", func() bool { return len(harness.Processes(dir)) == 0 })
}

func TestADeadWarmRunnerIsReplaced(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	require.NoError(t, createOn(t, s.Client, paddock.CreateRequest{}).Delete(t.Context()))
	require.NoError(t, s.AwaitPools(t.Context()))
	for _, dir := range s.Runners() {
		killRunner(t, dir)
	}
	box := createOn(t, s.Client, paddock.CreateRequest{})
	require.EqualValues(t, 2, box.Epoch)
	sh(t, box, "true")
}

func TestADeadRunnerFailsAnEphemeralSandbox(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	box := createOn(t, s.Client, paddock.CreateRequest{Name: "a", Ephemeral: true})
	command := start(t, box, paddock.CommandRequest{Argv: []string{"sleep", "600"}})
	killRunner(t, s.Runners()[0])
	requireCode(t, "sandbox_failed", errOf(command.Wait(t.Context())))
	require.Equal(t, "crashed", awaitFailure(t, box).Reason)
	requireCode(t, "sandbox_failed", errOf(s.Client.Create(t.Context(), paddock.CreateRequest{Name: "a"})))
	await(t, "the runner to be cleared", func() bool { return len(s.Runners()) == 0 })
}

func TestADamagedWarmCheckpointIsRebuilt(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	createOn(t, s.Client, paddock.CreateRequest{})
	images, _ := filepath.Glob(filepath.Join(s.Home, "warm", "*", "checkpoint.img"))
	require.Len(t, images, 1)
	writeLocal(t, images[0], "damaged")
	sh(t, createOn(t, s.Client, paddock.CreateRequest{}), "true")
	require.NotEqual(t, "damaged", readLocal(t, images[0]))
}
