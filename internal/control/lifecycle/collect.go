package lifecycle

import (
	"context"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// collectSteps has nothing to collect while no guest records its steps.
func (op *operation) collectSteps(context.Context, guestpb.Wanted) (running []string, err error) {
	return nil, nil
}
