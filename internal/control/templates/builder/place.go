package builder

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/patternmatcher"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// placing works out where copies land, and has the guest agent write them there. So an image needs no shell or tar.
type placing struct {
	into *view
	// placed has each name, with no links in it, and every folder above.
	placed   map[string]placed
	exclude  *patternmatcher.PatternMatcher
	chown    bool
	uid, gid uint32
	mode     *uint32
}

type placed struct {
	snapshot.File

	from *view
}

func (p *placing) keep(dir string) {
	for _, known := p.placed[dir]; !known; _, known = p.placed[dir] {
		f, _ := p.into.Find(dir, false)
		p.placed[dir] = placed{File: *f}
		dir = path.Dir(dir)
	}
}

// folder returns where a folder really is, and makes what is missing of it.
func (p *placing) folder(name string) (string, error) {
	f, _ := p.into.Find(name, true)
	if f.Is(syscall.S_IFDIR) {
		p.keep("/" + f.Path)
		return "/" + f.Path, nil
	} else if f != nil {
		return "", errdefs.New(errdefs.Invalid, "%.200q is not a folder", name).WithHint("choose another place")
	}
	parent, err := p.folder(path.Dir(name))
	name = path.Join(parent, path.Base(name))
	p.placed[name] = placed{File: snapshot.File{Mode: syscall.S_IFDIR | 0o755, UID: p.uid, GID: p.gid, Modified: time.Now()}}
	return name, err
}

func (p *placing) placeAll(items []item, dest string, intoFolder bool) error {
	if there, _ := p.into.Find(dest, true); there.Is(syscall.S_IFDIR) {
		intoFolder = true
	}
	if len(items) > 1 && !intoFolder && !items[0].file.Is(syscall.S_IFDIR) {
		return errdefs.New(errdefs.Invalid, "several files cannot be copied to %.200q", dest).WithHint("end it in /")
	}
	for _, it := range items {
		folder := dest
		name := it.name
		if !intoFolder && !it.file.Is(syscall.S_IFDIR) {
			folder = path.Dir(dest)
			name = path.Base(dest)
		}
		dir, err := p.folder(folder)
		if err == nil && it.file.Is(syscall.S_IFDIR) {
			err = p.placeWithin(it, it.file, dir)
		} else if err == nil {
			err = p.place(it, it.file, path.Join(dir, name), it.name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *placing) placeWithin(it item, from *snapshot.File, dir string) error {
	files, err := it.from.List(from)
	for _, f := range files {
		if err == nil {
			err = p.place(it, f, path.Join(dir, path.Base(f.Path)), strings.TrimPrefix(f.Path[len(it.file.Path):], "/"))
		}
	}
	return err
}

// place leaves a folder that is there as it is, even if it is reached through a link.
func (p *placing) place(it item, f *snapshot.File, name, relative string) error {
	if left, err := p.exclude.MatchesOrParentMatches(relative); left || err != nil {
		return err
	}
	copied := placed{File: *f, from: it.from}
	if p.chown || !it.owned {
		copied.UID = p.uid
		copied.GID = p.gid
	}
	if p.mode != nil {
		copied.Mode = copied.Mode&syscall.S_IFMT | *p.mode
	}
	switch there, _ := p.into.Find(name, f.Is(syscall.S_IFDIR)); {
	case there.Is(syscall.S_IFDIR) && f.Is(syscall.S_IFDIR):
		name = "/" + there.Path
		p.keep(name)
	case there.Is(syscall.S_IFDIR) || !f.Is(syscall.S_IFDIR) && p.placed[name].Mode&syscall.S_IFMT == syscall.S_IFDIR:
		return errdefs.New(errdefs.Invalid, "a file cannot replace the folder %.200q", name).WithHint("remove that in an earlier step")
	default:
		p.placed[name] = copied
	}
	return p.placeWithin(it, f, name)
}

func (p *placing) write(ctx context.Context, m *Machine) error {
	if len(p.placed) == 0 {
		return nil
	}
	// A folder comes just before what it holds.
	names := slices.SortedFunc(maps.Keys(p.placed), func(a, b string) int {
		return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
	})
	stream := layerstream.Pipe(func(out *layerstream.Writer) error {
		for _, name := range names {
			f := p.placed[name]
			err := out.Entry(layerstream.Entry, &snapshotpb.Entry{
				Path: []byte(name[1:]), Mode: f.Mode, Uid: f.UID, Gid: f.GID, Modified: f.Modified.UnixNano(), Accessed: f.Modified.UnixNano(), Target: []byte(f.Target),
			})
			if err == nil && f.Is(syscall.S_IFREG) {
				err = f.from.Copy(ctx, out.File(), &f.File, 0, f.Size)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	defer stream.Close()
	return m.guest.WriteLayer(ctx, stream)
}
