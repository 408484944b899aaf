package runner

import (
	"crypto/sha256"
	"encoding/hex"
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

// maxWarmCheckpoints is how many warm checkpoints a host keeps. The least recently used are pruned.
const maxWarmCheckpoints = 16

// warmCheckpoint is the checkpoint of a template that has just become ready, which may or may not exist yet. Restoring
// it is faster than booting. It holds nothing of any sandbox, and can always be recreated.
type warmCheckpoint struct{ dir string }

// warmCheckpointFor names the checkpoint by a hash of everything that affects the booted guest, and of its team.
func (r *Runner) warmCheckpointFor(req *runnerpb.StartRequest) warmCheckpoint {
	runtime := r.config.Driver.Runtime() + r.config.BootVersion
	if r.hostMountDir != "" {
		runtime += " volumes"
	}
	resources := resourcesFromProto(req.GetShape())
	key := sha256.Sum256(fmt.Append(nil, runtime, req.GetTemplate().GetDigest(), resources, req.GetTrust(), req.GetTeam()))
	return warmCheckpoint{dir: filepath.Join(r.config.WarmDir, hex.EncodeToString(key[:12]))}
}

// touch marks the checkpoint as recently used, and reports whether it exists.
func (w warmCheckpoint) touch() (exists bool) {
	return os.Chtimes(w.dir, time.Time{}, time.Now()) == nil
}

// discard is best effort. If the checkpoint remains, the next runner fails to restore it and tries again.
func (w warmCheckpoint) discard() { _ = os.RemoveAll(w.dir) }

// save has write create the checkpoint in an empty directory, and publishes it atomically. It does nothing while
// another runner is saving, so that a burst of first starts pays for only one checkpoint.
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
	locked := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
	if !locked || w.touch() {
		return nil
	}

	partial := filepath.Join(parent, "partial")
	defer os.RemoveAll(partial)
	if err := recreateDir(partial); err != nil {
		return err
	}
	if err := write(partial); err != nil {
		return err
	}

	// Without this sync, a power failure could leave the checkpoint with its name but not its contents. Nothing would
	// detect that, because a microVM's memory has no checksum.
	if err := sparse.SyncTree(partial); err != nil {
		return fmt.Errorf("sync the checkpoint: %w", err)
	}
	if err := os.Rename(partial, w.dir); err != nil {
		return err
	}
	return pruneWarmCheckpoints(parent)
}

func pruneWarmCheckpoints(parent string) error {
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}

	var checkpoints []fs.FileInfo
	for _, entry := range entries {
		// Another runner may have just discarded the entry.
		if info, err := entry.Info(); err == nil {
			checkpoints = append(checkpoints, info)
		}
	}
	slices.SortFunc(checkpoints, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })

	var errs []error
	for _, stale := range checkpoints[min(maxWarmCheckpoints, len(checkpoints)):] {
		errs = append(errs, os.RemoveAll(filepath.Join(parent, stale.Name())))
	}
	return errors.Join(errs...)
}
