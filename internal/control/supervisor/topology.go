package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// topology has all that supervision does differently on one host and in a cluster.
type topology interface {
	// takeOver gives supervisors to the live sandboxes that no server supervises.
	takeOver(ctx context.Context, m *Manager) error
	// keepAliveAtOwner counts a call at the replica that supervises the sandbox, until release is called.
	// counted yields whether the call had to wait there for a thaw.
	keepAliveAtOwner(ctx context.Context, a *Activity, box *sandbox.Sandbox) (counted <-chan bool, release func())
	// countsEveryCall reports whether the supervisor is sure to learn of each call to its sandbox.
	countsEveryCall() bool
}

// singleHost is the topology of a server that has its database and its runners to itself.
type singleHost struct{}

// takeOver makes the runners match the records again. It calls no runner, so a runner that hangs cannot keep the
// server from starting.
func (singleHost) takeOver(ctx context.Context, m *Manager) error {
	live, err := m.config.DB.LiveSandboxes(ctx)
	if err != nil {
		return fmt.Errorf("list the live sandboxes: %w", err)
	}
	keep := map[string]bool{}
	for _, box := range live {
		// A start from a template is begun again. A start from a snapshot names its runner only once that is ready.
		keep[box.Runner] = box.State != sandbox.Starting || box.Head != ""
	}
	if err := m.config.Fleet.Sweep(ctx, keep); err != nil {
		slog.Error("cannot remove every abandoned runner", "error", err)
	}
	for _, box := range live {
		m.takeOver(ctx, box)
	}
	return nil
}

// neverWaited always yields false.
var neverWaited = func() <-chan bool {
	closed := make(chan bool)
	close(closed)
	return closed
}()

func (singleHost) keepAliveAtOwner(context.Context, *Activity, *sandbox.Sandbox) (<-chan bool, func()) {
	return neverWaited, func() {}
}

func (singleHost) countsEveryCall() bool { return true }

// replicated is the topology of a cluster. Any replica may serve a call or run an operation, while only the owner
// replica has the supervisor and counts the calls.
type replicated struct{}

// adoptionBatch is how many sandboxes a replica adopts at a time. It is small so that the replicas share them out.
const adoptionBatch = 32

func (replicated) takeOver(ctx context.Context, m *Manager) error {
	if !m.work.Begin() {
		return nil
	}
	defer m.work.End()
	for {
		adopted, err := m.adoptBatch(ctx)
		if errors.Is(err, database.ErrCommitUnknown) {
			m.work.Go(func() { m.reconcile(m.config.DB.LiveSandboxes) })
		}
		if adopted < adoptionBatch {
			return err
		}
	}
}

func (m *Manager) adoptBatch(ctx context.Context) (adopted int, err error) {
	m.adoption.Lock()
	defer m.adoption.Unlock()
	boxes, err := m.config.DB.Adopt(ctx, adoptionBatch)
	for _, box := range boxes {
		m.takeOver(ctx, box)
	}
	return len(boxes), err
}

func (replicated) keepAliveAtOwner(ctx context.Context, a *Activity, box *sandbox.Sandbox) (<-chan bool, func()) {
	ctx, release := context.WithCancel(context.WithoutCancel(ctx))
	counted := make(chan bool, 1)
	go a.followOwner(ctx, box, counted)
	return counted, release
}

// countsEveryCall is false because a call goes ahead even when the owner replica cannot be reached.
func (replicated) countsEveryCall() bool { return false }
