//go:build slow

package sparse_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/sys/thread"
)

func TestMicroVMDisksShareBlocksOnXFS(t *testing.T) {
	dir := t.TempDir()
	content := bytes.Repeat([]byte("x"), 50<<20)
	var before, after unix.Statfs_t
	var original []byte
	require.NoError(t, thread.Disposable(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		const mountXFS = `mount --make-rprivate /
			truncate -s 512M "$0/xfs"
			/sbin/mkfs.xfs -q "$0/xfs"
			mount -o loop "$0/xfs" "$0"`
		if err := runScript(mountXFS, dir); err != nil {
			return err
		}
		defer unix.Unmount(dir, unix.MNT_DETACH)

		err := errors.Join(
			os.WriteFile(dir+"/disk", content, 0o600),
			unix.Statfs(dir, &before),
			sparse.CloneFile(dir+"/clone", dir+"/disk"),
			unix.Statfs(dir, &after),
			runScript(`cmp "$0/disk" "$0/clone" && echo changed 1<>"$0/clone"`, dir),
		)
		if err != nil {
			return err
		}
		original, err = os.ReadFile(dir + "/disk")
		return err
	}))

	cloneCost := (int64(before.Bfree) - int64(after.Bfree)) * after.Bsize
	require.Less(t, cloneCost, int64(1<<20))
	require.True(t, bytes.Equal(content, original), "a write to the clone changed the original")
}

// runScript runs a shell script in which $0 is dir.
func runScript(script, dir string) error {
	if out, err := exec.Command("sh", "-ec", script, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}
