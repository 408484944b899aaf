package guest

import (
	"context"
	"fmt"
	"sync"

	"github.com/paddock-run/paddock/internal/guest/process"
)

// freezer stops the user's processes and the file calls. The host does so for a snapshot, and the guest agent itself
// for an undo, or to read files that processes are writing.
type freezer struct {
	processes *process.Table
	writes    writeBarrier
	// turn holds a value while the host or an undo has stopped all writes. Only one of them may at a time.
	turn chan struct{}

	mu sync.Mutex
	// holders counts those who need the processes to be frozen.
	holders int
	// hostMu guards byHost, which says that the host has the turn and is one of the holders.
	hostMu sync.Mutex
	byHost bool
}

func newFreezer(processes *process.Table) *freezer {
	return &freezer{processes: processes, turn: make(chan struct{}, 1)}
}

// freezeForHost returns once nothing in the guest can write a file. It does nothing more if it is repeated.
func (f *freezer) freezeForHost(ctx context.Context) error {
	f.hostMu.Lock()
	defer f.hostMu.Unlock()
	if f.byHost {
		return nil
	}
	if err := f.stopWrites(ctx); err != nil {
		return err
	}
	f.byHost = true
	return nil
}

// thawForHost undoes freezeForHost. It may be repeated after an error.
func (f *freezer) thawForHost() error {
	f.hostMu.Lock()
	defer f.hostMu.Unlock()
	if !f.byHost {
		return f.addHolders(context.Background(), 0)
	}
	f.byHost = false
	return f.resumeWrites()
}

// exclusively calls run while nothing else in the guest can write a file, and the host takes no snapshot.
func (f *freezer) exclusively(ctx context.Context, run func() error) error {
	if err := f.stopWrites(ctx); err != nil {
		return err
	}
	defer f.resumeWrites() //nolint:errcheck // The host's next thaw tries again.
	return run()
}

// withProcessesFrozen calls run while the user's processes are frozen. File calls go on, since the caller may be one.
func (f *freezer) withProcessesFrozen(run func() error) error {
	defer f.addHolders(context.Background(), -1) //nolint:errcheck // The host's next thaw tries again.
	if err := f.addHolders(context.Background(), 1); err != nil {
		return err
	}
	return run()
}

// stopWrites blocks file calls before it freezes the processes, so that they are not frozen while a slow file call
// finishes. If it fails, it has stopped nothing.
func (f *freezer) stopWrites(ctx context.Context) error {
	select {
	case f.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := f.writes.block(ctx); err != nil {
		f.writes.unblock()
		<-f.turn
		return fmt.Errorf("wait for file calls to finish: %w", err)
	}
	if err := f.addHolders(ctx, 1); err != nil {
		_ = f.resumeWrites() // The first error is the one to report.
		return err
	}
	return nil
}

func (f *freezer) resumeWrites() error {
	defer func() { <-f.turn }()
	f.writes.unblock()
	return f.addHolders(context.Background(), -1)
}

// addHolders changes the number of holders, even if it fails, and freezes or thaws the processes to match.
func (f *freezer) addHolders(ctx context.Context, count int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holders += count
	if f.holders == 0 {
		return f.processes.Thaw()
	}
	if count <= 0 {
		return nil
	}
	if err := f.processes.Freeze(ctx); err != nil {
		return fmt.Errorf("freeze the processes: %w", err)
	}
	return nil
}
