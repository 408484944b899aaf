package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// node is testdata/tree.py's description of one path. Only a difference in Kind counts as a change.
type node struct{ Name, Kind, Rest, Accessed string }

func treeScript(t *testing.T, box *paddock.Sandbox, args ...string) string {
	t.Helper()
	result := run(t, box, paddock.CommandRequest{
		Argv:      append([]string{"python3", "-"}, args...),
		Stdin:     readLocal(t, "testdata/tree.py"),
		User:      "root",
		MaxOutput: new(16 * paddock.MiB),
	})
	require.True(t, result.OK(), result.Stderr)
	return result.Stdout
}

func describeTree(t *testing.T, box *paddock.Sandbox, accessed bool) (tree map[string]node) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(treeScript(t, box, "describe")), &tree))
	for key, n := range tree {
		// A read is not a change, so a later snapshot keeps the earlier access time.
		if !accessed {
			n.Accessed = ""
			tree[key] = n
		}
	}
	return tree
}

func diskUsed(t *testing.T, box *paddock.Sandbox) paddock.Size {
	t.Helper()
	usage, err := box.Usage(t.Context())
	require.NoError(t, err)
	return usage.Disk
}

// Each round continues from the previous round, in the same sandbox or in a restored copy, so that the snapshots have
// every kind of parent.
func TestFileSnapshotsMatchTheLiveTree(t *testing.T) {
	t.Parallel()
	for seed := range 3 {
		live := newBox(t)
		var before map[string]node
		var previous string
		for round := range 4 {
			treeScript(t, live, "churn", fmt.Sprint(seed, ".", round))
			snap := ""
			if round%2 == 0 {
				snap = snapshot(t, live, paddock.SnapshotRequest{FilesOnly: true}).ID
			} else {
				changes(t, live, paddock.ChangesRequest{Path: "/nowhere"}) // This takes an automatic snapshot.
				snap = info(t, live).Head
			}
			restored := createOn(t, shared.Client, paddock.CreateRequest{From: snap})
			require.LessOrEqual(t, diskUsed(t, restored), diskUsed(t, live)+paddock.MiB, "holes stay holes")
			want := describeTree(t, live, round == 0)
			require.Equal(t, want, describeTree(t, restored, round == 0), "seed %d, round %d", seed, round)
			if before != nil {
				requireChanges(t, live, paddock.ChangesRequest{From: previous, To: snap}, before, want)
			}
			before = want
			previous = snap
			if round == 2 {
				live = restored
			}
		}
	}
}

func requireChanges(t *testing.T, box *paddock.Sandbox, req paddock.ChangesRequest, before, after map[string]node) {
	t.Helper()
	want := map[string]string{}
	got := map[string]string{}
	for key := range before {
		want[key] = paddock.Removed
	}
	for key, n := range after {
		old, existed := before[key]
		switch {
		case !existed:
			want[key] = paddock.Added
		case old.Kind == n.Kind:
			delete(want, key)
		default:
			want[key] = paddock.Changed
		}
	}
	all, err := box.Changes(t.Context(), req)
	require.NoError(t, err)
	for _, c := range all {
		got[hex.EncodeToString([]byte((&paddock.Entry{Path: c.Path, RawPath: c.RawPath}).ExactPath()))] = c.Type
	}
	require.NotEmpty(t, want)
	require.Equal(t, want, got)
}

func TestASnapshotSeesWritesThroughAMapping(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	// One file is new, and the other comes from the template.
	writer := start(t, box, paddock.CommandRequest{StdinOpen: true, Argv: []string{"python3", "-uc", `import mmap, sys
open("new", "w").write("." * 9); files = [open(name, "r+b") for name in ("new", ".profile")]
maps = [mmap.mmap(f.fileno(), 0) for f in files]
for line in sys.stdin:
    for m in maps: m[0] = ord(line[0])
    print(line)`}})
	for _, letter := range []string{"A", "B", "C", "D"} {
		input := writer.Stdin(t.Context())
		require.NoError(t, errOf(fmt.Fprintln(input, letter)))
		awaitOutput(t, writer, letter)
		if letter == "D" {
			require.NoError(t, input.Close())
			require.NoError(t, errOf(writer.Wait(t.Context())))
		}
		files := shared.Client.SnapshotFiles(snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true}).ID)
		for _, name := range []string{"new", ".profile"} {
			content, err := files.Read(t.Context(), name)
			require.NoError(t, err)
			require.Equal(t, letter, string(content[:1]), name)
		}
	}
}

func TestATreeDeeperThanPathMaxIsRestored(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	step := strings.Repeat("d", 200)
	descend := "import os\nfor _ in range(40): os.makedirs('" + step + "', exist_ok=True); os.chdir('" + step + "')\n"
	python := func(box *paddock.Sandbox, script string) string {
		return sh(t, box, "python3 - <<END\n"+descend+script+"\nEND")
	}
	python(box, "open('f', 'w').write('bottom'); os.link('f', 'g')")
	restored := createOn(t, shared.Client,
		paddock.CreateRequest{From: snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true}).ID})
	require.Equal(t, "bottom 2", python(restored, "print(open('g').read(), os.stat('f').st_nlink)"))
}
