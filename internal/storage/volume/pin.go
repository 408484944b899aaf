package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// A pin keeps a working copy readable as it was at one instant, while the writer continues. Creating a pin takes
// constant time. A pin is a directory that contains:
//
//   - a hard link to the journal, and the journal's length at that instant, which together give the tree;
//   - the old versions of the pages that the writer has overwritten or truncated since, and an index of them.
//
// The writer saves a page before changing it, so a reader that checks the index after reading a file always finds the
// old content. The same is true of a copy of the working copy's directory, if the pins were copied last.
//
// A lock on the directory of pins keeps a pin from being created in the middle of an overwrite. Pins are never synced,
// since no reader outlives a power failure.
const (
	pinsDirName   = "pins"
	pinLengthFile = "length"
	pinIndexFile  = "index"
	pinPagesFile  = "pages"

	// readerPinName is the pin of the process that is storing the volume, or copying it to another host.
	readerPinName = "reader"
	// snapshotPinName is the pin for the latest snapshot of the sandbox that writes to the volume.
	snapshotPinName = "snapshot"
)

var pinNames = []string{readerPinName, snapshotPinName}

var errPinLost = errors.New("the volume's state could not be preserved while it was read; the host's disk may be full")

func pinPath(dir, name string) string { return filepath.Join(dir, pinsDirName, name) }

func openPinsDir(dir string) (*os.File, error) {
	path := filepath.Join(dir, pinsDirName)
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Open(path)
}

func lockPins(pinsDir *os.File) error {
	for {
		err := unix.Flock(int(pinsDir.Fd()), unix.LOCK_EX)
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("lock the volume's pins: %w", err)
		}
	}
}

// createPin pins the current state of the working copy in dir. It replaces any pin with the same name.
func createPin(dir, name string) error {
	pinsDir, err := openPinsDir(dir)
	if err != nil {
		return err
	}
	defer pinsDir.Close() // this releases the lock

	pinDir := pinPath(dir, name)
	if err := os.RemoveAll(pinDir); err != nil {
		return err
	}
	if err := lockPins(pinsDir); err != nil {
		return err
	}
	if err := writePinFiles(dir, pinDir); err != nil {
		return errors.Join(fmt.Errorf("pin the volume: %w", err), os.RemoveAll(pinDir))
	}
	return nil
}

func writePinFiles(dir, pinDir string) error {
	if err := os.Mkdir(pinDir, 0o700); err != nil {
		return err
	}
	if err := os.Link(journalPath(dir), journalPath(pinDir)); err != nil {
		return err
	}
	journal, err := StatJournal(pinDir)
	if err != nil {
		return err
	}
	length := strconv.AppendInt(nil, journal.Size(), 10)
	if err := os.WriteFile(filepath.Join(pinDir, pinLengthFile), length, 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(pinDir, pinPagesFile), nil, 0o600); err != nil {
		return err
	}
	// The index comes last, because the writer ignores a pin that has no index.
	return os.WriteFile(filepath.Join(pinDir, pinIndexFile), nil, 0o600)
}

// RemovePins removes every pin of the working copy in dir. Anyone who is still reading from a pin gets an error.
func RemovePins(dir string) error {
	for _, name := range pinNames {
		if err := os.RemoveAll(pinPath(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
