package runner

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// keptWarm is how many warm checkpoints a host keeps.
const keptWarm = 16

// warmCheckpoint is the checkpoint of a template that has just become ready.
// It holds nothing of any sandbox, and can always be made again.
type warmCheckpoint struct{ dir string }

func newWarmCheckpoint(parent, runtime string, req *runnerpb.StartRequest) warmCheckpoint {
	key := sha256.Sum256(fmt.Append(nil, runtime, req.GetTemplate().GetDigest(), shapeOf(req.GetShape()), req.GetTrust()))
	return warmCheckpoint{dir: filepath.Join(parent, fmt.Sprintf("%x", key[:12]))}
}

// exists also marks the checkpoint as recently used.
func (w warmCheckpoint) exists() bool { return os.Chtimes(w.dir, time.Time{}, time.Now()) == nil }

func (w warmCheckpoint) discard() { _ = os.RemoveAll(w.dir) }

// save does nothing while another runner is saving, so that a burst of first
// starts pays for one checkpoint.
func (w warmCheckpoint) save(write func(dir string) error) error {
	parent := filepath.Dir(w.dir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(parent)
	if err != nil {
		return err
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || w.exists() {
		return nil // another runner has it in hand
	}
	temp := filepath.Join(parent, "partial")
	defer os.RemoveAll(temp)
	if err := errors.Join(os.RemoveAll(temp), os.Mkdir(temp, 0o700)); err != nil {
		return err
	}
	if err := write(temp); err != nil {
		return err
	}
	// After a loss of power it would else have its name and not its content, and a microVM's memory has no checksum.
	if err := sparse.SyncTree(temp); err != nil {
		return err
	}
	if err := os.Rename(temp, w.dir); err != nil {
		return err
	}
	return prune(parent)
}

func prune(parent string) error {
	entries, err := os.ReadDir(parent)
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range infos[min(keptWarm, len(infos)):] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(parent, info.Name())))
	}
	return err
}
