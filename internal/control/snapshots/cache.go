package snapshots

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/gencache"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
)

// This file decides how long generations stay in the cache. They are not encrypted there.

const (
	// maxCacheIdle is how long a generation stays in the cache after a guest last used it.
	maxCacheIdle = time.Hour
	// minTrimInterval is short because a sandbox can fill a disk quickly, and does not ask the server first.
	minTrimInterval = time.Second
	// trimRestFactor keeps a large cache from taking more than a two-hundredth of a CPU.
	trimRestFactor = 200
)

func ownerOf(snap *sandbox.Snapshot) gencache.Owner {
	return gencache.Owner{Team: snap.Team, Lineage: snap.Lineage}
}

// trimCache keeps the cache within its limits, until ctx ends.
func (s *Service) trimCache(ctx context.Context) {
	warnOfCache(s.cache.RemoveEarlierBoots())
	for {
		startedAt := time.Now()
		_, hasFiles, err := s.cache.Trim(s.cacheLimits())
		warnOfCache(err)
		rest := max(minTrimInterval, trimRestFactor*time.Since(startedAt))
		if !hasFiles {
			select {
			case <-s.cache.Added():
			case <-ctx.Done():
			}
		}
		// Freeing large files takes long too, and is no reason to look away.
		if !ctxtime.Sleep(ctx, min(rest, 15*minTrimInterval)) {
			return
		}
	}
}

func (s *Service) cacheLimits() gencache.Limits {
	limits := gencache.Limits{Size: s.CheckpointCache, Spare: math.MaxInt64 / 2, IdleSince: time.Now().Add(-maxCacheIdle)}
	// Some network file systems report no sizes.
	if level, err := s.Chunks.Reserve.Measure(s.Host.CaptureDir()); err == nil && level.Size > 0 {
		limits.Spare = level.AboveReserve()
	}
	return limits
}

// dropIdleGenerations removes every cached generation that no guest uses, and reports whether that freed any space.
func (s *Service) dropIdleGenerations() bool {
	freed, _, err := s.cache.Trim(gencache.Limits{})
	warnOfCache(err)
	return freed > 0
}

// EmptyCache removes all cached generations, so that a server which has stopped its sandboxes leaves no plain text.
func (s *Service) EmptyCache() { warnOfCache(s.cache.RemoveAll()) }

// dropPurgedGenerations removes the cached generations that a lineage no longer stores. Those that a guest uses stay,
// unless the lineage stores none at all. The lineage may be cluster.AllSubjects.
func (s *Service) dropPurgedGenerations(lineage string) {
	if lineage == cluster.AllSubjects {
		for _, lineage := range s.cache.Lineages() {
			s.dropPurgedGenerations(lineage)
		}
		return
	}
	if !s.cache.HasLineage(lineage) {
		return
	}

	// After an error the generations are dropped, which costs only time.
	if found, _ := s.DB.LineageHasGenerations(s.lifetime, lineage); !found {
		warnOfCache(s.cache.RemoveLineage(lineage))
		return
	}
	warnOfCache(s.cache.RemoveIdle(lineage, func(name string) bool {
		_, err := s.DB.Generation(s.lifetime, lineage, name)
		return err == nil
	}))
}

// warnOfCache only logs an error, since the next trim tries again.
func warnOfCache(err error) {
	if err != nil {
		slog.Warn("cannot clean the cache of generations", "error", err)
	}
}
