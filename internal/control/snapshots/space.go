package snapshots

import (
	"context"
	"log/slog"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Reclaiming brackets a deletion, so that it works on a full disk and its space comes back at once.
// The returned function must be called when the deletion is over.
func (s *Service) Reclaiming(ctx context.Context) (done func()) {
	if s.Chunks == nil {
		return func() {}
	}
	wasNearlyFull := s.Chunks.NearlyFull()
	closeBallast := s.Chunks.Ballast.Reclaiming()
	return func() {
		defer closeBallast()
		if wasNearlyFull {
			s.deleteUnusedPacks(ctx)
		}
	}
}

// deleteUnusedPacks cuts short the grace period of unused packs, gives up the cached generations that no guest uses,
// and reports whether that freed any space.
func (s *Service) deleteUnusedPacks(ctx context.Context) bool {
	dropped := s.dropIdleGenerations()
	freed, err := s.Chunks.DeleteUnused(ctx)
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot delete unused packs", "error", err) // the next collection tries again
	}
	return dropped || freed > 0
}

// checkCaptureSpace fails with errdefs.StorageFull unless a capture may take size more bytes.
func (s *Service) checkCaptureSpace(ctx context.Context, size int64) error {
	err := s.Chunks.Reserve.Check(ctx, s.Host.CaptureDir(), size)
	if errdefs.Is(err, errdefs.StorageFull) && s.deleteUnusedPacks(ctx) {
		return s.Chunks.Reserve.Check(ctx, s.Host.CaptureDir(), size)
	}
	return err
}
