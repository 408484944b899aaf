package e2e

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestStalledReadersUseLittleServerMemory(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, box, `mkdir -p d/many; yes 'a line that compresses well' | head -c64M >d/text; head -c30M /dev/urandom >random
		cd d/many; seq -f %0200g 10000 | xargs touch`)
	snap := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	files := "GET /v1/snapshots/" + snap.ID + "/files"

	before := harness.Kilobytes(s.PID(), "RssAnon")
	for _, route := range []string{files + "?path=d/text", files + "?path=random", files + "/archive?path=d"} {
		var stalled []io.Closer
		for range 20 {
			res, err := http.DefaultClient.Do(request(t, s.Client.Endpoint(), route, nil))
			require.NoError(t, err)
			require.Equal(t, http.StatusOK, res.StatusCode)
			stalled = append(stalled, res.Body)
		}
		// The stalled readers must not block a new reader. By the time the new reader finishes, the server has fetched all
		// that it will fetch for them.
		res, err := http.DefaultClient.Do(request(t, s.Client.Endpoint(), route, nil))
		require.NoError(t, err)
		size, err := io.Copy(io.Discard, res.Body)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		require.GreaterOrEqual(t, size, int64(30<<20))

		growth := paddock.Size(harness.Kilobytes(s.PID(), "RssAnon") - before)
		t.Logf("%s: the server grew by %s", route, growth)
		require.Less(t, growth, 256*paddock.MiB, route)
		for _, body := range stalled {
			require.NoError(t, body.Close())
		}
	}
}
