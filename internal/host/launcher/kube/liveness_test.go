package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
)

// newTestLauncher returns a launcher that has seen one ready pod, and whose watch reports nothing more. podServer plays
// the pod's PID 1.
func newTestLauncher(t *testing.T, id string, podServer *httptest.Server) *Launcher {
	t.Helper()
	apiServer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(apiServer.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	const format = `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: %q}}]}`
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf([]byte("---\n"), format, apiServer.URL), 0o600))
	t.Setenv("KUBECONFIG", kubeconfig)
	api, err := newAPIClient("sandboxes")
	require.NoError(t, err)

	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, podServer.Listener.Addr().String())
	}
	l := &Launcher{api: api, podClient: &http.Client{Transport: &http.Transport{DialTLSContext: dial}}}
	l.tracker.observe(newRunningPod(id, core.ConditionTrue), false)
	return l
}

func newRunningPod(id string, ready core.ConditionStatus) *core.Pod {
	return &core.Pod{
		ObjectMeta: meta.ObjectMeta{Name: id},
		Spec:       core.PodSpec{NodeName: "node-1"},
		Status: core.PodStatus{
			PodIP:      "127.0.0.1",
			Conditions: []core.PodCondition{{Type: core.PodReady, Status: ready}},
		},
	}
}

// Reporting a live runner as dead would let two copies of its sandbox run at once.
func TestAnUnreachablePodIsDeadOnlyOnceFencedAndLostByKubernetes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const id = "runner"
		l := &Launcher{options: Options{Settings: Settings{FenceTimeout: time.Minute}}}
		inspect := func(ready core.ConditionStatus) launcher.Status {
			status, err := l.inspectUnreachable(id, newRunningPod(id, ready), false, io.EOF)
			require.Equal(t, status.Alive, err != nil, "only an uncertain status comes with an error")
			return status
		}
		require.True(t, inspect(core.ConditionFalse).Alive, "the pod may still be starting")

		l.tracker.markHasDeadline(id)
		lastContact := time.Now()
		time.Sleep(time.Minute + fenceMargin)
		require.True(t, inspect(core.ConditionFalse).Alive, "the pod may not be fenced yet")

		time.Sleep(time.Second)
		require.True(t, inspect(core.ConditionTrue).Alive, "it may be the server that is cut off")
		require.Equal(t, launcher.Status{LostHost: "node-1", AliveUntil: lastContact}, inspect(core.ConditionFalse))
	})
}

// The pod outlives Remove by a moment, and the watch may report the deletion at any time after that.
func TestARemovedRunnerIsGoneAtOnce(t *testing.T) {
	const id = "runner"
	podServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(pod.Status{Status: launcher.Status{Alive: false}})
	}))
	defer podServer.Close()
	l := newTestLauncher(t, id, podServer)
	requireGone := func(gone bool, when string) {
		status, err := l.Inspect(t.Context(), id)
		require.NoError(t, err, when)
		require.False(t, status.Alive, when)
		require.Equal(t, gone, status.Gone, when)
	}

	requireGone(false, "when the runner has only been stopped")
	require.NoError(t, l.Remove(t.Context(), id))
	requireGone(true, "while the pod still answers")
	podServer.Close()
	requireGone(true, "before the watch has reported the deletion")
	files, err := l.Stop(t.Context(), id)
	require.NoError(t, err)
	require.Nil(t, files)
}
