package mtls_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

func newIdentity(t *testing.T, seed byte, name string) *mtls.Identity {
	t.Helper()
	authority, err := mtls.NewAuthority(bytes.Repeat([]byte{seed}, 32))
	require.NoError(t, err)
	id, err := authority.Identity(name)
	require.NoError(t, err)
	return id
}

// call serves as server, and makes a request as client that expects the server to have the name wantName.
func call(t *testing.T, client, server *mtls.Identity, wantName string) error {
	t.Helper()
	listener, err := mtls.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	go server.Serve(t.Context(), listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), nil)

	httpClient := mtls.NewHTTPClient(func(ctx context.Context, host string) (net.Conn, error) {
		return client.Dial(ctx, host, wantName)
	})
	body, err := rpc.Do(t.Context(), httpClient, "the peer", http.MethodGet, "https://"+listener.Addr().String(), nil)
	if err != nil {
		return err
	}
	return body.Close()
}

func TestOnlyReplicasCanCallAndOnlyTheNamedPeerCanAnswer(t *testing.T) {
	replica := newIdentity(t, 1, mtls.Control)
	otherReplica := newIdentity(t, 1, mtls.Control)
	runner := newIdentity(t, 1, "runner")
	otherRunner := newIdentity(t, 1, "other")
	node := newIdentity(t, 1, mtls.Node)
	foreignReplica := newIdentity(t, 2, mtls.Control)

	require.NoError(t, call(t, replica, runner, "runner"))
	require.NoError(t, call(t, otherReplica, replica, mtls.Control), "replicas trust each other from the seed alone")

	require.ErrorContains(t, call(t, replica, otherRunner, "runner"), "not runner", "a pod has another pod's address")
	require.Error(t, call(t, replica, runner, mtls.Control), "a pod impersonates a replica")
	require.Error(t, call(t, runner, otherRunner, "other"), "a pod calls another pod")
	require.Error(t, call(t, runner, replica, mtls.Control), "a pod calls a replica")
	require.Error(t, call(t, node, runner, "runner"), "a node calls a pod")
	require.Error(t, call(t, foreignReplica, runner, "runner"), "a replica of another installation calls a pod")
}
