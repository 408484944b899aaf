package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// This file takes in a cut: the files that a guest preserved for a step, and their labels. The guest is untrusted.

// A step keeps at most this many ignored directories, with paths of at most this length.
const (
	maxIgnored     = 16
	maxIgnoredPath = 256
)

// WriteLayer fills the capture with a guest's stream of files, and returns the stream's size.
func (c *Capture) WriteLayer(ctx context.Context, stream io.Reader) (int64, error) {
	name := filepath.Join(c.service.capturePath(c.ID), runner.LayerFile)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, chunk.WrapStorageError(ctx, err)
	}
	size, copyErr := io.CopyBuffer(c.service.Chunks.Reserve.Writer(ctx, file), stream, make([]byte, 256<<10))
	if err := errors.Join(copyErr, file.Close()); err != nil {
		return 0, chunk.WrapStorageError(ctx, fmt.Errorf("save the guest's files: %w", err))
	}
	return size, nil
}

// CheckLayer fails unless the stream that WriteLayer has saved is complete. A guest on a full disk may have given up a
// cut's pages, and says so only within the stream.
func (c *Capture) CheckLayer() error {
	file, err := os.Open(filepath.Join(c.service.capturePath(c.ID), runner.LayerFile))
	if err != nil {
		return err
	}
	defer file.Close()

	frames := layerstream.NewReader(file)
	for err == nil {
		_, err = frames.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return errdefs.New(errdefs.Internal, "the sandbox's files could not be read: %v", err).WithHint("try again")
}

// ReadSteps returns the steps of a cut that was made at a time, and is to follow a sandbox's head. It bounds and cleans
// what the guest says, and leaves out any step that is malformed.
func (s *Service) ReadSteps(
	ctx context.Context, box *sandbox.Sandbox, cut *guestpb.Cut, at time.Time,
) ([]sandbox.Step, error) {
	var steps []sandbox.Step
	for _, label := range firstN(cut.GetSteps(), guestapi.MaxMergedSteps) {
		if step, ok := parseStep(label, at); ok {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return nil, nil
	}
	if err := s.checkBefore(ctx, box, steps); err != nil {
		return nil, err
	}
	return steps, nil
}

func firstN[T any](items []T, n int) []T { return items[:min(len(items), n)] }

func parseStep(label *guestpb.Step, at time.Time) (step sandbox.Step, ok bool) {
	// A step may have begun long ago in an ancestor, but the bound keeps its times valid in JSON.
	const longest = 10 * 365 * 24 * time.Hour
	timeOf := func(ago *durationpb.Duration) time.Time {
		return at.Add(-min(max(ago.AsDuration(), 0), longest)).Truncate(time.Microsecond)
	}
	step = sandbox.Step{
		ID:        label.GetId(),
		Kind:      sandbox.StepKind(label.GetKind()),
		Text:      rpc.Sanitize(guestapi.StepText(label.GetText())),
		StartedAt: timeOf(label.GetStarted()),
		EndedAt:   timeOf(label.GetEnded()),
		Before:    label.GetBefore(),
		Merged:    label.GetMerged(),
	}
	if step.StartedAt.After(step.EndedAt) {
		step.StartedAt = step.EndedAt
	}
	if ids.Valid(label.GetWithin()) {
		step.Within = label.GetWithin()
	}
	for _, id := range firstN(label.GetOverlapped(), guestapi.MaxOverlapped) {
		if ids.Valid(id) {
			step.Overlapped = append(step.Overlapped, id)
		}
	}
	for _, dir := range firstN(label.GetIgnored(), maxIgnored) {
		if step.Kind == sandbox.ToolStep && path.IsAbs(dir) && len(dir) <= maxIgnoredPath {
			step.Ignored = append(step.Ignored, path.Clean(rpc.Sanitize(dir)))
		}
	}
	return step, step.Kind.Valid() && (ids.Is(ids.Command, step.ID) || ids.Is(ids.Cell, step.ID))
}

// checkBefore makes sure that each step starts from one of the sandbox's own earlier states. A guest could otherwise
// have an undo fetch it the files of another fork. A step whose snapshot is gone gets the nearest earlier snapshot.
func (s *Service) checkBefore(ctx context.Context, box *sandbox.Sandbox, steps []sandbox.Step) error {
	missing := map[string]bool{}
	for _, step := range steps {
		if step.Before != box.Head || box.Head == "" {
			missing[step.Before] = true
		}
	}
	if len(missing) == 0 {
		return nil
	}

	var ancestors []*sandbox.Snapshot
	err := s.WalkBack(ctx, box, func(snap *sandbox.Snapshot) bool {
		ancestors = append(ancestors, snap)
		delete(missing, snap.ID)
		return len(missing) > 0
	})
	if err != nil {
		return err
	}
	if len(ancestors) == 0 {
		start, err := s.OfTemplate(ctx, box)
		if err != nil {
			return err
		}
		ancestors = append(ancestors, start)
	}

	for i := range steps {
		step := &steps[i]
		if !missing[step.Before] {
			continue
		}
		step.Merged = true
		step.Before = ancestors[len(ancestors)-1].ID
		isEarlier := func(snap *sandbox.Snapshot) bool { return !snap.CreatedAt.After(step.StartedAt) }
		if nearest := slices.IndexFunc(ancestors, isEarlier); nearest >= 0 {
			step.Before = ancestors[nearest].ID
		}
	}
	return nil
}
