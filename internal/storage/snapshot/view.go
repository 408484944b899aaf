package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/weakcache"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// View is the files as the guest saw them: a tree over its template. Nothing in it is ever opened on the host.
type View struct {
	stored *Stored
	image  fs.FS
	*tree

	root *File
}

// tree is a snapshot's entries. Views of the same snapshot share it, so it must not be changed.
type tree struct {
	// folders has the entries by their folder and name.
	folders map[string]map[string]*snapshotpb.Entry
	// top is nil unless the root has an entry of its own.
	top *snapshotpb.Entry
}

// trees is keyed by a manifest's ID, which only the holder of its key can know, and by the path of the tree's root.
var trees weakcache.Cache[tree]

// File is a name in a view.
type File struct {
	// Path is relative to the root, which itself is empty.
	Path string
	// Mode is as st_mode.
	Mode, UID, GID uint32
	Size           int64
	Modified       time.Time
	Target         string

	// entry is nil for one of the template's.
	entry *snapshotpb.Entry
	// merged says that the template's folder of this name shows through.
	merged bool
}

// Is reports whether there is a file, and it is of a kind such as S_IFDIR.
func (f *File) Is(kind uint32) bool { return f != nil && f.Mode&syscall.S_IFMT == kind }

// View lays the tree over a template. A nil snapshot gives the template alone, and a nil image the tree.
func (s *Stored) View(ctx context.Context, image fs.FS) (*View, error) {
	return s.viewAt(ctx, "/", image)
}

// MountedView is the view of a volume's tree, whose files have the paths that they would at a mount. Find starts from there.
func (s *Stored) MountedView(ctx context.Context, at string) (*View, error) {
	return s.viewAt(ctx, at, nil)
}

func (s *Stored) viewAt(ctx context.Context, at string, image fs.FS) (*View, error) {
	// The guest agent makes the layer's root, which hides the template's.
	v := &View{stored: s, image: image, tree: &tree{}, root: &File{Mode: syscall.S_IFDIR | 0o755}}
	if s != nil {
		shared, err := trees.Get(ctx, string(s.id[:])+at, func() (*tree, error) { return s.readTree(ctx, at) })
		if err != nil {
			return nil, err
		}
		v.tree = shared
	}
	if v.top != nil {
		v.root = fileOf(v.top)
	}
	v.root.merged = image != nil
	return v, nil
}

func (s *Stored) readTree(ctx context.Context, at string) (*tree, error) {
	entries, err := s.Entries(ctx)
	if err != nil {
		return nil, err
	}
	t := &tree{folders: map[string]map[string]*snapshotpb.Entry{}}
	for _, e := range entries {
		if at != "/" {
			e.Path = []byte(path.Join(at, string(e.GetPath()))[1:])
		}
		if string(e.GetPath()) == at[1:] {
			t.top = e
			continue
		}
		dir, name := path.Split(string(e.GetPath()))
		dir = strings.TrimSuffix(dir, "/")
		if t.folders[dir] == nil {
			t.folders[dir] = map[string]*snapshotpb.Entry{}
		}
		t.folders[dir][name] = e
	}
	return t, nil
}

// DropTree frees the memory of the view's names. Only Copy works afterwards, on files that were found before.
func (v *View) DropTree() { v.tree = nil }

func fileOf(e *snapshotpb.Entry) *File {
	return &File{
		Path: string(e.GetPath()), Mode: e.GetMode(), UID: e.GetUid(), GID: e.GetGid(), Size: sizeOf(e.GetPieces()),
		Modified: time.Unix(0, e.GetModified()), Target: string(e.GetTarget()), entry: e,
	}
}

var kinds = map[fs.FileMode]uint32{
	0: syscall.S_IFREG, fs.ModeDir: syscall.S_IFDIR, fs.ModeSymlink: syscall.S_IFLNK, fs.ModeNamedPipe: syscall.S_IFIFO,
	fs.ModeSocket: syscall.S_IFSOCK, fs.ModeDevice: syscall.S_IFBLK, fs.ModeDevice | fs.ModeCharDevice: syscall.S_IFCHR,
}

func (v *View) fromImage(name string) (*File, error) {
	info, err := fs.Lstat(v.image, name)
	if errors.Is(err, fs.ErrNotExist) || !fs.ValidPath(name) {
		return nil, nil //nolint:nilnil // absence is ordinary
	} else if err != nil {
		return nil, err
	}
	f := &File{Path: name, Mode: kinds[info.Mode().Type()] | uint32(info.Mode().Perm()), Modified: info.ModTime(), merged: info.IsDir()}
	if stat, ok := info.Sys().(*erofs.Stat); ok {
		f.UID = stat.UID
		f.GID = stat.GID
		// The library's FileInfo has these bits where Go does not look for them.
		for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: syscall.S_ISUID, fs.ModeSetgid: syscall.S_ISGID, fs.ModeSticky: syscall.S_ISVTX} {
			if stat.Mode&flag != 0 {
				f.Mode |= bit
			}
		}
	}
	if f.Is(syscall.S_IFREG) {
		f.Size = info.Size()
	} else if f.Is(syscall.S_IFLNK) {
		f.Target, err = fs.ReadLink(v.image, name)
	}
	return f, err
}

// child returns nil if there is no such name, or dir is not a folder.
func (v *View) child(dir *File, name string) (f *File, err error) {
	if !dir.Is(syscall.S_IFDIR) {
		return nil, nil //nolint:nilnil // absence is ordinary
	}
	e := v.folders[dir.Path][name]
	if dir.merged && (e == nil || kindOf(e) == syscall.S_IFDIR && !e.GetOpaque()) {
		f, err = v.fromImage(path.Join(dir.Path, name))
	}
	if e != nil && !e.GetRemoved() {
		merged := f.Is(syscall.S_IFDIR)
		f = fileOf(e)
		f.merged = merged
	}
	return f, err
}

// addNames adds those that a folder may hold: the tree's, and if asked the template's.
func (v *View) addNames(names map[string]bool, dir *File, template bool) error {
	if !dir.Is(syscall.S_IFDIR) {
		return nil
	}
	for name := range v.folders[dir.Path] {
		names[name] = true
	}
	if !template || !dir.merged {
		return nil
	}
	below, err := fs.ReadDir(v.image, path.Clean(dir.Path))
	for _, entry := range below {
		names[entry.Name()] = true
	}
	return err
}

func (v *View) sortedNames(dir *File) ([]string, error) {
	names := map[string]bool{}
	err := v.addNames(names, dir, true)
	return slices.Sorted(maps.Keys(names)), err
}

// List returns what a folder holds, by name.
func (v *View) List(dir *File) (files []*File, err error) {
	names, err := v.sortedNames(dir)
	for _, name := range names {
		if f, err := v.child(dir, name); err != nil {
			return nil, err
		} else if f != nil {
			files = append(files, f)
		}
	}
	return files, err
}

// Find resolves an absolute path as the guest would have. With follow, that includes a link at its end.
func (v *View) Find(name string, follow bool) (*File, error) {
	trail := []*File{v.root}
	steps := strings.Split(name, "/")
	for links := 0; len(steps) > 0; {
		step := steps[0]
		steps = steps[1:]
		if step == "" || step == "." {
			continue
		} else if step == ".." {
			trail = trail[:max(len(trail)-1, 1)]
			continue
		}
		f, err := v.child(trail[len(trail)-1], step)
		switch {
		case err != nil:
			return nil, err
		case f == nil:
			return nil, errdefs.New(errdefs.FileNotFound, "%.200q does not exist in the snapshot", name).WithHint("check the path; a relative one starts from the user's home")
		case !f.Is(syscall.S_IFLNK) || len(steps) == 0 && !follow:
			trail = append(trail, f)
			continue
		case links == 40:
			return nil, errdefs.New(errdefs.Invalid, "%.200q: too many levels of symbolic links", name).WithHint("check the path")
		case strings.HasPrefix(f.Target, "/"):
			trail = trail[:1]
		}
		links = links + 1
		steps = append(strings.Split(f.Target, "/"), steps...)
	}
	return trail[len(trail)-1], nil
}

// Copy writes up to length bytes of a regular file, from an offset on.
func (v *View) Copy(ctx context.Context, w io.Writer, f *File, offset, length int64) error {
	out := &window{w: w, skip: offset, room: length}
	if f.entry != nil {
		pieces := f.entry.GetPieces()
		for len(pieces) > 0 && pieces[0].GetLength() <= out.skip {
			out.skip = out.skip - pieces[0].GetLength()
			pieces = pieces[1:]
		}
		return out.outcome(v.stored.copyPieces(ctx, out, pieces))
	}
	file, err := v.image.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return out.outcome(err)
}

// window passes on a part of what is written to it, and then fails with io.EOF.
type window struct {
	w          io.Writer
	skip, room int64
}

func (w *window) Write(p []byte) (int, error) {
	skipped := min(w.skip, int64(len(p)))
	n, err := w.w.Write(p[skipped:][:min(int64(len(p))-skipped, w.room)])
	w.skip = w.skip - skipped
	w.room = w.room - int64(n)
	if err == nil && w.room == 0 {
		err = io.EOF
	}
	return len(p), err
}

func (w *window) outcome(err error) error {
	if w.room == 0 {
		return nil
	}
	return err
}
