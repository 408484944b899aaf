package snapshot

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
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
	layer  *layer
	root   *File
}

// layer is a snapshot's entries, indexed for lookups. Views of the same snapshot share it, so it must not be modified.
type layer struct {
	// dirs has the entries by their directory's path, and then by their name.
	dirs map[string]map[string]*snapshotpb.Entry
	// root is nil unless the snapshot has an entry for the root directory.
	root *snapshotpb.Entry
}

// layers is keyed by a manifest's chunk ID and a mount point. All teams can share it, because nobody can know a chunk's
// ID without having its key.
var layers weakcache.Cache[layer]

// View lays the snapshot's files over a template's image. If s is nil, the view has only the image, and if image is
// nil, only the snapshot's files.
func (s *Stored) View(ctx context.Context, image fs.FS) (*View, error) {
	return s.newView(ctx, "/", image)
}

// MountedView returns a view of a volume's snapshot in which each File has the path that it would have if the volume
// were mounted at mountPoint. The paths given to Find are still relative to the volume's root.
func (s *Stored) MountedView(ctx context.Context, mountPoint string) (*View, error) {
	return s.newView(ctx, mountPoint, nil)
}

func (s *Stored) newView(ctx context.Context, mountPoint string, image fs.FS) (*View, error) {
	v := &View{stored: s, image: image, layer: &layer{}}
	if s != nil {
		key := string(s.manifestID[:]) + mountPoint
		shared, err := layers.Get(ctx, key, func() (*layer, error) { return s.readLayer(ctx, mountPoint) })
		if err != nil {
			return nil, err
		}
		v.layer = shared
	}

	// The image's root is never visible, because the guest agent creates the writable layer's root with this mode.
	v.root = &File{Mode: syscall.S_IFDIR | 0o755}
	if v.layer.root != nil {
		v.root = fileFromEntry(v.layer.root)
	}
	v.root.merged = image != nil
	return v, nil
}

func (s *Stored) readLayer(ctx context.Context, mountPoint string) (*layer, error) {
	entries, err := s.Entries(ctx)
	if err != nil {
		return nil, err
	}

	rootPath := mountPoint[1:] // the paths of entries have no leading slash
	l := &layer{dirs: map[string]map[string]*snapshotpb.Entry{}}
	for _, entry := range entries {
		if rootPath != "" {
			entry.Path = []byte(path.Join(mountPoint, string(entry.GetPath()))[1:])
		}
		if string(entry.GetPath()) == rootPath {
			l.root = entry
			continue
		}

		dir, name := path.Split(string(entry.GetPath()))
		dir = strings.TrimSuffix(dir, "/")
		if l.dirs[dir] == nil {
			l.dirs[dir] = map[string]*snapshotpb.Entry{}
		}
		l.dirs[dir][name] = entry
	}
	return l, nil
}

// Root returns the root directory.
func (v *View) Root() *File { return v.root }

// DropTree releases the memory of the view's entries. Afterwards only Copy works, on files that were found before.
func (v *View) DropTree() { v.layer = nil }

// Revert makes this view show the image again within the given directories, and in place of the files that Paddock
// itself wrote, such as /etc/hostname.
func (v *View) Revert(dirs ...string) {
	reverted := &layer{dirs: make(map[string]map[string]*snapshotpb.Entry, len(v.layer.dirs)), root: v.layer.root}
	for parent, shared := range v.layer.dirs {
		entries := maps.Clone(shared)
		maps.DeleteFunc(entries, func(name string, entry *snapshotpb.Entry) bool {
			contains := func(dir string) bool { return sandbox.IsWithin(path.Join("/", parent, name), dir) }
			return entry.GetManaged() || slices.ContainsFunc(dirs, contains)
		})
		reverted.dirs[parent] = entries
	}
	v.layer = reverted
}

// lookup returns the file with a name in dir. It returns nil if there is no such file, or if dir is not a directory.
func (v *View) lookup(dir *File, name string) (*File, error) {
	if !dir.Is(syscall.S_IFDIR) {
		return nil, nil //nolint:nilnil // a missing file is not an error here
	}
	entry := v.layer.dirs[dir.Path][name]

	// The image matters if the layer has no entry, or has a directory that does not hide the image's directory.
	var lower *File
	if dir.merged && (entry == nil || (fileType(entry) == syscall.S_IFDIR && !entry.GetOpaque())) {
		var err error
		lower, err = fileFromImage(v.image, path.Join(dir.Path, name))
		if err != nil {
			return nil, err
		}
	}
	if entry == nil || entry.GetRemoved() {
		return lower, nil
	}

	file := fileFromEntry(entry)
	file.merged = lower.Is(syscall.S_IFDIR)
	return file, nil
}

// addNames adds the names that dir may contain to a set, leaving out the image's unless withImage is set. Some names
// may be those of removed files, for which lookup returns nil.
func (v *View) addNames(names map[string]bool, dir *File, withImage bool) error {
	if !dir.Is(syscall.S_IFDIR) {
		return nil
	}
	for name := range v.layer.dirs[dir.Path] {
		names[name] = true
	}
	if !withImage || !dir.merged {
		return nil
	}

	lower, err := fs.ReadDir(v.image, path.Clean(dir.Path))
	if err != nil {
		return fmt.Errorf("list a directory of the template's image: %w", err)
	}
	for _, entry := range lower {
		names[entry.Name()] = true
	}
	return nil
}

func (v *View) sortedNames(dir *File) ([]string, error) {
	names := map[string]bool{}
	if err := v.addNames(names, dir, true); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// List returns the files in a directory, sorted by name.
func (v *View) List(dir *File) ([]*File, error) {
	names, err := v.sortedNames(dir)
	if err != nil {
		return nil, err
	}

	var files []*File
	for _, name := range names {
		file, err := v.lookup(dir, name)
		if err != nil {
			return nil, err
		}
		if file != nil {
			files = append(files, file)
		}
	}
	return files, nil
}

// Walk calls fn for each file below dir, in sorted order and with each directory before its contents. A depth of 1
// visits only the files directly in dir, and a depth of 0 sets no limit.
func (v *View) Walk(ctx context.Context, dir *File, depth int, fn func(*File) error) error {
	// Unlike List, this makes one File at a time, since fn may wait for a client and dir may have a million names.
	names, err := v.sortedNames(dir)
	if err != nil {
		return err
	}

	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		file, err := v.lookup(dir, name)
		if err != nil {
			return err
		}
		if file == nil {
			continue
		}

		if err := fn(file); err != nil {
			return err
		}
		if depth != 1 && file.Is(syscall.S_IFDIR) {
			if err := v.Walk(ctx, file, depth-1, fn); err != nil {
				return err
			}
		}
	}
	return nil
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
