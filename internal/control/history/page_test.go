package history_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

func TestEachPageOfChangesStartsWhereTheLastEnded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "true")
	var mounts []sandbox.Mount
	for _, name := range []string{"one", "two"} {
		_, err := f.Volumes.Create(t.Context(), f.Caller, volumes.Request{Name: name})
		require.NoError(t, err)
		mounts = append(mounts, sandbox.Mount{Volume: name, Path: "/mnt/" + name})
	}
	f.box = f.Create(lifecycle.Request{Mounts: mounts})
	f.Run(f.box.ID, "touch /tmp/z /mnt/one/a /mnt/one/b /mnt/two/a /mnt/two/b")
	deep := "/tmp"
	for range 7 { // the last of these paths are too long for a cursor
		deep += "/" + strings.Repeat("d", 250)
		f.Run(f.box.ID, "mkdir "+deep)
	}

	whole, want := f.changes(history.Query{})
	require.Len(t, want, 12)
	var got []string
	var skips []int
	for page := (&history.Changes{More: true}); page.More; {
		skips = append(skips, page.Next.Skip)
		var lines []string
		page, lines = f.changes(history.Query{To: whole.To, At: page.Next, Limit: 1})
		got = slices.Concat(got, lines)
	}
	require.Equal(t, want, got)
	require.Equal(t, []int{0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0, 0}, skips)
}
