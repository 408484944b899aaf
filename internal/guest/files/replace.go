package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// writeFile renames a whole file into place, so that readers see the old
// content or the new, and a broken upload changes nothing.
func writeFile(r *http.Request, t target, req *guestpb.Transfer) error {
	var temp *os.File
	var final string
	err := t.do(func() (err error) {
		if final, err = followLinks(t.path); err != nil {
			return err
		}
		temp, err = createBeside(t, final, r.ContentLength)
		return err
	})
	if err != nil {
		return err
	}
	// Copied as the agent: a goroutine bound to its thread waits slowly for the network.
	defer temp.Close()
	if err = copyBody(temp, r.Body, r.ContentLength); err == nil {
		err = t.user.Do(func() error { return install(temp, final, req) })
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return t.explain(err)
}

// followLinks finds the file that a write to name means, even if it does not exist yet.
func followLinks(name string) (string, error) {
	for range 40 {
		link, err := os.Readlink(name)
		if err != nil {
			return name, nil //nolint:nilerr // not a link
		}
		if !path.IsAbs(link) {
			link = parent(name) + link
		}
		name = link
	}
	return "", unix.ELOOP
}

func createBeside(t target, final string, length int64) (*os.File, error) {
	if strings.HasSuffix(final, "/") {
		return nil, unix.EISDIR
	}
	info, err := os.Stat(final)
	switch {
	case err == nil:
		if err := checkRegular(t, info); err != nil {
			return nil, err
		}
		// A rename would replace a file that the user may not write.
		if err := unix.Faccessat2(unix.AT_FDCWD, final, unix.W_OK, unix.AT_EACCESS); err != nil {
			return nil, err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	if err := checkRoom(parent(final), length); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent(final), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(parent(final)+archive.TempPrefix+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// checkRoom refuses an upload that cannot fit before it is sent.
func checkRoom(dir string, length int64) error {
	var stat unix.Statfs_t
	for errors.Is(unix.Statfs(dir, &stat), unix.ENOENT) && dir != "/" {
		dir = parent(dir)
	}
	if stat.Blocks > 0 && length > int64(stat.Bavail)*stat.Bsize {
		return unix.ENOSPC
	}
	return nil
}

// install puts the new file in place, with the mode of the one that it replaces
// and, as far as the user may give it away, the owner.
func install(temp *os.File, final string, req *guestpb.Transfer) error {
	mode := uint32(0o644)
	var old unix.Stat_t
	if unix.Stat(final, &old) == nil {
		_ = temp.Chown(-1, int(old.Gid))
		_ = temp.Chown(int(old.Uid), -1)
		mode = old.Mode & 0o777
	}
	if req.Mode != nil {
		mode = req.GetMode()
	}
	if err := setAttributes(temp, req.GetAttributes()); err != nil {
		return err
	}
	if err := unix.Fchmod(int(temp.Fd()), mode); err != nil {
		return err
	}
	return os.Rename(temp.Name(), final)
}
