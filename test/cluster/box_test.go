//go:build slow

package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
)

// box is a sandbox that is deleted when its test finishes.
type box struct {
	*paddock.Sandbox

	t    *testing.T
	site *site
	// fingerprint is the counter's process ID and the hash of its random memory. It changes if the process restarts.
	fingerprint string
}

func (s *site) create(t *testing.T, req paddock.CreateRequest) *box {
	t.Helper()
	return s.createOn(t, s.client, req)
}

// createOn creates a sandbox through the given client. Later calls to the sandbox go through the Service.
func (s *site) createOn(t *testing.T, client *paddock.Client, req paddock.CreateRequest) *box {
	t.Helper()
	created, err := client.Create(t.Context(), req)
	require.NoError(t, err)
	b := &box{Sandbox: s.client.Sandbox(created.ID), t: t, site: s}
	b.SandboxInfo = created.SandboxInfo
	t.Cleanup(func() {
		if err := b.Delete(context.Background()); paddock.ErrorCode(err) != "sandbox_not_found" {
			require.NoError(t, err)
		}
	})
	return b
}

// sh runs a script that must succeed, and returns its trimmed output.
func (b *box) sh(script string) string {
	b.t.Helper()
	result, err := b.Run(b.t.Context(), paddock.CommandRequest{Script: script})
	require.NoError(b.t, err)
	require.True(b.t, result.OK(), "%s\n%s%s%s", script, result.Stdout, result.Stderr, result.Notice)
	return strings.TrimSpace(result.Stdout)
}

func (b *box) background(argv ...string) *paddock.Command {
	b.t.Helper()
	command, err := b.Start(b.t.Context(), paddock.CommandRequest{Argv: argv, Background: true})
	require.NoError(b.t, err)
	return command
}

func (b *box) info() *paddock.SandboxInfo {
	b.t.Helper()
	info, err := b.Info(b.t.Context())
	require.NoError(b.t, err)
	return info
}

func (b *box) snapshot() *paddock.SnapshotInfo {
	b.t.Helper()
	snap, err := b.Snapshot(b.t.Context(), paddock.SnapshotRequest{})
	require.NoError(b.t, err)
	return snap
}

func (b *box) pause() {
	b.t.Helper()
	paused, err := b.Pause(b.t.Context())
	require.NoError(b.t, err)
	require.Equal(b.t, "paused", paused.State)
}

// awaitEpoch waits until the sandbox is running at the given epoch or later. It makes no call that would wake the
// sandbox.
func (b *box) awaitEpoch(epoch int64) (now *paddock.SandboxInfo) {
	b.t.Helper()
	b.site.Await(b.t, "the sandbox to come back", func() bool {
		now = b.info()
		require.NotEqual(b.t, "failed", now.State, now.Failure)
		return now.Epoch >= epoch && now.State == "running"
	})
	return now
}

func (b *box) events(types ...string) []paddock.AuditEvent {
	b.t.Helper()
	all, err := b.site.client.ListAudit(b.t.Context(), paddock.AuditFilter{Sandbox: b.ID, Types: types})
	require.NoError(b.t, err)
	return all
}

// pod returns the sandbox's pod, which is named after the runner in its latest start event.
func (b *box) pod() core.Pod {
	b.t.Helper()
	starts := b.events("sandbox.start")
	require.NotEmpty(b.t, starts)
	pods := b.site.pods(b.t, "sandbox")
	i := slices.Index(names(pods), fmt.Sprint(starts[len(starts)-1].Details["runner"]))
	require.GreaterOrEqual(b.t, i, 0, "it has no pod")
	return pods[i]
}

func (b *box) node() *rig.Node { return b.site.Node(b.t, b.pod().Spec.NodeName) }

// ownerReplica returns the pod of the replica that supervises the sandbox. The API does not expose this, so it is read
// from the database.
func (b *box) ownerReplica() core.Pod {
	b.t.Helper()
	db, err := pgx.Connect(b.t.Context(), b.site.Database)
	require.NoError(b.t, err)
	defer db.Close(b.t.Context())
	const query = `SELECT address FROM replicas JOIN sandboxes ON keeper = replicas.id WHERE sandboxes.id = $1`
	var address string
	require.NoError(b.t, db.QueryRow(b.t.Context(), query, b.ID).Scan(&address))

	replicas := b.site.replicas(b.t)
	i := slices.IndexFunc(replicas, func(p core.Pod) bool {
		return strings.HasPrefix(strings.Trim(strings.ReplaceAll(address, "]", ""), "["), p.Status.PodIP+":")
	})
	require.GreaterOrEqual(b.t, i, 0, "no replica has the address %s", address)
	return replicas[i]
}

// counter is a program that keeps a number and some random data in memory. It adds each number that it reads from one
// named pipe, and answers through another.
const counter = `import hashlib, os
number, ballast = 0, os.urandom(4 << 20)
os.mkfifo("/tmp/answer"); os.mkfifo("/tmp/ask")
while True:
    with open("/tmp/ask") as f: number += int(f.read())
    with open("/tmp/answer", "w") as f: print(number, os.getpid(), hashlib.sha1(ballast).hexdigest(), file=f)`

// addition returns a script that adds n to the counter and prints the answer.
func addition(n int) string {
	return fmt.Sprintf("timeout 100 sh -c 'echo %d >/tmp/ask; cat /tmp/answer'", n)
}

// startCounter starts the counter at 1 and returns b.
func (b *box) startCounter() *box {
	b.t.Helper()
	b.background("python3", "-c", counter)
	b.fingerprint = strings.TrimPrefix(b.sh("until [ -p /tmp/ask ]; do sleep 0.02; done; "+addition(1)), "1")
	return b
}

// add adds n to the counter, and requires that the original process answers with sum.
func (b *box) add(n, sum int) {
	b.t.Helper()
	require.Equal(b.t, fmt.Sprint(sum, b.fingerprint), b.sh(addition(n)))
}

// requireUndisturbed fails if the sandbox has stopped or been restarted.
func (b *box) requireUndisturbed() {
	b.t.Helper()
	now := b.info()
	require.Equal(b.t, []any{"running", b.Epoch}, []any{now.State, now.Epoch}, now.Recovery)
}
