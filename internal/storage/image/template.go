// Package image keeps templates: a root file system as one uncompressed
// EROFS image named by its digest, and a manifest that says how to run it.
package image

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// FormatVersion is the version of the manifests that this release writes.
const FormatVersion = 1

// Default is the template of a sandbox that names none.
const Default = "base"

// DefaultResources is that of a template that is made from a container image.
var DefaultResources = sandbox.Resources{CPUs: 2, Memory: 1 << 30, Disk: 10 << 30, Processes: 1024}

// Manifest describes a template.
type Manifest struct {
	Version     int    `json:"version"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Image is the SHA-256 of the root file system.
	Image string `json:"image,omitempty"`
	// User, Cwd and Env are the defaults of commands. An empty Cwd is the user's home.
	User string            `json:"user"`
	Cwd  string            `json:"cwd,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// Start is a script that runs in the background from boot on.
	Start string `json:"start,omitempty"`
	// Ready is a script that is repeated until it succeeds, before any sandbox is handed out.
	Ready string `json:"ready,omitempty"`
	// Warm has, for some languages, a cell that their kernels have run by then.
	Warm map[string]string `json:"warm,omitempty"`
	// These are as in a container image. Only builds use them.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Shell      []string `json:"shell,omitempty"`
	Health     []string `json:"health,omitempty"`
	// Registries has, for each preset, the URLs that the template's package tools use. Only that of a built-in template counts.
	Registries map[string][]string `json:"registries,omitempty"`
	// Harnesses are the coding agents that it has.
	Harnesses []string `json:"harnesses,omitempty"`
	// Resources is the default size.
	Resources sandbox.Resources `json:"shape"`
	// KnownDigest is set on a manifest whose variables could not be decrypted, and so cannot be hashed.
	KnownDigest string `json:"-"`
}

// Digest names the image and the manifest together.
func (m *Manifest) Digest() string {
	if m.KnownDigest != "" {
		return m.KnownDigest
	}
	content, _ := json.Marshal(m) //nolint:errchkjson // it came from JSON
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

// Cache is a folder of images and manifests that several servers may share.
type Cache struct {
	Dir string
	// Own, if set, is another such folder, with the images that are one server's alone.
	PrivateDir string
	// Elsewhere, if set, reports whether an image that is not at its path can be fetched.
	CanFetch func(path string) bool
}

// Find returns where an image is, if it is anywhere.
func (c Cache) Find(digest string) (path string, found bool) {
	for _, dir := range []string{c.PrivateDir, c.Dir} {
		path = Cache{Dir: dir}.ImagePath(digest)
		if _, err := os.Stat(path); dir != "" && err == nil {
			return path, true
		}
	}
	return path, false
}

// ImagePath is where the image with a digest is kept.
func (c Cache) ImagePath(digest string) string {
	return filepath.Join(c.Dir, "images", filepath.Base(digest)+".erofs")
}

// ManifestPath is where the template with a key is saved.
func (c Cache) ManifestPath(key string) string { return filepath.Join(c.Dir, "templates", key+".json") }

// Load returns the template saved under key, or nil if it or its image is missing.
func (c Cache) Load(key string) (*Manifest, error) {
	var m Manifest
	content, err := os.ReadFile(c.ManifestPath(key))
	if err == nil {
		err = json.Unmarshal(content, &m)
	}
	if err == nil && m.Version != FormatVersion {
		err = fmt.Errorf("its format is version %d, and this release reads %d", m.Version, FormatVersion)
	}
	if err == nil && (c.CanFetch == nil || !c.CanFetch(c.ImagePath(m.Image))) {
		_, err = os.Stat(c.ImagePath(m.Image))
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil //nolint:nilnil // absence is ordinary
	case err != nil:
		return nil, fmt.Errorf("cannot read the template %s: %w; remove that file to have it built again", c.ManifestPath(key), err)
	}
	return &m, nil
}

// Save records a template whose image has been imported.
func (c Cache) Save(key string, m *Manifest) error {
	content, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return WriteAtomically(filepath.Dir(c.ManifestPath(key)), func(f *os.File) (string, error) {
		_, err := f.Write(append(content, '\n'))
		return c.ManifestPath(key), err
	})
}

// Keys lists those that templates are saved under.
func (c Cache) Keys() (keys []string) {
	files, _ := os.ReadDir(filepath.Dir(c.ManifestPath("x")))
	for _, file := range files {
		if key, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// Age is the time since a key was last saved.
func (c Cache) Age(key string) time.Duration {
	info, err := os.Stat(c.ManifestPath(key))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// RemoveManifest removes a key, and leaves its image.
func (c Cache) RemoveManifest(key string) { _ = os.Remove(c.ManifestPath(key)) }

// WriteAtomically has write fill a temporary file and name it, and then makes it appear whole.
func WriteAtomically(dir string, write func(*os.File) (string, error)) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	name, err := write(f)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Chmod(0o644), f.Sync()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}
