package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// partialSuffix marks the file of an object that is still being written.
const partialSuffix = ".partial"

// Directory is a Bucket that keeps each object in a file below a local path.
type Directory string

func (d Directory) path(name string) string { return filepath.Join(string(d), name) }

// Put implements Bucket.
func (d Directory) Put(_ context.Context, name string, content []byte) error {
	path := d.path(name)
	if err := mkdirAllSynced(filepath.Dir(path)); err != nil {
		return err
	}

	partial, err := os.OpenFile(path+partialSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := writeAndClose(partial, content); err != nil {
		_ = os.Remove(partial.Name())
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		_ = os.Remove(partial.Name())
		return err
	}
	return syncDir(filepath.Dir(path))
}

// writeAndClose writes content durably. It closes the file even if it fails.
func writeAndClose(file *os.File, content []byte) error {
	if _, err := file.Write(content); err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(file.Sync(), file.Close())
}

// mkdirAllSynced is like os.MkdirAll, but the directories that it creates survive a power failure.
func mkdirAllSynced(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	parent := filepath.Dir(dir)
	if err := mkdirAllSynced(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Read implements Bucket.
func (d Directory) Read(_ context.Context, name string, offset int64, into []byte) error {
	file, err := os.Open(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	}
	if err != nil {
		return err
	}
	defer file.Close()

	// On a network file system, a file can vanish after it has been opened.
	_, err = file.ReadAt(into, offset)
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	}
	return err
}

// Delete implements Bucket.
func (d Directory) Delete(_ context.Context, name string) error {
	path := d.path(name)
	return errors.Join(os.RemoveAll(path+partialSuffix), os.RemoveAll(path))
}

// List implements Bucket.
func (d Directory) List(_ context.Context, dir string) (map[string]int64, error) {
	sizes := map[string]int64{}
	err := fs.WalkDir(os.DirFS(string(d)), dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return ignoreNotExist(err)
		}
		if entry.IsDir() || strings.HasSuffix(name, partialSuffix) {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return ignoreNotExist(err)
		}
		sizes[name] = info.Size()
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", d.path(dir), err)
	}
	return sizes, nil
}

// ignoreNotExist lets a listing pass over a directory that was never created, or an object that was just deleted.
func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
