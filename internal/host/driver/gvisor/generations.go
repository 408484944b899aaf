package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/sparse"
)

// generationsDir, in the guest's directory, has a name for each generation that the guest uses.
const generationsDir = "generations"

// generations has the files in which a guest's checkpoints have left its pages. See driver.IsGeneration.
//
// Other guests map the same files. So a file leaves this directory only once the host's kernel has confirmed that
// nothing can write to it, and from then on sentries get only read-only descriptors.
type generations struct {
	dir string
	// readOnly is the same directory on a read-only mount, through which files are opened for the sentry.
	readOnly *os.Root

	mu    sync.Mutex
	files map[string]*generation
}

type generation struct {
	// immutable is false from when the sentry gets a writable descriptor until it is known to have none.
	immutable bool
	// elsewhere is set if the generation is on another file system, and has not been copied into the directory yet.
	elsewhere *os.File
}

func (s *generations) path(name string) string { return filepath.Join(s.dir, name) }

func (s *generations) add(name string, g *generation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		s.files = map[string]*generation{}
	}
	s.files[name] = g
}

// create makes an empty file for the sentry to fill.
func (s *generations) create(name string) (writer, reader *os.File, err error) {
	writer, err = os.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return nil, nil, err
	}
	s.add(name, &generation{})
	reader, err = s.readOnly.Open(name)
	if err != nil {
		return nil, nil, errors.Join(err, writer.Close())
	}
	return writer, reader, nil
}

// adopt takes over a generation from a checkpoint, and opens it for the sentry.
func (s *generations) adopt(checkpoint, name string) (*os.File, error) {
	source := filepath.Join(checkpoint, name)
	if os.Link(source, s.path(name)) == nil {
		s.add(name, &generation{immutable: true})
		return s.readOnly.Open(name)
	}

	// A warm checkpoint can be on another file system. The guest still shares its pages.
	elsewhere, err := os.Open(source)
	if err != nil {
		return nil, err
	}
	s.add(name, &generation{immutable: true, elsewhere: elsewhere})
	return openProtected(source)
}

// keepOnly removes the generations that the guest no longer uses.
func (s *generations) keepOnly(names []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, g := range s.files {
		if slices.Contains(names, name) {
			continue
		}
		delete(s.files, name)
		if g.elsewhere != nil {
			_ = g.elsewhere.Close()
		} else if err := os.Remove(s.path(name)); err != nil {
			return err
		}
	}
	return nil
}

// addTo puts every generation into a checkpoint.
func (s *generations) addTo(checkpoint string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, g := range s.files {
		if err := g.makeShareable(s.path(name)); err != nil {
			return fmt.Errorf("share the guest's pages: %w", err)
		}
		target := filepath.Join(checkpoint, name)
		if os.Link(s.path(name), target) == nil {
			continue
		}
		if err := sparse.CloneFile(target, s.path(name)); err != nil {
			return fmt.Errorf("copy the guest's pages into the checkpoint: %w", err)
		}
	}
	return nil
}

// makeShareable leaves a file at path that nothing can write to. If it must, it makes a copy that no sentry has seen.
func (g *generation) makeShareable(path string) error {
	if g.elsewhere != nil {
		if err := replaceWithCopy(path, g.elsewhere); err != nil {
			return err
		}
		_ = g.elsewhere.Close()
		g.elsewhere = nil
	}
	if g.immutable {
		return nil
	}

	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() // This ends the lease.
	// The kernel grants a read lease only if no process has the file open or mapped for writing.
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		if err := replaceWithCopy(path, file); err != nil {
			return err
		}
	}
	g.immutable = true
	return nil
}

func replaceWithCopy(path string, source *os.File) error {
	partial := path + ".partial"
	target, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	cloneErr := sparse.Clone(target, source)
	if err := errors.Join(cloneErr, target.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, path)
}

func (s *generations) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.files {
		_ = g.elsewhere.Close()
	}
	if s.readOnly != nil {
		_ = s.readOnly.Close()
	}
}
