package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
)

// launcherOf returns a launcher that has seen one ready pod, and whose watch tells it nothing more.
func launcherOf(t *testing.T, id string, firstProcess *httptest.Server) *Launcher {
	t.Helper()
	apiServer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(apiServer.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	const format = `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: %q}}]}`
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf([]byte("---\n"), format, apiServer.URL), 0o600))
	t.Setenv("KUBECONFIG", kubeconfig)
	api, err := connect("sandboxes")
	require.NoError(t, err)

	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, firstProcess.Listener.Addr().String())
	}
	pods := &http.Client{Transport: &http.Transport{DialTLSContext: dial}}
	l := &Launcher{api: api, pods: pods, traces: map[string]*trace{}}
	isReady := core.PodCondition{Type: core.PodReady, Status: core.ConditionTrue}
	status := core.PodStatus{PodIP: "127.0.0.1", Conditions: []core.PodCondition{isReady}}
	l.observe(&core.Pod{ObjectMeta: meta.ObjectMeta{Name: id}, Status: status}, false)
	return l
}

// The pod outlasts Remove by a moment, and the watch tells of the deletion at any time after that.
func TestARemovedRunnerIsGoneAtOnce(t *testing.T) {
	const id = "runner"
	firstProcess := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(pod.Status{Status: launcher.Status{Alive: false}})
	}))
	defer firstProcess.Close()
	l := launcherOf(t, id, firstProcess)
	requireGone := func(gone bool, when string) {
		status, err := l.Inspect(t.Context(), id)
		require.NoError(t, err, when)
		require.False(t, status.Alive, when)
		require.Equal(t, gone, status.Gone, when)
	}

	requireGone(false, "when the runner has only been stopped")
	require.NoError(t, l.Remove(t.Context(), id))
	requireGone(true, "while the pod still answers")
	firstProcess.Close()
	requireGone(true, "before the watch has told of the deletion")
	left, err := l.Stop(t.Context(), id)
	require.NoError(t, err)
	require.Nil(t, left)
}
