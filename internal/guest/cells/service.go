// Package cells runs snippets of code, called cells, as a notebook does. It runs in the guest agent.
//
// Each cell runs in a code context. A context has a kernel, which is an interpreter process that keeps its state from
// one cell to the next. kernels/README.md describes the protocol between the guest agent and a kernel.
package cells

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/guest/commands"
	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// quickRunTimeout is how long Run waits for a cell to finish, if it is asked to wait.
const quickRunTimeout = 250 * time.Millisecond

// Spawner starts programs with the same defaults and limits as commands. commands.Service implements it.
type Spawner interface {
	Resolve(req *guestpb.StartRequest) (*commands.Environment, error)
	Spawn(req *guestpb.StartRequest, files []*os.File) (*process.Tree, error)
	TakePendingNotice() string
}

// Service implements guestpb.CodeServiceHandler.
type Service struct {
	spawner  Spawner
	spool    *outputlog.Spool
	steps    *steps.Recorder
	settings func() *guestpb.Settings

	mu sync.Mutex
	// contexts and cells are in order of creation.
	contexts []*codeContext
	cells    []*cell
}

// New returns a service with no contexts. settings returns the guest's current settings.
func New(
	spawner Spawner, spool *outputlog.Spool, recorder *steps.Recorder, settings func() *guestpb.Settings,
) *Service {
	return &Service{spawner: spawner, spool: spool, steps: recorder, settings: settings}
}

// findCellLocked returns nil if there is no such cell.
func (s *Service) findCellLocked(id string) *cell {
	for _, c := range slices.Backward(s.cells) {
		if c.req.GetId() == id {
			return c
		}
	}
	return nil
}

func (s *Service) findCell(id string) (*cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.findCellLocked(id); c != nil {
		return c, nil
	}
	return nil, errdefs.New(errdefs.CellNotFound, "the sandbox has no cell %q", id).
		WithHint("only the last %d finished cells are kept", guestapi.MaxFinished)
}

// Run queues a cell, and optionally waits briefly for its result. If a cell with the same ID has been queued already,
// it reports on that cell instead, so the call is safe to retry.
func (s *Service) Run(ctx context.Context, req *guestpb.CellRequest) (*guestpb.CellResponse, error) {
	c, err := s.findOrEnqueue(req)
	if err != nil {
		return nil, err
	}
	if !req.GetLinger() {
		return &guestpb.CellResponse{Cell: c.describe()}, nil
	}

	select {
	case <-c.done:
	case <-ctx.Done():
	case <-time.After(quickRunTimeout):
	}
	// If the reply says that the cell has finished, the caller assumes that it has all of the outputs. The cell can
	// finish at any moment, so the description that is returned must be the one that is tested.
	if info := c.describe(); info.GetEndedAt() == nil {
		return &guestpb.CellResponse{Cell: info}, nil
	}
	return c.read(0)
}

func (s *Service) findOrEnqueue(req *guestpb.CellRequest) (*cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing := s.findCellLocked(req.GetId()); existing != nil {
		return existing, nil
	}

	s.pruneFinishedLocked(guestapi.MaxFinished)
	if s.countUnfinishedLocked() >= guestapi.MaxRunning {
		return nil, errdefs.New(errdefs.LimitReached,
			"the sandbox already has %d cells running or queued, which is its limit", guestapi.MaxRunning).
			WithHint("wait for a cell to finish, or restart its context")
	}
	cc, _, err := s.findOrCreateContextLocked(req.GetContext())
	if err != nil {
		return nil, err
	}
	if len(req.GetEnv()) > 0 && cc.language.isJupyter {
		return nil, errdefs.New(errdefs.Invalid, "a cell in a Jupyter kernel cannot set environment variables").
			WithHint("set them when you create the context")
	}

	c := newCell(req, cc, s.spool.NewLog())
	s.cells = append(s.cells, c)
	cc.enqueue(c)
	return c, nil
}

// Read describes a cell, with its outputs from an offset onward. It can first wait for more output, or for the cell to
// finish.
func (s *Service) Read(ctx context.Context, req *guestpb.ReadCellRequest) (*guestpb.CellResponse, error) {
	c, err := s.findCell(req.GetId())
	if err != nil {
		return nil, err
	}
	if err := c.await(ctx, req.GetAwait(), req.GetOffset()); err != nil {
		return nil, err
	}
	return c.read(req.GetOffset())
}

// Interrupt stops a cell as Ctrl-C would, and waits for it to finish.
func (s *Service) Interrupt(ctx context.Context, req *guestpb.Reference) (*guestpb.Cell, error) {
	c, err := s.findCell(req.GetId())
	if err != nil {
		return nil, err
	}
	c.context.cancel(c)
	if err := c.await(ctx, guestpb.Await_AWAIT_END, 0); err != nil {
		return nil, err
	}
	return c.describe(), nil
}

// PruneFinished forgets all finished cells.
func (s *Service) PruneFinished() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pruneFinishedLocked(0)
}

// pruneFinishedLocked forgets all finished cells except the keep newest.
func (s *Service) pruneFinishedLocked(keep int) {
	surplus := len(s.cells) - s.countUnfinishedLocked() - keep
	s.cells = slices.DeleteFunc(s.cells, func(c *cell) bool {
		if surplus <= 0 || !c.hasFinished() {
			return false
		}
		surplus--
		c.log.Remove()
		return true
	})
}

// CountUnfinished counts the cells that are running or queued.
func (s *Service) CountUnfinished() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.countUnfinishedLocked()
}

func (s *Service) countUnfinishedLocked() int {
	count := 0
	for _, c := range s.cells {
		if !c.hasFinished() {
			count++
		}
	}
	return count
}

// KernelPIDs returns the first process of each context's kernel.
func (s *Service) KernelPIDs() []int {
	var pids []int
	for _, cc := range s.allContexts() {
		if k := cc.kernel.Load(); k != nil {
			pids = append(pids, k.tree.PID)
		}
	}
	return pids
}

// RecordOOMKill records that a process in the named tree is being killed for lack of memory. If the tree is a kernel's,
// the next cell to finish in that kernel will carry the notice.
func (s *Service) RecordOOMKill(tree, notice string) {
	for _, cc := range s.allContexts() {
		if k := cc.kernel.Load(); k != nil && k.name == tree {
			k.oomNotice.Store(&notice)
		}
	}
}

// RecordDenial records why the gateway has denied a connection. Each unfinished cell shows the reason if it fails.
func (s *Service) RecordDenial(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cells {
		c.lastDenial.Store(&reason)
	}
}
