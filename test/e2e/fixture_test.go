package e2e

import (
	"database/sql"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// storedHome returns a copy of a home in testdata, whose database has the first release's schema. The homes pin the
// stored formats, so add a new home instead of changing them. Their keys have never encrypted anything else.
func storedHome(t *testing.T, name string) *harness.Server {
	t.Helper()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, s.OwnCache())
	require.NoError(t, os.CopyFS(s.Home, os.DirFS(filepath.Join("testdata", name))))
	db, err := sql.Open("sqlite", filepath.Join(s.Home, "paddock.db"))
	require.NoError(t, err)
	// The dump has a placeholder for the path of a team's external key, which depends on where the copy is.
	inHex := func(text string) string { return strings.ToUpper(hex.EncodeToString([]byte(text))) }
	dump := readLocal(t, filepath.Join(s.Home, "schema9.sql"))
	_, err = db.Exec(strings.Replace(dump, inHex("/TEAM.KEY"), inHex(filepath.Join(s.Home, "team.key")), 1))
	require.NoError(t, err)
	require.NoError(t, db.Close())
	return s
}

// The stored checkpoint is a few made-up bytes, and the current base template stands in for the stored one.
func TestStorageVersion1StillOpens(t *testing.T) {
	t.Parallel()
	s := storedHome(t, "store1")
	base, err := harness.Base()
	require.NoError(t, err)
	images := image.Cache{Dir: s.Cache}
	require.NoError(t, os.Link(images.ImagePath(base.Image), images.ImagePath("fixture")))
	require.NoError(t, s.Start())
	requireStorageIntact(t, s.Client)

	paused := s.Client.Sandbox("paused")
	require.Equal(t, []string{
		"changed /srv/hard",
		"changed /srv/note",
	}, changes(t, paused, paddock.ChangesRequest{From: "first"}))
	for note, box := range map[string]*paddock.Sandbox{
		"first":  createOn(t, s.Client, paddock.CreateRequest{From: "first"}),
		"second": paused,
	} {
		require.Equal(t, strings.Join([]string{
			"語 " + note + " " + info(t, box).ID,
			"drwxrwxrwt 1000 . 1000000000.123456789",
			"crw------- 0 device 1000000000.123456789",
			"lrwxrwxrwx 7 link 1000000000.123456789",
			"-rwsr-x--- 1000 note 1000000000.123456789",
			`0 2 300 b'\x00\xff'`,
		}, "\n"), sh(t, box, `set -e; cd /srv
			echo $KEPT $(<link) $(</etc/hostname) $(ls -A /etc/apt); test ! -e /etc/issue
			stat -c '%A %u %n %.9Y' . device link note
			(head -c1m /dev/zero; seq -f %0199.0f 0 2999; head -c1m /dev/zero) | cmp - sparse
			echo $(sudo sh -c 'echo x >device && wc -c <device') $(stat -c %h hard) $(stat -c %s odd*) \
				$(python3 -c "import os; print(os.getxattr('note', 'user.a'))")`))
	}
	require.Equal(t, "fallback", info(t, paused).Recovery.Reason)
}

// This home's host stopped while a sandbox was running. The volume's working copy has one more file than the store.
func TestTemplatesAndVolumesOfVersion1StillOpen(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	for _, want := range []struct{ lost, files string }{
		{"", "later link sparse stored"},
		{"volumes", "link sparse stored"},
	} {
		s := storedHome(t, "workbench1")
		if want.lost != "" {
			require.NoError(t, os.RemoveAll(filepath.Join(s.Home, want.lost)))
		}
		require.NoError(t, s.Start())
		app, err := s.Client.Template(t.Context(), "app:v1")
		require.NoError(t, err)
		require.Equal(t, []any{
			"5785b0d258d3f3b214b82826f774c9471c5ee30e16974a053e1d69f0ac827134",
			"語",
			"/app",
			128 * paddock.MiB,
		}, []any{app.Digest, app.Description, app.Cwd, app.Memory})
		builds, err := s.Client.ListBuilds(t.Context())
		require.NoError(t, err)
		require.Contains(t, cli(t, s, "", "template", "logs", builds[0].ID), "==> WORKDIR /app")

		box := s.Client.Sandbox("work")
		awaitEpoch(t, box, 2)
		entries, err := box.Files.List(t.Context(), "/data", 1)
		require.NoError(t, err)
		var names []string
		for _, e := range entries {
			names = append(names, filepath.Base(e.Path))
		}
		require.Equal(t, want.files, strings.Join(names, " "))
		for path, content := range map[string]string{
			"/app/note":    "built\n",
			"/data/link":   "語\n",
			"/data/sparse": strings.Repeat("\x00", 1<<17) + "end\n",
		} {
			found, err := box.Files.Read(t.Context(), path)
			require.NoError(t, err)
			require.Equal(t, content, string(found), path)
		}
		requireCode(t, "volume_in_use", s.Client.DeleteVolume(t.Context(), "data"))
		requireStorageIntact(t, s.Client)
	}
}

// This home's sandboxes are gone, but a legal hold has kept their turn and their GPU lease.
func TestJobsAndUsageOfVersion1StillOpen(t *testing.T) {
	t.Parallel()
	s := storedHome(t, "jobs1")
	require.NoError(t, s.Start())
	turns, err := s.Client.ListTurns(t.Context(), paddock.TurnFilter{})
	require.NoError(t, err)
	turn := &turns[0]
	require.Equal(t, []any{
		"first",
		"completed",
		"42\n",
		[]string{"added /home/user/f"},
	}, []any{turn.Name, turn.State, turn.Reply, changedFiles(turn)})
	log := strings.Join(agentBox{t: t, client: s.Client}.log(turn, 0), "\n")
	const wantLog = `(?s)^prompt edit f 語 ask echo 42\n.*\n` +
		`diff .*\+語\n.*permission echo 42 allowed policy\n.*\nend completed$`
	require.Regexp(t, wantLog, log)
	require.Equal(t, []string{
		"a#1 passed 1 0.5",
		"b#1 failed 1 0",
	}, outcomes(parseResults(t, cli(t, s, "", "batch", "results", "old"))))
	leases, err := s.Client.ListGPULeases(t.Context())
	require.NoError(t, err)
	lease, output := awaitLeaseEnd(t, s.Client, &leases[0], "completed")
	require.Equal(t, "語\n", output)
	require.InDelta(t, lease.Seconds, meteredUsage(t, s.Client, paddock.UsageQuery{}).Total.GPUSeconds, 1e-9)
	require.Positive(t, lease.Seconds)
	require.Regexp(t, ` of 7 .* of 100.00 +total`, cli(t, s, "", "quota", "show", "default"))
}
