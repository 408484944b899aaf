package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func fork(t *testing.T, box *paddock.Sandbox, req paddock.ForkRequest) []*paddock.Sandbox {
	t.Helper()
	children, err := box.Fork(t.Context(), req)
	require.NoError(t, err)
	for _, child := range children {
		t.Cleanup(func() { require.NoError(t, child.Delete(context.Background())) })
	}
	return children
}

func TestForksInheritStateAndThenDiverge(t *testing.T) {
	t.Parallel()
	parent := createOn(t, shared.Client, paddock.CreateRequest{
		Labels: map[string]string{"a": "1"},
		Env:    map[string]string{"V": "v"},
		TTL:    paddock.Hour,
	})
	fingerprint := startCounter(t, parent, 1<<20)
	addToCounter(t, parent, 100)
	sh(t, parent, "echo before >f; echo 10.1.1.1 mine | sudo tee -a /etc/hosts")
	port, err := parent.OpenPort(t.Context(), paddock.PortRequest{Port: 8000})
	require.NoError(t, err)
	var out syncBuffer
	attached := start(t, parent,
		paddock.CommandRequest{Script: "echo one; until [ -e go ]; do sleep 0.05; done; echo two"})
	ended := make(chan error, 1)
	go func() { ended <- errOf(attached.Stream(t.Context(), paddock.StreamOptions{Stdout: &out})) }()
	out.await(t, "one")

	children := fork(t, parent, paddock.ForkRequest{Count: 3, Labels: map[string]string{"b": "2"}})
	tokens := map[string]bool{port.Token: true}
	for i, child := range children {
		require.Equal(t, fmt.Sprint(101+i, fingerprint), addToCounter(t, child, 1+i))
		const inspect = "echo $(hostname) $V $(<f) $(getent hosts mine | cut -d' ' -f1) " +
			"$(getent hosts 127.0.1.1 | awk '{print $2}'); hostname >f"
		require.Equal(t, fmt.Sprintf("%s v before 10.1.1.1 %[1]s", child.ID), sh(t, child, inspect))
		require.Equal(t, []any{parent.ID, parent.ID, map[string]string{"a": "1", "b": "2"}, parent.ExpiresAt},
			[]any{child.Parent, child.Lineage, child.Labels, child.ExpiresAt})
		ports, err := child.ListPorts(t.Context())
		require.NoError(t, err)
		tokens[ports[0].Token] = true
		require.Equal(t, []string{"changed /home/user/f"}, changes(t, child, paddock.ChangesRequest{Path: "~"}))
		require.True(t, info(t, child).Durable)
	}
	require.Len(t, tokens, 4)
	require.Equal(t, "100"+fingerprint, addToCounter(t, parent, 0))
	require.Equal(t, "before", sh(t, parent, "cat f; touch go"))
	require.NoError(t, <-ended, "the parent's stream was not disturbed")
	require.Equal(t, "one\ntwo\n", out.String())

	// A child outlives its parent, and can be forked itself.
	require.NoError(t, parent.Delete(t.Context()))
	pause(t, children[0])
	grandchild := fork(t, children[0], paddock.ForkRequest{})[0]
	require.Equal(t, "101"+fingerprint, addToCounter(t, grandchild, 0))
	require.Equal(t, []string{children[0].ID, parent.ID}, []string{grandchild.Parent, grandchild.Lineage})
}

func TestAProcessKeepsItsAddressesAndPlaceholders(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	other := serve(hello)
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer the-real-value")
	})
	require.NoError(t, errOf(client.SetSecret(t.Context(), paddock.SecretRequest{
		Name:  "TOKEN",
		Value: "the-real-value",
		Scope: []string{host},
	})))
	parent := createOn(t, client, paddock.CreateRequest{Allow: []string{other}, Secrets: []string{"TOKEN"}})
	// The script saves the current address and placeholder, as a long-running process would keep them in memory.
	sh(t, parent, fmt.Sprintf(`getent hosts %s; echo "curl -sS -m20 --resolve %s:443:$(getent hosts %[2]s | `+
		`cut -d' ' -f1) -H 'Authorization: Bearer $TOKEN' https://%[2]s" >call`, other, host))
	snap := snapshot(t, parent, paddock.SnapshotRequest{})
	child := fork(t, parent, paddock.ForkRequest{})[0]
	pause(t, parent)
	for _, box := range []*paddock.Sandbox{
		parent,
		child,
		createOn(t, client, paddock.CreateRequest{From: snap.ID, Secrets: []string{"TOKEN"}}),
	} {
		require.Equal(t, "true", sh(t, box, "sh call"))
	}
	bare := createOn(t, client, paddock.CreateRequest{From: snap.ID})
	require.NotContains(t, run(t, bare, paddock.CommandRequest{Script: "sh call"}).Stdout, "true",
		"a snapshot carries no authority")
	require.Empty(t, sh(t, bare, "echo $TOKEN"))
}

func TestAForkIsAtomic(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_MAX_SANDBOXES=3")
	box := createOn(t, s.Client, paddock.CreateRequest{Name: "box"})
	for count, code := range map[int]string{3: "host_full", 101: "invalid_request", -1: "invalid_request"} {
		requireCode(t, code, errOf(box.Fork(t.Context(), paddock.ForkRequest{Count: count})))
	}
	require.Len(t, s.Runners(), 1)
	var replies []string
	for range 2 {
		var page paddock.Page[paddock.SandboxInfo]
		res := callOn(t, s.Client.Endpoint(), "POST /v1/sandboxes/box/fork", `{"count":2}`, "Idempotency-Key", "once")
		res.decode(t, &page)
		replies = append(replies, page.Items[0].ID+" "+page.Items[1].ID)
	}
	require.Equal(t, replies[0], replies[1])
	require.ElementsMatch(t, append(strings.Fields(replies[0]), box.ID), idsOf(t, s.Client, paddock.ListFilter{}))
}
