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

func identity(t *testing.T, seed byte, name string) *mtls.Identity {
	t.Helper()
	authority, err := mtls.NewAuthority(bytes.Repeat([]byte{seed}, 32))
	require.NoError(t, err)
	id, err := authority.Identity(name)
	require.NoError(t, err)
	return id
}

func TestOnlyControlCallsAndOnlyWhomItMeans(t *testing.T) {
	call := func(server, client *mtls.Identity, meant string) error {
		listener, err := mtls.Listen(t.Context(), "127.0.0.1:0")
		require.NoError(t, err)
		go server.Serve(t.Context(), listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), nil)
		body, err := rpc.Do(t.Context(), mtls.NewHTTPClient(func(ctx context.Context, host string) (net.Conn, error) { return client.Dial(ctx, host, meant) }),
			"it", http.MethodGet, "https://"+listener.Addr().String(), nil)
		if err == nil {
			err = body.Close()
		}
		return err
	}
	control := identity(t, 1, mtls.Control)
	runner := identity(t, 1, "runner")
	other := identity(t, 1, "other")
	require.NoError(t, call(runner, control, "runner"))
	require.NoError(t, call(control, identity(t, 1, mtls.Control), mtls.Control), "replicas agree with nothing exchanged")
	require.ErrorContains(t, call(other, control, "runner"), "not runner", "a pod has taken over another's address")
	require.Error(t, call(runner, control, mtls.Control), "a pod passes for a replica")
	require.Error(t, call(other, runner, "other"), "a pod calls another")
	require.Error(t, call(control, runner, mtls.Control), "a pod calls a replica")
	require.Error(t, call(runner, identity(t, 1, mtls.Node), "runner"), "a node calls a pod")
	require.Error(t, call(runner, identity(t, 2, mtls.Control), "runner"), "another installation calls")
}
