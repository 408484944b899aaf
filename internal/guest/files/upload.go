package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// maxSymlinks is how many symbolic links are followed in a row, as on Linux.
const maxSymlinks = 40

// uploadDirectory unpacks a tar archive into a directory.
func uploadDirectory(w http.ResponseWriter, r *http.Request, t target, _ *guestpb.Transfer) error {
	err := t.asUser(func() error {
		if err := os.MkdirAll(t.path, 0o755); err != nil {
			return err
		}
		return archive.Unpack(r.Body, t.path)
	})
	if err != nil {
		return err
	}
	return respondWithEntry(w, t)
}

// uploadFile writes a temporary file and renames it into place. So readers see either the old content or the new, and a
// failed upload changes nothing.
func uploadFile(w http.ResponseWriter, r *http.Request, t target, req *guestpb.Transfer) error {
	var temp *os.File
	var destination string
	err := t.asUser(func() (err error) {
		if destination, err = followSymlinks(t.path); err != nil {
			return err
		}
		temp, err = createTempFor(t, destination, r.ContentLength)
		return err
	})
	if err != nil {
		return err
	}

	if err := fillAndRename(temp, destination, r, t.user, req); err != nil {
		_ = os.Remove(temp.Name())
		return t.explain(err)
	}
	return respondWithEntry(w, t)
}

// fillAndRename copies the request's body to temp, renames temp to destination, and closes it.
func fillAndRename(temp *os.File, destination string, r *http.Request, user *users.User, req *guestpb.Transfer) error {
	defer temp.Close()
	// The copy does not run as the user, because a goroutine that is locked to its thread is slow to wait for the
	// network. The file is already open, so the user's permissions no longer matter.
	if err := copyBuffered(temp, r.Body, r.ContentLength); err != nil {
		return err
	}
	return user.Do(func() error { return renameIntoPlace(temp, destination, req) })
}

// respondWithEntry replies to an upload with the description of what was written.
func respondWithEntry(w http.ResponseWriter, t target) error {
	entry, err := describe(t.path, &users.NameCache{}, t.detailed)
	if err != nil {
		return t.explain(err)
	}
	body, err := proto.Marshal(entry)
	if err != nil {
		return fmt.Errorf("encode the uploaded entry: %w", err)
	}
	_, _ = w.Write(body) // A failure means that the client has gone.
	return nil
}

// followSymlinks returns the file that a write to name would reach. Unlike filepath.EvalSymlinks, it works even if that
// file does not exist yet.
func followSymlinks(name string) (string, error) {
	for range maxSymlinks {
		linkTarget, err := os.Readlink(name)
		if err != nil {
			return name, nil //nolint:nilerr // The name is not a symbolic link.
		}
		if !path.IsAbs(linkTarget) {
			linkTarget = parentDir(name) + linkTarget
		}
		name = linkTarget
	}
	return "", unix.ELOOP
}

// createTempFor checks that length bytes can be written to destination, and creates a temporary file next to it.
func createTempFor(t target, destination string, length int64) (*os.File, error) {
	if err := checkReplaceable(t, destination); err != nil {
		return nil, err
	}
	dir := parentDir(destination)
	if err := checkFreeSpace(dir, length); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(dir+archive.TempPrefix+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// checkReplaceable returns an error unless destination is missing, or is a regular file that the user may write.
func checkReplaceable(t target, destination string) error {
	if strings.HasSuffix(destination, "/") {
		return unix.EISDIR
	}
	info, err := os.Stat(destination)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := requireRegularFile(t, info); err != nil {
		return err
	}
	// A rename needs permission only on the directory, so it would replace even a file that the user may not write.
	return os.NewSyscallError("access", unix.Faccessat2(unix.AT_FDCWD, destination, unix.W_OK, unix.AT_EACCESS))
}

// checkFreeSpace rejects an upload that cannot fit, before its body is sent. dir need not exist yet.
func checkFreeSpace(dir string, length int64) error {
	var stat unix.Statfs_t
	for errors.Is(unix.Statfs(dir, &stat), unix.ENOENT) && dir != "/" {
		dir = parentDir(dir)
	}
	if stat.Blocks > 0 && length > int64(stat.Bavail)*stat.Bsize {
		return unix.ENOSPC
	}
	return nil
}

// renameIntoPlace sets the new file's metadata, and renames it to destination. If that replaces a file, the new file
// takes the old file's mode by default, and its owner and group as far as the user is allowed to set them.
func renameIntoPlace(temp *os.File, destination string, req *guestpb.Transfer) error {
	mode := uint32(0o644)
	var old unix.Stat_t
	if unix.Stat(destination, &old) == nil {
		// These are separate calls, because the user may be allowed to set the group but not the owner.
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
		return os.NewSyscallError("chmod", err)
	}
	return os.Rename(temp.Name(), destination)
}
