package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	imagesDir    = "images"
	manifestsDir = "templates"
	// tempPrefix starts the name of a file that is still being written.
	tempPrefix = ".partial-"
)

// Cache is a directory of images and manifests, which several servers may share. An image is filed under its digest,
// and a manifest under a key that the caller chooses.
type Cache struct {
	Dir string
	// PrivateDir is optionally a second such directory, with the images that belong to this server alone.
	// Only Find and ReadImage look in it.
	PrivateDir string
	// CanFetch optionally reports whether an image that is missing from its path can be fetched when it is needed.
	CanFetch func(path string) bool
}

// ImageDir returns the directory that holds the images.
func (c Cache) ImageDir() string { return filepath.Join(c.Dir, imagesDir) }

// ImagePath returns where the image with a digest belongs.
func (c Cache) ImagePath(digest string) string {
	return filepath.Join(c.Dir, imagesDir, filepath.Base(digest)+".erofs")
}

// ManifestPath returns where the manifest with a key belongs.
func (c Cache) ManifestPath(key string) string {
	return filepath.Join(c.Dir, manifestsDir, key+".json")
}

// Find returns the path of an image. If the image is missing, it returns the path that the image would have in Dir.
func (c Cache) Find(digest string) (path string, found bool) {
	for _, dir := range []string{c.PrivateDir, c.Dir} {
		if dir == "" {
			continue
		}
		path := Cache{Dir: dir}.ImagePath(digest)
		if _, err := os.Stat(path); err == nil {
			return path, true
		}
	}
	return c.ImagePath(digest), false
}

// Load returns the manifest that is saved under a key. It returns nil if the manifest or its image is missing.
func (c Cache) Load(key string) (*Manifest, error) {
	manifest, err := c.readManifest(key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // A template that has not been built is no error.
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the template %s: %w; remove that file to have it built again",
			c.ManifestPath(key), err)
	}
	return manifest, nil
}

func (c Cache) readManifest(key string) (*Manifest, error) {
	content, err := os.ReadFile(c.ManifestPath(key))
	if err != nil {
		return nil, err
	}
	var manifest Manifest
	if err := json.Unmarshal(content, &manifest); err != nil {
		return nil, fmt.Errorf("decode the manifest: %w", err)
	}
	if manifest.Version != FormatVersion {
		return nil, fmt.Errorf("its format is version %d, and this release reads %d", manifest.Version, FormatVersion)
	}

	imagePath := c.ImagePath(manifest.Image)
	if c.CanFetch != nil && c.CanFetch(imagePath) {
		return &manifest, nil
	}
	if _, err := os.Stat(imagePath); err != nil {
		return nil, err
	}
	return &manifest, nil
}

// Save files a manifest under a key. The manifest's image must have been imported.
func (c Cache) Save(key string, manifest *Manifest) error {
	content, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the manifest: %w", err)
	}
	path := c.ManifestPath(key)
	return WriteAtomically(filepath.Dir(path), func(f *os.File) (string, error) {
		_, err := f.Write(append(content, '\n'))
		return path, err
	})
}

// Keys lists the keys of the saved manifests.
func (c Cache) Keys() []string {
	var keys []string
	files, _ := os.ReadDir(filepath.Join(c.Dir, manifestsDir))
	for _, file := range files {
		if key, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// Age returns the time since a manifest was last saved, or 0 if there is no such manifest.
func (c Cache) Age(key string) time.Duration {
	info, err := os.Stat(c.ManifestPath(key))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// RemoveManifest removes a manifest, and leaves its image.
func (c Cache) RemoveManifest(key string) { _ = os.Remove(c.ManifestPath(key)) }

// WriteAtomically creates a file in dir that appears either complete or not at all. write fills a temporary file and
// returns the final path, which can therefore depend on the content.
func WriteAtomically(dir string, write func(*os.File) (path string, err error)) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()

	path, err := write(f)
	if err != nil {
		return err
	}
	if err := f.Chmod(0o644); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
