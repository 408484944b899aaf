// Package gencache keeps the generations of recent checkpoints on the server's disk, so that a restore need not fetch
// them. It runs in the server.
//
// A generation is an immutable file of a guest's pages. The cache holds hard links, so a generation takes no further
// space while a guest uses it, and all the guests that are restored from it share its pages. The files are neither
// encrypted nor synced. The cache only saves time: any file may be removed at any moment.
package gencache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Cache is a directory with the layout BOOT/LINEAGE/TEAM/NAME. It is safe for concurrent use.
type Cache struct {
	root string
	// dir has the files of this boot. Those of an earlier boot may have lost their content.
	dir   string
	added chan struct{}
}

// Owner is the lineage to which a generation belongs. A generation's name comes from a runner, so it identifies a file
// only among those of its owner.
type Owner struct{ Team, Lineage string }

// New returns the cache in a directory, which need not exist. boot must change whenever the host restarts.
func New(root, boot string) *Cache {
	return &Cache{root: root, dir: filepath.Join(root, boot), added: make(chan struct{}, 1)}
}

func (c *Cache) path(owner Owner, name string) string {
	return filepath.Join(c.dir, owner.Lineage, owner.Team, filepath.Base(name))
}

// Add makes a complete file a generation in the cache, unless the cache has that generation already.
func (c *Cache) Add(owner Owner, name, file string) error {
	path := c.path(owner, name)
	err := os.Link(file, path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		err = os.Link(file, path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	select {
	case c.added <- struct{}{}:
	default:
	}
	return nil
}

// Added receives a value after a call of Add, so that nothing has to watch a cache that is empty.
func (c *Cache) Added() <-chan struct{} { return c.added }

// Has reports whether the cache has a generation at this moment.
func (c *Cache) Has(owner Owner, name string) bool {
	_, err := os.Lstat(c.path(owner, name))
	return err == nil
}

// Link gives a generation a name in a directory, and reports whether it could.
func (c *Cache) Link(owner Owner, name, dir string) bool {
	return os.Link(c.path(owner, name), filepath.Join(dir, filepath.Base(name))) == nil
}

// HasLineage reports whether the cache may have any generation of a lineage.
func (c *Cache) HasLineage(lineage string) bool {
	_, err := os.Lstat(filepath.Join(c.dir, lineage))
	return err == nil
}

// Lineages lists the lineages that may have generations in the cache.
func (c *Cache) Lineages() []string {
	var lineages []string
	for _, entry := range readDir(c.dir) {
		lineages = append(lineages, entry.Name())
	}
	return lineages
}

// RemoveLineage removes all the generations of a lineage.
func (c *Cache) RemoveLineage(lineage string) error {
	return os.RemoveAll(filepath.Join(c.dir, lineage))
}

// RemoveTeam removes all the generations of a team.
func (c *Cache) RemoveTeam(team string) error {
	var errs []error
	for _, lineage := range c.Lineages() {
		if _, err := os.Lstat(filepath.Join(c.dir, lineage, team)); err == nil {
			errs = append(errs, c.RemoveLineage(lineage))
		}
	}
	return errors.Join(errs...)
}

// RemoveAll empties the cache.
func (c *Cache) RemoveAll() error { return os.RemoveAll(c.root) }

// RemoveEarlierBoots removes what the cache had before the host last restarted.
func (c *Cache) RemoveEarlierBoots() error {
	var errs []error
	for _, entry := range readDir(c.root) {
		if dir := filepath.Join(c.root, entry.Name()); dir != c.dir {
			errs = append(errs, os.RemoveAll(dir))
		}
	}
	return errors.Join(errs...)
}

// readDir takes a directory that cannot be read for an empty one, since any directory may just have been removed.
func readDir(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir)
	return entries
}
