package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func rewind(t *testing.T, box *paddock.Sandbox, req paddock.RewindRequest) *paddock.RewindResult {
	t.Helper()
	result, err := box.Rewind(t.Context(), req)
	require.NoError(t, err)
	require.Equal(t, []string{box.ID, "running"}, []string{result.Sandbox.ID, result.Sandbox.State})
	return result
}

func TestARewindCanBeUndone(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	fingerprint := startCounter(t, box, 1<<20)
	sh(t, box, "echo past >f")
	past := snapshot(t, box, paddock.SnapshotRequest{})
	files := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	addToCounter(t, box, 7)
	sh(t, box, "echo present >f; touch new")

	back := rewind(t, box, paddock.RewindRequest{Snapshot: past.ID})
	require.True(t, back.Memory)
	require.Equal(t, []string{"0" + fingerprint, "f\npast"}, []string{addToCounter(t, box, 0), sh(t, box, "ls; cat f")})
	between := time.Now()
	time.Sleep(3 * time.Second)
	rewind(t, box, paddock.RewindRequest{Snapshot: back.Undo})
	require.Equal(t, []string{"7" + fingerprint, "f\nnew\npresent"},
		[]string{addToCounter(t, box, 0), sh(t, box, "ls; cat f")})

	// At that time the sandbox had been rewound to the past snapshot, although the latest snapshot before that time holds
	// the present state.
	require.Equal(t, past.ID, rewind(t, box, paddock.RewindRequest{Ago: paddock.Duration(time.Since(between))}).Snapshot)
	pause(t, box)
	undo := info(t, box).Head
	back = rewind(t, box, paddock.RewindRequest{Snapshot: files.ID})
	require.Equal(t, []any{false, undo}, []any{back.Memory, back.Undo})
	require.Equal(t, "past", sh(t, box, "! pgrep python3 && cat f"))

	epoch := info(t, box).Epoch
	for code, req := range map[string]paddock.RewindRequest{
		"snapshot_not_found": {Ago: paddock.Hour},
		"invalid_request":    {Snapshot: snapshot(t, newBox(t), paddock.SnapshotRequest{FilesOnly: true}).ID},
	} {
		requireCode(t, code, errOf(box.Rewind(t.Context(), req)))
	}
	for range 2 {
		require.Equal(t, http.StatusOK,
			call(t, "POST /v1/sandboxes/"+box.ID+"/rewind", `{"snapshot":"`+past.ID+`"}`, "Idempotency-Key", box.ID).StatusCode)
		require.Equal(t, epoch+1, info(t, box).Epoch, "only one of all these did anything")
	}
}

func TestARewindKeepsCurrentRulesAndListsSideEffects(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	withdrawn := serve(hello)
	kept := serve(hello)
	socket := serve(greetAndEcho)
	secret := serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer the-real-value")
	})
	require.NoError(t, errOf(client.SetSecret(t.Context(), paddock.SecretRequest{
		Name:  "TOKEN",
		Value: "the-real-value",
		Scope: []string{secret},
	})))
	box := createOn(t, client, paddock.CreateRequest{
		Allow:   []string{withdrawn, kept, socket, secret},
		Secrets: []string{"TOKEN"},
	})
	const beforeSnapshot = `echo "curl -s -H 'Authorization: Bearer $TOKEN' https://%s" >call; sh call; ` +
		`curl -so/dev/null -d early https://%s`
	require.Equal(t, "true", sh(t, box, fmt.Sprintf(beforeSnapshot, secret, kept)))
	snap := snapshot(t, box, paddock.SnapshotRequest{})

	const afterSnapshot = `curl -s https://%s/read; curl -s -d x https://%[1]s/pay; curl -s -XDELETE https://%s/row; ` +
		`curl -s -d x https://refused.mock.test
		curl -sm1 --http1.1 -H Connection:Upgrade -H Upgrade:websocket -H Sec-WebSocket-Version:13 ` +
		`-H Sec-WebSocket-Key:AAAAAAAAAAAAAAAAAAAAAA== https://%s/live; true`
	sh(t, box, fmt.Sprintf(afterSnapshot, kept, withdrawn, socket))
	require.NoError(t, errOf(box.UpdateNetwork(t.Context(), paddock.NetworkChange{
		Remove: []string{withdrawn, socket},
		Revoke: []string{"TOKEN"},
	})))
	result := rewind(t, box, paddock.RewindRequest{Snapshot: snap.ID})
	var effects []string
	for _, e := range result.Effects {
		effects = append(effects, fmt.Sprint(e.Target, " ", e.Status))
	}
	require.Equal(t, []string{
		"POST https://" + kept + "/pay 200",
		"DELETE https://" + withdrawn + "/row 200",
		"GET https://" + socket + "/live 101",
	}, effects)
	require.Equal(t, 3, result.TotalEffects)
	require.Equal(t, "false 403 200", sh(t, box,
		fmt.Sprintf("echo $TOKEN $(sh call) $(curl -so/dev/null -w '%%{http_code} ' https://%s -o/dev/null https://%s)",
			withdrawn, kept)))
}

func TestACursorFromBeforeARewindIsRefused(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	command := startBackground(t, box, "while :; do head -c6 /dev/urandom | base64; sleep 0.05; done")
	snap := snapshot(t, box, paddock.SnapshotRequest{})
	route := "GET /v1/sandboxes/" + box.ID + "/commands/" + command.ID
	cursor := regexp.MustCompile(`id: (\S+)`).FindStringSubmatch(call(t, route+"/events?follow=false", "").body)[1]
	epoch := call(t, route+"/output?follow=false", "").Header.Get("Paddock-Epoch")
	statuses := func() []int {
		return []int{
			call(t, route+"/events?follow=false", "", "Last-Event-ID", cursor).StatusCode,
			call(t, route+"/output?follow=false&offset=0&epoch="+epoch, "").StatusCode,
		}
	}
	pause(t, box)
	require.Equal(t, []int{http.StatusOK, http.StatusOK}, statuses(), "a pause abandons nothing")

	var out syncBuffer
	ended := make(chan error, 1)
	go func() { ended <- errOf(command.Stream(t.Context(), paddock.StreamOptions{Stdout: &out})) }()
	out.await(t, "\n")
	said := shared.CLI("rewind", box.ID, snap.ID)
	require.Contains(t, said.Stderr, "Rewound to "+snap.ID)
	require.NoError(t, errOf(shared.Client.Snapshot(t.Context(), strings.TrimSpace(said.Stdout))))
	requireCode(t, "sandbox_restarted", <-ended)
	require.Equal(t, []int{http.StatusGone, http.StatusGone}, statuses())
}
