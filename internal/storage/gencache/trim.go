package gencache

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// blockSize is the unit of a file's block count in stat(2).
const blockSize = 512

// file is one generation on the disk. It has several paths if it is a template's, which many lineages start from.
type file struct {
	paths []string
	links int
	size  int64
	// changed is when the file last gained or lost a link, which is when a guest last began or ceased to use it.
	changed time.Time
}

// idle reports whether nothing outside the cache has a link to the file, so that removing it would free its space.
func (f *file) idle() bool { return f.links <= len(f.paths) }

func (f *file) remove() error {
	var errs []error
	for _, path := range f.paths {
		errs = append(errs, removePath(path))
	}
	return errors.Join(errs...)
}

// removePath removes a link, and its lineage's directories if nothing else is in them.
func removePath(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if teamDir := filepath.Dir(path); os.Remove(teamDir) == nil {
		_ = os.Remove(filepath.Dir(teamDir)) // it fails if a generation has just been added
	}
	return nil
}

// scan lists the files of some lineages.
func (c *Cache) scan(lineages ...string) []*file {
	byInode := map[uint64]*file{}
	add := func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err != nil || entry.IsDir() || unix.Lstat(path, &stat) != nil {
			return nil //nolint:nilerr // the path has just been removed
		}
		f := byInode[stat.Ino]
		if f == nil {
			f = &file{links: int(stat.Nlink), size: stat.Blocks * blockSize, changed: time.Unix(stat.Ctim.Unix())}
			byInode[stat.Ino] = f
		}
		f.paths = append(f.paths, path)
		return nil
	}
	for _, lineage := range lineages {
		_ = filepath.WalkDir(filepath.Join(c.dir, lineage), add) // add returns no error
	}
	return slices.Collect(maps.Values(byInode))
}

// RemoveIdle removes those generations of a lineage that no guest uses, and that keep does not ask for.
func (c *Cache) RemoveIdle(lineage string, keep func(name string) bool) error {
	var errs []error
	for _, f := range c.scan(lineage) {
		if f.idle() && !keep(filepath.Base(f.paths[0])) {
			errs = append(errs, f.remove())
		}
	}
	return errors.Join(errs...)
}

// Limits bound the generations that no guest uses. The zero value allows none.
type Limits struct {
	// Size is the most disk space that they may take.
	Size int64
	// Spare is the space that the disk has free for other uses. They take at most a quarter of what it would have
	// without them, so that they give way long before any write could fail.
	Spare int64
	// IdleSince is the earliest time at which a guest may have last used them.
	IdleSince time.Time
}

// Trim removes the generations that have been idle for longest, until the rest are within limits. It returns the disk
// space that it has freed, and whether the cache still has any file.
func (c *Cache) Trim(limits Limits) (freed int64, hasFiles bool, err error) {
	files := c.scan(c.Lineages()...)
	slices.SortFunc(files, func(a, b *file) int { return a.changed.Compare(b.changed) })
	var idleSize int64
	for _, f := range files {
		if f.idle() {
			idleSize += f.size
		}
	}
	allowed := min(limits.Size, (limits.Spare+idleSize)/4)

	var kept []*file
	var errs []error
	for _, f := range files {
		tooMuch := idleSize-freed > allowed || allowed <= 0
		if f.idle() && (tooMuch || f.changed.Before(limits.IdleSince)) {
			errs = append(errs, f.remove())
			freed += f.size
		} else {
			kept = append(kept, f)
		}
	}
	errs = append(errs, removeLoneTemplates(kept))
	return freed, len(kept) > 0, errors.Join(errs...)
}

// removeLoneTemplates removes the link to a template's generation from each lineage that has no generation of its own
// left. Such a generation is never idle, so its links would pile up until the file system refused to make any more.
func removeLoneTemplates(files []*file) error {
	hasOwn := map[string]bool{}
	for _, f := range files {
		if len(f.paths) == 1 {
			hasOwn[filepath.Dir(f.paths[0])] = true
		}
	}
	var errs []error
	for _, f := range files {
		for _, path := range f.paths {
			if !hasOwn[filepath.Dir(path)] {
				errs = append(errs, removePath(path))
			}
		}
	}
	return errors.Join(errs...)
}
