package dirstream

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// StagePrefix begins the name of what a Publish that was killed leaves beside its target.
const StagePrefix = ".staged-"

// Publish has fill make a file or folder in another place, and then makes it appear whole, unless another has.
// Those who publish one target take turns in one place, so that a crowd makes one copy and a kill leaves at most one.
func Publish(target string, fill func(staged string) error) error {
	place := filepath.Join(filepath.Dir(target), StagePrefix+filepath.Base(target))
	turn, err := takeTurn(place)
	if err != nil {
		return err
	}
	defer turn.Close()
	defer os.RemoveAll(place)
	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	staged := filepath.Join(place, "content")
	if err := os.RemoveAll(staged); err != nil {
		return err
	} else if err := fill(staged); err != nil {
		return err
	} else if err := os.Rename(staged, target); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// takeTurn locks a folder, which each holder removes when it is done.
func takeTurn(place string) (*os.File, error) {
	for {
		if err := os.MkdirAll(place, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		f, err := os.Open(place)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != nil && !errors.Is(err, unix.EINTR) {
			return nil, errors.Join(os.NewSyscallError("flock", err), f.Close())
		} else if err == nil && isAt(f, place) {
			return f, nil
		}
		_ = f.Close()
	}
}

func isAt(f *os.File, name string) bool {
	held, heldErr := f.Stat()
	named, err := os.Stat(name)
	return heldErr == nil && err == nil && os.SameFile(held, named)
}
