package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The package test/lifecycle injects a failure at every step of these operations. These tests use real sandboxes.

func TestARefusedRewindChangesNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_MAX_SANDBOXES=2")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, box, "echo past >f")
	past := paddock.RewindRequest{Snapshot: snapshot(t, box, paddock.SnapshotRequest{}).ID}
	sh(t, box, "echo present >f")
	pause(t, box)

	first := createOn(t, s.Client, paddock.CreateRequest{})
	second := createOn(t, s.Client, paddock.CreateRequest{})
	requireCode(t, "host_full", errOf(box.Rewind(t.Context(), past)))
	require.NoError(t, second.Delete(t.Context()))
	cli(t, s, "", "quota", "set", "default", "--sandboxes", "1")
	requireCode(t, "quota_exceeded", errOf(box.Rewind(t.Context(), past)))
	require.NoError(t, first.Delete(t.Context()))
	require.Equal(t, "present", sh(t, box, "cat f"))

	rewind(t, box, past)
	require.Equal(t, "past", sh(t, box, "cat f"), "a running sandbox needs no second place in the quota")
}

func TestARewindToADamagedSnapshotLeavesASandboxWithAVolumeRunning(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, mountRequest(newVolume(t, s.Client, 0), false))
	sh(t, box, "head -c 3m /dev/urandom >f")
	before := packsOf(s)
	damaged := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	pack, content := largestNewPack(t, s, before)
	sh(t, box, "echo present >f")
	snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	flipped := []byte(content)
	flipped[len(flipped)/2] ^= 1
	require.NoError(t, os.WriteFile(pack, flipped, 0o600))
	fingerprint := startCounter(t, box, 1<<20)

	requireCode(t, "snapshot_damaged", errOf(box.Rewind(t.Context(), paddock.RewindRequest{Snapshot: damaged.ID})))
	now := info(t, box)
	require.Equal(t, "running", now.State)
	require.EqualValues(t, 1, now.Epoch)
	require.Equal(t, "present", sh(t, box, "cat f"))
	require.Equal(t, "1"+fingerprint, addToCounter(t, box, 1))
}

func TestAForkIsAtomicWhenAChildIsDeleted(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	parent := createOn(t, client, paddock.CreateRequest{})
	forked := make(chan error, 1)
	go func() { forked <- errOf(parent.Fork(t.Context(), paddock.ForkRequest{Count: 8})) }()
	var listed []string
	await(t, "the children's records", func() bool {
		listed = idsOf(t, client, paddock.ListFilter{})
		return len(listed) > 1
	})
	require.NoError(t, client.Sandbox(listed[len(listed)-1]).Delete(t.Context()))

	// The fork succeeds only if the last child had started before the delete arrived.
	err := <-forked
	left := idsOf(t, client, paddock.ListFilter{})
	if err == nil {
		require.Len(t, left, 1+7)
	} else {
		require.ErrorContains(t, err, "no fork was made")
		require.Equal(t, []string{parent.ID}, left)
	}
	for _, id := range left {
		require.NoError(t, client.Sandbox(id).Delete(t.Context()))
	}
}

func TestAPausedSandboxIsCopiedWithoutResuming(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	fingerprint := startCounter(t, box, 1<<20)
	addToCounter(t, box, 5)
	sh(t, box, "echo kept >f")
	pause(t, box)

	whole := snapshot(t, box, paddock.SnapshotRequest{})
	files := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	copies := append(fork(t, box, paddock.ForkRequest{Count: 2}),
		createOn(t, shared.Client, paddock.CreateRequest{From: whole.ID}))
	now := info(t, box)
	require.Equal(t, "paused", now.State)
	require.EqualValues(t, 1, now.Epoch)

	require.NoError(t, box.Delete(t.Context()))
	for _, copied := range copies {
		require.Equal(t, "6"+fingerprint, addToCounter(t, copied, 1))
	}
	require.False(t, files.Memory)
	require.Less(t, files.Size, whole.Size)
	require.Equal(t, "kept",
		sh(t, createOn(t, shared.Client, paddock.CreateRequest{From: files.ID}), "! pgrep python3 && cat f"))
}

func TestACreateWithAnExistingNameMustMatchItsSettings(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	secret := paddock.SecretRequest{Name: "TOKEN", Value: "the-real-value", Scope: []string{"api.mock.test"}}
	require.NoError(t, errOf(client.SetSecret(t.Context(), secret)))
	original := func() paddock.CreateRequest {
		return paddock.CreateRequest{
			Name: "w", Allow: []string{"a.mock.test", "b.mock.test"}, TTL: paddock.Hour,
			Env: map[string]string{"V": "first-password"}, Labels: map[string]string{"job": "1"},
		}
	}
	box := createOn(t, client, original())
	requireSame := func(req paddock.CreateRequest) {
		t.Helper()
		again, err := client.Create(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, box.ID, again.ID)
		require.False(t, again.Created)
	}
	pause(t, box)

	for difference, change := range map[string]func(*paddock.CreateRequest){
		"its template is base and not code": func(r *paddock.CreateRequest) { r.Template = "code" },
		"not deny a.mock.test":              func(r *paddock.CreateRequest) { r.Deny = []string{"a.mock.test"} },
		"network rules is allow a.mock":     func(r *paddock.CreateRequest) { r.Allow = nil },
		"other secrets":                     func(r *paddock.CreateRequest) { r.Secrets = []string{"TOKEN"} },
		"memory is 1.0 GiB and not 512 MiB": func(r *paddock.CreateRequest) { r.Memory = 512 * paddock.MiB },
		"variable V":                        func(r *paddock.CreateRequest) { r.Env["V"] = "second-password" },
		"label job":                         func(r *paddock.CreateRequest) { r.Labels["job"] = "2" },
		"ttl is 1h0m0s and not none":        func(r *paddock.CreateRequest) { r.TTL = 0 },
		"expiry is pause and not delete":    func(r *paddock.CreateRequest) { r.OnExpire = "delete" },
		"repository is none":                func(r *paddock.CreateRequest) { r.Git = "https://github.com/a/b" },
	} {
		req := original()
		change(&req)
		_, err := client.Create(t.Context(), req)
		requireCode(t, "conflict", err)
		require.ErrorContains(t, err, difference)
		require.NotContains(t, err.Error(), "password")
	}
	require.Equal(t, "paused", info(t, box).State, "a create that is refused wakes nothing")
	refused := connectMCP(t, overHTTP(client, "name=w&deny=a.mock.test"), withSessions).use("list_files", nil, true)
	require.Contains(t, refused[0], "exists with other settings")

	requireSame(paddock.CreateRequest{Name: "w"})
	reordered := original()
	reordered.Allow = []string{"b.mock.test", "a.mock.test"}
	requireSame(reordered)

	// A script that creates a sandbox and then adds network rules can be run again, unless one of the original rules has
	// been removed.
	require.NoError(t, errOf(box.UpdateNetwork(t.Context(), paddock.NetworkChange{Allow: []string{"c.mock.test"}})))
	requireSame(original())
	require.NoError(t, errOf(box.UpdateNetwork(t.Context(), paddock.NetworkChange{Remove: []string{"a.mock.test"}})))
	requireCode(t, "conflict", errOf(client.Create(t.Context(), original())))
}
