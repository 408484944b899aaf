package blob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// partial ends the name of an object that is being written.
const partial = ".partial"

// Directory is a bucket on a file system.
type Directory string

func (f Directory) path(name string) string { return filepath.Join(string(f), name) }

// Put implements Bucket.
func (f Directory) Put(_ context.Context, name string, content []byte) error {
	name = f.path(name)
	if err := makeDurably(filepath.Dir(name)); err != nil {
		return err
	}
	file, err := os.OpenFile(name+partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(name+partial, name)
	}
	if err != nil {
		_ = os.Remove(name + partial)
		return err
	}
	return syncDir(filepath.Dir(name))
}

func makeDurably(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurably(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Read implements Bucket.
func (f Directory) Read(_ context.Context, name string, offset int64, into []byte) error {
	file, err := os.Open(f.path(name))
	if err == nil {
		defer file.Close()
		_, err = file.ReadAt(into, offset)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return ErrNotFound
	}
	return err
}

// Delete implements Bucket.
func (f Directory) Delete(_ context.Context, name string) error {
	return errors.Join(os.RemoveAll(f.path(name)+partial), os.RemoveAll(f.path(name)))
}

// List implements Bucket.
func (f Directory) List(_ context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, fs.WalkDir(os.DirFS(string(f)), folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, partial) {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				sizes[name] = info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
