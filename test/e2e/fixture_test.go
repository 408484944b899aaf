package e2e

import (
	"database/sql"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/template"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// testdata/store1 is a home in version 1 of the storage format. Never change it: add another.
// Its keys have sealed nothing else, and its checkpoint is a few made-up bytes.
func TestStorageVersion1StillOpens(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, s.OwnCache())
	require.NoError(t, os.CopyFS(s.Home, os.DirFS("testdata/store1")))
	db, err := sql.Open("sqlite", filepath.Join(s.Home, "paddock.db"))
	require.NoError(t, err)
	// The team's own key is wherever this home is, and today's base stands in for the template.
	inHex := func(text string) string { return strings.ToUpper(hex.EncodeToString([]byte(text))) }
	_, err = db.Exec(strings.Replace(readLocal(t, "testdata/store1/schema3.sql"), inHex("/TEAM.KEY"), inHex(filepath.Join(s.Home, "team.key")), 1))
	require.NoError(t, err)
	require.NoError(t, db.Close())
	base, err := harness.Base()
	require.NoError(t, err)
	images := template.Cache{Dir: s.Cache}
	require.NoError(t, os.Link(images.ImagePath(base.Image), images.ImagePath("fixture")))
	require.NoError(t, s.Start())
	requireSound(t, s.Client)

	paused := s.Client.Sandbox("paused")
	require.Equal(t, []string{"changed /srv/hard", "changed /srv/note"}, changes(t, paused, paddock.ChangesRequest{From: "first"}))
	for note, box := range map[string]*paddock.Sandbox{"first": createOn(t, s.Client, paddock.CreateRequest{From: "first"}), "second": paused} {
		require.Equal(t, strings.Join([]string{
			"語 " + note + " " + info(t, box).ID,
			"drwxrwxrwt 1000 . 1000000000.123456789",
			"crw------- 0 device 1000000000.123456789",
			"lrwxrwxrwx 7 link 1000000000.123456789",
			"-rwsr-x--- 1000 note 1000000000.123456789",
			`0 2 300 b'\x00\xff'`,
		}, "\n"), sh(t, box, `set -e; cd /srv; echo $KEPT $(<link) $(</etc/hostname) $(ls -A /etc/apt); test ! -e /etc/issue
			stat -c '%A %u %n %.9Y' . device link note
			(head -c1m /dev/zero; seq -f %0199.0f 0 2999; head -c1m /dev/zero) | cmp - sparse
			echo $(sudo sh -c 'echo x >device && wc -c <device') $(stat -c %h hard) $(stat -c %s odd*) $(python3 -c "import os; print(os.getxattr('note', 'user.a'))")`))
	}
	require.Equal(t, "fallback", info(t, paused).Recovery.Reason)
}
