package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// A busy sandbox gets an automatic checkpoint every minute, so nothing in it may notice one.
func TestADownloadGoesOnThroughCheckpoints(t *testing.T) {
	t.Parallel()
	lines := make(chan string, 1)
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case line := <-lines:
				fmt.Fprintln(w, line)
				_ = http.NewResponseController(w).Flush() // The guest notices a line that is missing.
			case <-r.Context().Done():
				return
			}
		}
	})
	box := createOn(t, newTeam(t), paddock.CreateRequest{Allow: []string{host}})
	startBackground(t, box, "curl -sSN https://"+host+" >download 2>&1; echo ended >>download")

	want := ""
	for i := range 3 {
		if i > 0 {
			snapshot(t, box, paddock.SnapshotRequest{})
		}
		lines <- fmt.Sprint("line ", i)
		want += fmt.Sprintln("line", i)
		script := fmt.Sprintf("until grep -qsE 'line %d|ended' download; do sleep 0.02; done; cat download", i)
		require.Equal(t, want, run(t, box, paddock.CommandRequest{Script: script}).Stdout)
	}
}
