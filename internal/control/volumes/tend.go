package volumes

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// Run stores what is written, and removes the working copies that are no longer used, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	ctx = diskspace.Automatic(ctx)
	var tending sync.WaitGroup
	defer tending.Wait()
	var busy sync.Map
	for ctx.Err() == nil {
		entries, _ := os.ReadDir(s.Dir)
		for _, entry := range entries {
			if _, taken := busy.LoadOrStore(entry.Name(), true); !taken {
				tending.Go(func() {
					defer busy.Delete(entry.Name())
					s.tend(ctx, entry.Name())
				})
			}
		}
		select {
		case <-time.After(storeEvery / 2):
		case <-ctx.Done():
		}
	}
}

func idleFor(dir string, d time.Duration) bool {
	folder, err := os.Stat(dir)
	touched, _ := volume.StatJournal(dir)
	return err == nil && time.Since(folder.ModTime()) > d && (touched == nil || time.Since(touched.ModTime()) > d)
}

func (s *Service) tend(ctx context.Context, id string) {
	if s.Remote != nil { // it is only a mirror
		if idleFor(s.path(id), unused) {
			s.discard(id)
		}
		return
	}
	s.mu.Lock()
	st := *cmp.Or(s.states[id], &state{})
	s.mu.Unlock()
	touched, _ := volume.StatJournal(s.path(id))
	if time.Now().Before(st.due) || (touched == nil || !s.behind(id, touched)) && !idleFor(s.path(id), unused) {
		return
	}
	err := s.withVersion(ctx, id, func(*sandbox.Snapshot) error { return s.evict(ctx, id) })
	if errdefs.Is(err, errdefs.VolumeNotFound) {
		if idleFor(s.path(id), unrecorded) {
			s.discard(id)
		}
	} else if err != nil && ctx.Err() == nil && st.unsaved == "" {
		slog.Warn("cannot store a volume", "volume", id, "error", err)
	}
}

// evict removes a working copy that the storage has all of, unless it has been used of late, or a guest may need it.
func (s *Service) evict(ctx context.Context, id string) error {
	dir := s.path(id)
	if !idleFor(dir, unused) {
		return nil
	}
	v, _, err := s.head(ctx, id)
	if err != nil {
		return err
	}
	o, err := s.options(ctx, v)
	users, usersErr := s.Store.SandboxesMounting(ctx, id)
	if err := cmp.Or(err, usersErr); err != nil {
		return err
	}
	now, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	c, err := volume.Open(now, o)
	if err == nil {
		defer c.Close()
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && (len(users) == 0 || len(c.Orphans()) == 0) {
		return volume.Remove(dir)
	}
	return os.Chtimes(dir, time.Time{}, time.Now())
}
