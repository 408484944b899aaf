package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func snapshot(t *testing.T, box *paddock.Sandbox, req paddock.SnapshotRequest) *paddock.SnapshotInfo {
	t.Helper()
	snap, err := box.Snapshot(t.Context(), req)
	require.NoError(t, err)
	return snap
}

func snapshotsOf(t *testing.T, client *paddock.Client, box *paddock.Sandbox, reason string) []paddock.SnapshotInfo {
	t.Helper()
	snaps, err := client.ListSnapshots(t.Context(), paddock.SnapshotFilter{Sandbox: box.ID, Reason: reason})
	require.NoError(t, err)
	return snaps
}

func teamStorage(t *testing.T, client *paddock.Client) paddock.Stored {
	t.Helper()
	storage, err := client.Storage(t.Context())
	require.NoError(t, err)
	return storage.Team
}

// changes returns one "TYPE PATH" line for each changed file.
func changes(t *testing.T, box *paddock.Sandbox, req paddock.ChangesRequest) (lines []string) {
	t.Helper()
	all, err := box.Changes(t.Context(), req)
	require.NoError(t, err)
	for _, c := range all {
		lines = append(lines, c.Type+" "+c.Path)
	}
	return lines
}

func requireStorageIntact(t *testing.T, client *paddock.Client) {
	t.Helper()
	report, err := client.CheckStorage(t.Context(), false)
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	require.Empty(t, report.Strays)
}

func TestRequestedSnapshotsOutliveTheirSandbox(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	box := createOn(t, s.Client, paddock.CreateRequest{
		Name:   "box",
		Memory: 256 * paddock.MiB,
		Env:    map[string]string{"A": "a", "B": "b"},
	})
	fingerprint := startCounter(t, box, 1<<20)
	sh(t, box, "echo kept >f")
	id := cli(t, s, "", "snapshot", "create", "box", "--name", "first")
	requireCode(t, "conflict", errOf(box.Snapshot(t.Context(), paddock.SnapshotRequest{Name: "first"})))
	sh(t, box, "head -c20m /dev/urandom >large")
	pause(t, box)
	steps := snapshotsOf(t, s.Client, box, "after-step")
	large := steps[len(steps)-1]
	require.Equal(t, []string{id, large.ID}, []string{large.Parent, snapshotsOf(t, s.Client, box, "pause")[0].Parent})
	require.Greater(t, teamStorage(t, s.Client).Bytes, 20*paddock.MiB)
	cli(t, s, "", "rm", "box")
	require.Equal(t, id, cli(t, s, "", "snapshot", "ls", "-q", box.ID))
	cli(t, s, "", "storage", "gc")
	require.Less(t, teamStorage(t, s.Client).Bytes, 10*paddock.MiB)

	again := createOn(t, s.Client, paddock.CreateRequest{From: "first", Env: map[string]string{"B": "new"}})
	require.Equal(t, []any{256 * paddock.MiB, box.ID, id}, []any{again.Memory, again.Parent, again.Origin})
	require.Equal(t, "1"+fingerprint, addToCounter(t, again, 1))
	require.Equal(t, "a new kept", sh(t, again, "echo $A $B $(<f)"))
	_, err := s.Client.Create(t.Context(), paddock.CreateRequest{From: "first", Memory: paddock.GiB})
	require.ErrorContains(t, err, "--files-only")
	larger := createOn(t, s.Client, paddock.CreateRequest{From: "first", Memory: paddock.GiB, FilesOnly: true})
	require.Equal(t, "kept", sh(t, larger, "! pgrep python3 && cat f"))

	cli(t, s, "", "snapshot", "rm", "first")
	requireCode(t, "snapshot_not_found", errOf(s.Client.Create(t.Context(), paddock.CreateRequest{From: id})))
	cli(t, s, "", "storage", "gc")
	require.Empty(t, changes(t, larger, paddock.ChangesRequest{}), "what a sandbox rests on stays")
	require.Contains(t, cli(t, s, "", "storage", "check"), "all is well")
	cli(t, s, "", "rm", again.ID, larger.ID)
	cli(t, s, "", "storage", "gc")
	packs, _ := filepath.Glob(filepath.Join(s.Home, "store", "packs", "*", "*"))
	require.Empty(t, packs)
}

func TestASnapshotIsPrivateToItsTeam(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	box := createOn(t, client, paddock.CreateRequest{})
	snap := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	stranger := newTeam(t)
	for _, err := range []error{
		errOf(stranger.Snapshot(t.Context(), snap.ID)),
		stranger.DeleteSnapshot(t.Context(), snap.ID),
		errOf(stranger.SnapshotFiles(snap.ID).Read(t.Context(), "/etc/hostname")),
		errOf(stranger.Create(t.Context(), paddock.CreateRequest{From: snap.ID})),
	} {
		requireCode(t, "snapshot_not_found", err)
	}
	require.Empty(t, snapshotsOf(t, stranger, box, ""))
	me, err := client.Me(t.Context())
	require.NoError(t, err)
	limited := newKey(t, me.Team.ID, "read", "exec")
	same := limited.Sandbox(box.ID)
	for _, err := range []error{
		errOf(same.Pause(t.Context())),
		errOf(same.Fork(t.Context(), paddock.ForkRequest{})),
		errOf(same.Snapshot(t.Context(), paddock.SnapshotRequest{})),
		errOf(same.Rewind(t.Context(), paddock.RewindRequest{Snapshot: snap.ID})),
		limited.DeleteSnapshot(t.Context(), snap.ID),
		errOf(client.CheckStorage(t.Context(), true)),
		errOf(client.CollectStorage(t.Context())),
	} {
		requireCode(t, "forbidden", err)
	}
}

func TestChanges(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	require.Empty(t, changes(t, box, paddock.ChangesRequest{}), "what Paddock writes is no change")
	sh(t, box, `printf 'one\ntwo\n' >notes; printf '\0' >binary; mkdir d; echo in >d/f; ln -s notes link; touch .profile
		echo 'alias x=y' >>.bashrc; rm .bash_logout; sudo chmod 600 /etc/issue`)
	first := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	require.Equal(t, `M /etc/issue  (mode 0600, was 0644)
D /home/user/.bash_logout
M /home/user/.bashrc
A /home/user/binary
A /home/user/d/
A /home/user/d/f
A /home/user/link -> notes
A /home/user/notes`, cli(t, shared, "", "changes", box.ID))
	require.Contains(t, cli(t, shared, "", "changes", box.ID, ".bashrc", "--diff"), "\n+alias x=y")

	sh(t, box, `printf 'one\n2\n' >notes; printf '\0\0' >binary; mv d e; printf 'x\n' >"$(printf 'odd\n\377')"`)
	pause(t, box)
	all, err := box.Changes(t.Context(), paddock.ChangesRequest{From: first.ID, Diffs: true})
	require.NoError(t, err)
	require.Len(t, all, 7)
	require.Equal(t, []any{"/home/user/binary", true, ""}, []any{all[0].Path, all[0].Binary, all[0].Diff})
	require.Equal(t, "--- a/home/user/notes\n+++ b/home/user/notes\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n", all[5].Diff)
	require.Equal(t, "/home/user/odd\n\xff", string(all[6].RawPath))
	require.Contains(t, all[6].Diff, `+++ "b/home/user/odd\012\377"`)
	require.Equal(t, "paused", info(t, box).State)
	require.Equal(t, []string{"added /home/user/d", "added /home/user/d/f"},
		changes(t, box, paddock.ChangesRequest{From: info(t, box).Head, To: first.ID, Path: "d"}))

	// Every page shows the files as they were when the first page was requested.
	var paths []string
	for page := (paddock.ChangesPage{}); len(paths) == 0 || page.NextCursor != ""; sh(t, box, "mktemp -p .") {
		route := "GET /v1/sandboxes/" + box.ID + "/changes?limit=2&cursor=" + page.NextCursor
		page.NextCursor = ""
		call(t, route, "").decode(t, &page)
		for _, c := range page.Items {
			paths = append(paths, c.Path)
		}
	}
	require.Len(t, paths, 9)
	require.Equal(t, http.StatusBadRequest, call(t, "GET /v1/sandboxes/"+box.ID+"/changes?cursor=AAAA", "").StatusCode)
}

func TestFilesAreReadOutOfASnapshot(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	release := sh(t, box,
		`mkdir -p d/sub; echo deep >d/sub/f; chmod 750 d/sub/f; ln -s /home/user/d/sub up; ln -s loop loop; : >empty
		truncate -s 1m sparse; echo end >>sparse; sudo rm /etc/issue; cat /etc/os-release`)
	snap := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	require.NoError(t, box.Delete(t.Context()))
	files := shared.Client.SnapshotFiles(snap.ID)
	for path, want := range map[string]string{
		"d/sub/f": "deep\n", "~/up/../sub/f": "deep\n", "/../../home/user/up/f": "deep\n", "empty": "",
		"sparse": strings.Repeat("\x00", 1<<20) + "end\n", "/etc/os-release": release + "\n",
	} {
		content, err := files.Read(t.Context(), path)
		require.NoError(t, err, path)
		require.True(t, want == string(content), path)
	}
	for path, code := range map[string]string{
		"/etc/issue": "file_not_found",
		"empty/x":    "file_not_found",
		"d":          "invalid_request",
		"loop":       "invalid_request",
	} {
		requireCode(t, code, errOf(files.Read(t.Context(), path)))
	}
	require.Equal(t, "\x00en", call(t, "GET /v1/snapshots/"+snap.ID+"/files?path=sparse&offset=1048575&length=3", "").body)
	require.Regexp(t, `0750 +user +user +5 .* /home/user/d/sub/f`, cli(t, shared, "", "snapshot", "files", snap.ID, "up"))
	require.Equal(t, "deep", cli(t, shared, "", "snapshot", "cat", snap.ID, "d/sub/f"))

	out := t.TempDir()
	cli(t, shared, "", "snapshot", "cp", snap.ID, "d", out)
	stat, err := os.Stat(filepath.Join(out, "d/sub/f"))
	require.NoError(t, err)
	require.Equal(t, []any{os.FileMode(0o750), "deep\n"}, []any{stat.Mode(), readLocal(t, filepath.Join(out, "d/sub/f"))})
	require.NotEmpty(t, events(t, shared.Client, box.ID, "snapshot.read"))
}
