package snapshot

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/weakcache"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// maxSymlinks is Linux's limit on the symbolic links that one lookup follows.
const maxSymlinks = 40

// View is a read-only file system with the files that the guest saw. It lays a snapshot's tree over the template's
// image, as overlayfs does. Its paths never reach the host's file system.
type View struct {
	stored *Stored
	image  fs.FS
	pages  *pageReader
	root   *File

	// reverted is set by Revert, and revertedDirs are its arguments.
	reverted     bool
	revertedDirs []string
}

// sharedPages lets the views of a snapshot share the pages that they have read. It is keyed by a manifest's chunk ID.
// All teams can share it, because nobody can know a chunk's ID without having its key.
var sharedPages weakcache.Cache[loadedPages]

// View lays the snapshot's files over a template's image. If s is nil, the view has only the image, and if image is
// nil, only the snapshot's files. The view reads pages as it needs them, so it works only until ctx ends.
func (s *Stored) View(ctx context.Context, image fs.FS) (*View, error) {
	return s.newView(ctx, "/", image)
}

// MountedView returns a view of a volume's snapshot in which each File has the path that it would have if the volume
// were mounted at mountPoint. The paths given to Find are still relative to the volume's root.
func (s *Stored) MountedView(ctx context.Context, mountPoint string) (*View, error) {
	return s.newView(ctx, mountPoint, nil)
}

func (s *Stored) newView(ctx context.Context, mountPoint string, image fs.FS) (*View, error) {
	v := &View{stored: s, image: image, pages: s.newPageReader(ctx)}
	// The image's root is never visible, because the guest agent creates the writable layer's root with this mode.
	v.root = &File{Mode: syscall.S_IFDIR | 0o755}

	if len(v.pages.ids) > 0 {
		own := func() (*loadedPages, error) { return v.pages.loadedPages, nil }
		shared, err := sharedPages.Get(ctx, string(s.manifestID[:]), own)
		if err != nil {
			return nil, err
		}
		v.pages.loadedPages = shared

		root, err := v.decodeEntry(position{})
		if err != nil {
			return nil, err
		}
		v.root = fileFromEntry(root)
	}
	v.root.Path = mountPoint[1:]
	v.root.merged = image != nil
	return v, nil
}

func (v *View) decodeEntry(at position) (*snapshotpb.Entry, error) {
	entry, _, err := v.pages.entry(at)
	if err != nil {
		return nil, err
	}
	return entry.decode()
}

// storedPath converts the path of a File to that of its entry, by removing the mount point.
func (v *View) storedPath(filePath string) []byte {
	return []byte(strings.TrimPrefix(filePath[len(v.root.Path):], "/"))
}

// childPath returns the path of a name in dir.
func childPath(dir *File, name string) string {
	if dir.Path == "" {
		return name
	}
	return dir.Path + "/" + name
}

// Root returns the root directory.
func (v *View) Root() *File { return v.root }

// DropTree releases the memory of the view's entries. Afterwards only Copy works, on files that were found before.
func (v *View) DropTree() { v.pages = nil }

// Revert makes this view show the image again within the given directories, and in place of the files that Paddock
// itself wrote, such as /etc/hostname.
func (v *View) Revert(dirs ...string) {
	v.reverted = true
	v.revertedDirs = append(v.revertedDirs, dirs...)
}

// entryAt returns the snapshot's entry for the path of a File. It returns nil if there is none, or if it is reverted.
func (v *View) entryAt(filePath string) (*snapshotpb.Entry, error) {
	at, found, err := v.pages.seek(v.storedPath(filePath))
	if err != nil || !found {
		return nil, err
	}
	entry, err := v.decodeEntry(at)
	if err != nil {
		return nil, err
	}

	contains := func(dir string) bool { return sandbox.IsWithin("/"+filePath, dir) }
	if v.reverted && (entry.GetManaged() || slices.ContainsFunc(v.revertedDirs, contains)) {
		return nil, nil //nolint:nilnil // a missing entry is not an error here
	}
	return entry, nil
}

// lookup returns the file with a name in dir. It returns nil if there is no such file, or if dir is not a directory.
func (v *View) lookup(dir *File, name string) (*File, error) {
	if !dir.Is(syscall.S_IFDIR) {
		return nil, nil //nolint:nilnil // a missing file is not an error here
	}
	filePath := childPath(dir, name)
	entry, err := v.entryAt(filePath)
	if err != nil {
		return nil, err
	}

	// The image matters if the layer has no entry, or has a directory that does not hide the image's directory.
	var lower *File
	if dir.merged && (entry == nil || (fileType(entry) == syscall.S_IFDIR && !entry.GetOpaque())) {
		lower, err = fileFromImage(v.image, filePath)
		if err != nil {
			return nil, err
		}
	}
	if entry == nil || entry.GetRemoved() {
		return lower, nil
	}

	file := fileFromEntry(entry)
	file.Path = filePath
	file.merged = lower.Is(syscall.S_IFDIR)
	return file, nil
}

// eachFile calls fn for each file in a directory, sorted by name.
func (v *View) eachFile(dir *File, fn func(*File) error) error {
	names, err := v.listNames(dir, "", true)
	if err != nil {
		return err
	}
	for {
		name, err := names.peek()
		if err != nil || name == "" {
			return err
		}
		file, err := v.lookup(dir, name)
		if err != nil {
			return err
		}
		if file != nil {
			if err := fn(file); err != nil {
				return err
			}
		}
		if err := names.skip(name); err != nil {
			return err
		}
	}
}

// List returns the files in a directory, sorted by name.
func (v *View) List(dir *File) ([]*File, error) {
	var files []*File
	err := v.eachFile(dir, func(file *File) error {
		files = append(files, file)
		return nil
	})
	return files, err
}

// Walk calls fn for each file below dir, in sorted order and with each directory before its contents. A depth of 1
// visits only the files directly in dir, and a depth of 0 sets no limit.
func (v *View) Walk(ctx context.Context, dir *File, depth int, fn func(*File) error) error {
	return v.eachFile(dir, func(file *File) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := fn(file); err != nil {
			return err
		}
		if depth == 1 || !file.Is(syscall.S_IFDIR) {
			return nil
		}
		return v.Walk(ctx, file, depth-1, fn)
	})
}

// Find resolves an absolute path as the guest's kernel would. It follows a symbolic link at the end of the path only if
// follow is set.
func (v *View) Find(name string, follow bool) (*File, error) {
	// resolved has the files from the root down to the current position, so that ".." can go back up.
	resolved := []*File{v.root}
	remaining := strings.Split(name, "/")
	symlinks := 0
	for len(remaining) > 0 {
		element := remaining[0]
		remaining = remaining[1:]
		switch element {
		case "", ".":
			continue
		case "..":
			resolved = resolved[:max(len(resolved)-1, 1)]
			continue
		}

		file, err := v.lookup(resolved[len(resolved)-1], element)
		if err != nil {
			return nil, err
		}
		if file == nil {
			return nil, errdefs.New(errdefs.FileNotFound, "%.200q does not exist in the snapshot", name).
				WithHint("check the path; a relative path starts from the user's home directory")
		}
		if !file.Is(syscall.S_IFLNK) || (len(remaining) == 0 && !follow) {
			resolved = append(resolved, file)
			continue
		}

		symlinks++
		if symlinks > maxSymlinks {
			return nil, errdefs.New(errdefs.Invalid, "%.200q: too many levels of symbolic links", name).
				WithHint("check the path")
		}
		if strings.HasPrefix(file.Target, "/") {
			resolved = resolved[:1]
		}
		remaining = append(strings.Split(file.Target, "/"), remaining...)
	}
	return resolved[len(resolved)-1], nil
}
