package lifecycle

import (
	"context"
	"sync"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// restoreRunner returns the ID of a runner that has restored a checkpoint. That is a spare runner if one is waiting,
// and otherwise the runner of spec, which is launched while the request is being made.
func (s *Service) restoreRunner(
	ctx context.Context, template *image.Manifest, spec launcher.Spec, makeRequest runners.RequestFunc,
) (string, error) {
	makeRequest = sync.OnceValues(makeRequest)
	if id, ok := s.Pools.TakeSpare(template, spec); ok {
		spare := spec
		spare.ID = id
		err := s.Fleet.RestoreInto(ctx, spare, makeRequest)
		if _, requestErr := makeRequest(); err == nil || requestErr != nil || ctx.Err() != nil {
			return id, err
		}
		// The spare may have died while it waited, or the checkpoint may need an earlier runtime.
	}
	return spec.ID, s.Fleet.RestoreWhenReady(ctx, spec, makeRequest)
}
