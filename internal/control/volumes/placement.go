package volumes

import (
	"context"
	"os"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
)

// placement has all that differs between runners on the server's own host and runners on other hosts.
type placement interface {
	// lockVolume keeps other replicas from storing versions of a volume, and from giving it a writer.
	lockVolume(ctx context.Context, id string) (unlock func(), err error)
	// prepare makes a volume ready for a runner, as far as is possible before the runner exists.
	prepare(ctx context.Context, id string) (volume.Options, error)
	// reuseCopy reports whether this server's working copy exists and can serve in place of a fresh copy of head.
	reuseCopy(options volume.Options, head *sandbox.Snapshot) (bool, error)
	// checkNoWriter fails if a runner has a working copy of its own to write. The caller holds the volume lock.
	checkNoWriter(ctx context.Context, id string) error

	// storeLatest is the storeFunc for a runner's writes.
	storeLatest(context.Context, *sandbox.Volume, *sandbox.Snapshot, os.FileInfo) (*sandbox.Snapshot, error)
	// storeEdit is the storeFunc for the server's own writes.
	storeEdit(context.Context, *sandbox.Volume, *sandbox.Snapshot, os.FileInfo) (*sandbox.Snapshot, error)
	// invalidate is called when this server's working copy may have changes that no version has.
	invalidate(id string)
	// invalidateIfOverwritten is called with each instant of a working copy that is opened to be stored.
	invalidateIfOverwritten(id string, instant *volume.WorkingCopy)

	// maintain is Run's periodic work on one working copy.
	maintain(ctx context.Context, id string)
	storeWhileRunning(ctx context.Context, box *sandbox.Sandbox)
	reclaim(ctx context.Context, runnerID string) error
}

// StoreWhileRunning stores a running sandbox's writes to its volumes until ctx ends. It returns at once if the runner
// is on this host, where Run does that work.
func (s *Service) StoreWhileRunning(ctx context.Context, box *sandbox.Sandbox) {
	s.placement.storeWhileRunning(ctx, box)
}

// Reclaim stores the last writes of a stopped runner on another host. If it fails, the caller must keep the runner's
// files. It has nothing to do for a runner on this host.
func (s *Service) Reclaim(ctx context.Context, runnerID string) error {
	return s.placement.reclaim(ctx, runnerID)
}

// thisHost is the placement of runners that share the server's working copies. There is then only one copy of a
// volume, which is always the truth, and only one server.
type thisHost struct{ s *Service }

func (thisHost) lockVolume(context.Context, string) (func(), error) { return func() {}, nil }

func (h thisHost) prepare(ctx context.Context, id string) (volume.Options, error) {
	return h.s.checkOut(ctx, id)
}

func (thisHost) reuseCopy(options volume.Options, head *sandbox.Snapshot) (bool, error) {
	serial, exists, err := serialOf(options)
	return exists && serial >= head.Serial, err
}

func (h thisHost) storeLatest(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, journal os.FileInfo,
) (*sandbox.Snapshot, error) {
	if !h.s.stateOf(v.ID).changedSinceStored(journal) {
		return head, nil
	}
	return h.s.advanceHead(ctx, v, head, volume.PinAndOpen)
}

func (h thisHost) storeEdit(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, journal os.FileInfo,
) (*sandbox.Snapshot, error) {
	return h.storeLatest(ctx, v, head, journal)
}

func (h thisHost) maintain(ctx context.Context, id string) { h.s.storeOrEvict(ctx, id) }

func (thisHost) checkNoWriter(context.Context, string) error         { return nil }
func (thisHost) invalidate(string)                                   {}
func (thisHost) invalidateIfOverwritten(string, *volume.WorkingCopy) {}
func (thisHost) storeWhileRunning(context.Context, *sandbox.Sandbox) {}
func (thisHost) reclaim(context.Context, string) error               { return nil }
