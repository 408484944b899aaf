package builder

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/patternmatcher"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// copyPlan works out on the server where each copied file lands, and then has the guest agent write the files there.
// So an image needs neither a shell nor tar for COPY to work.
type copyPlan struct {
	dest *view
	// files has every file to write and every directory above it, by absolute paths that have no symbolic links.
	files map[string]plannedFile

	exclude *patternmatcher.PatternMatcher
	// chown says that uid and gid come from --chown. Otherwise they are root's.
	chown    bool
	uid, gid uint32
	chmod    dockerfile.Chmod
}

type plannedFile struct {
	snapshot.File

	// from is the view that has the file's content.
	from *view
}

func newCopyPlan(dest *view, c copyInstruction) (*copyPlan, error) {
	exclude, err := patternmatcher.New(c.exclude)
	if err != nil {
		return nil, fmt.Errorf("read --exclude: %w", err)
	}
	chmod, err := dockerfile.ParseChmod(c.chmod)
	if err != nil {
		return nil, err
	}
	plan := &copyPlan{dest: dest, files: map[string]plannedFile{}, exclude: exclude, chmod: chmod}

	if c.chown != "" {
		user, gid, err := dest.resolveOwner(c.chown)
		if err != nil {
			return nil, err
		}
		plan.chown = true
		plan.uid = user.ID
		plan.gid = gid
	}
	return plan, nil
}

// addMatches plans the copy of some matches to a destination. Unless the destination is a directory, a single file is
// copied under the destination's name.
func (p *copyPlan) addMatches(matches []match, dest string, destIsDir bool) error {
	destIsDir = destIsDir || p.dest.isDir(dest)
	if len(matches) > 1 && !destIsDir && !matches[0].file.Is(syscall.S_IFDIR) {
		return errdefs.New(errdefs.Invalid, "several files cannot be copied to %.200q", dest).
			WithHint("end the destination with /")
	}
	for _, m := range matches {
		if err := p.addMatch(m, dest, destIsDir); err != nil {
			return err
		}
	}
	return nil
}

func (p *copyPlan) addMatch(m match, dest string, destIsDir bool) error {
	isDir := m.file.Is(syscall.S_IFDIR)
	name := m.name
	if !destIsDir && !isDir {
		name = path.Base(dest)
		dest = path.Dir(dest)
	}
	dir, err := p.mkdirAll(dest)
	if err != nil {
		return err
	}
	if isDir {
		return p.addChildren(m, m.file, dir)
	}
	return p.addFile(m, m.file, path.Join(dir, name), m.name)
}

// addAs plans the copy of a match under a path that does not exist yet. A directory keeps its own attributes.
func (p *copyPlan) addAs(m match, dest string) error {
	if _, err := p.mkdirAll(path.Dir(dest)); err != nil {
		return err
	}
	return p.addFile(m, m.file, dest, ".")
}

// addChildren plans the copy of a directory's contents into destDir. It does nothing for any other kind of file.
func (p *copyPlan) addChildren(m match, dir *snapshot.File, destDir string) error {
	children, err := m.view.List(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		relativePath := strings.TrimPrefix(child.Path[len(m.file.Path):], "/")
		if err := p.addFile(m, child, path.Join(destDir, path.Base(child.Path)), relativePath); err != nil {
			return err
		}
	}
	return nil
}

// addFile plans the copy of a file or a whole directory to dest. --exclude is matched against relativePath.
func (p *copyPlan) addFile(m match, file *snapshot.File, dest, relativePath string) error {
	excluded, err := p.exclude.MatchesOrParentMatches(relativePath)
	if err != nil {
		return fmt.Errorf("match --exclude: %w", err)
	}
	if excluded || !m.includes(file) {
		return nil
	}

	// A directory is merged into an existing directory, even through a symbolic link, and leaves its attributes alone.
	isDir := file.Is(syscall.S_IFDIR)
	existing, _ := p.dest.Find(dest, isDir)
	if isDir && existing.Is(syscall.S_IFDIR) {
		realPath := "/" + existing.Path
		p.keepDir(realPath)
		return p.addChildren(m, file, realPath)
	}

	dirIsPlanned := p.files[dest].Mode&syscall.S_IFMT == syscall.S_IFDIR
	if !isDir && (existing.Is(syscall.S_IFDIR) || dirIsPlanned) {
		return errdefs.New(errdefs.Invalid, "a file cannot replace the directory %.200q", dest).
			WithHint("remove the directory in an earlier step")
	}
	p.files[dest] = p.withAttributes(m, file)
	return p.addChildren(m, file, dest)
}

// withAttributes returns a file with the owner and the mode that its copy will have.
func (p *copyPlan) withAttributes(m match, file *snapshot.File) plannedFile {
	planned := plannedFile{File: *file, from: m.view}
	if p.chown || !m.keepOwners {
		planned.UID = p.uid
		planned.GID = p.gid
	}
	if !file.Is(syscall.S_IFLNK) {
		planned.Mode = p.chmod(planned.Mode)
	}
	return planned
}

// mkdirAll plans a directory and its missing parents. It returns the directory's path without symbolic links.
func (p *copyPlan) mkdirAll(name string) (string, error) {
	existing := p.dest.follow(name)
	if existing.Is(syscall.S_IFDIR) {
		realPath := "/" + existing.Path
		p.keepDir(realPath)
		return realPath, nil
	}
	if existing != nil {
		return "", errdefs.New(errdefs.Invalid, "%.200q is not a directory", name).WithHint("choose another destination")
	}

	parent, err := p.mkdirAll(path.Dir(name))
	if err != nil {
		return "", err
	}
	realPath := path.Join(parent, path.Base(name))
	dir := snapshot.File{Mode: syscall.S_IFDIR | 0o755, UID: p.uid, GID: p.gid, Modified: time.Now()}
	p.files[realPath] = plannedFile{File: dir}
	return realPath, nil
}

// keepDir plans an existing directory and its parents as they are. A layer stream must name every parent of a file.
func (p *copyPlan) keepDir(dir string) {
	for {
		if _, planned := p.files[dir]; planned {
			return
		}
		existing, _ := p.dest.Find(dir, false)
		p.files[dir] = plannedFile{File: *existing}
		dir = path.Dir(dir)
	}
}

// write sends the planned files to a sandbox.
func (p *copyPlan) write(ctx context.Context, box *Sandbox) error {
	if len(p.files) == 0 {
		return nil
	}
	stream := layerstream.Pipe(func(out *layerstream.Writer) error {
		for _, name := range slices.SortedFunc(maps.Keys(p.files), compareDepthFirst) {
			if err := writeFile(ctx, out, name, p.files[name]); err != nil {
				return err
			}
		}
		return nil
	})
	defer stream.Close()
	return box.guest.WriteLayer(ctx, stream)
}

// compareDepthFirst orders paths so that a directory comes directly before its contents.
func compareDepthFirst(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}

func writeFile(ctx context.Context, out *layerstream.Writer, name string, file plannedFile) error {
	err := out.Entry(layerstream.Entry, &snapshotpb.Entry{
		Path:     []byte(name[1:]),
		Mode:     file.Mode,
		Uid:      file.UID,
		Gid:      file.GID,
		Modified: file.Modified.UnixNano(),
		Accessed: file.Modified.UnixNano(),
		Target:   []byte(file.Target),
	})
	if err != nil || !file.Is(syscall.S_IFREG) {
		return err
	}
	return file.from.Copy(ctx, out.File(), &file.File, 0, file.Size)
}
