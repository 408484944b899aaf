// Package cells runs code in contexts. Each has a kernel: a process of its own that keeps the
// state between cells. kernels/README.md has what a kernel and the agent say to each other.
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
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const linger = 250 * time.Millisecond

// Starter starts programs by the rules of commands.
type Starter interface {
	Resolve(req *guestpb.StartRequest) (*commands.Place, error)
	Spawn(req *guestpb.StartRequest, files []*os.File) (*process.Tree, error)
	// News returns, once, what the host wants the user to know.
	News() string
}

// Service implements guestpb.CodeServiceHandler.
type Service struct {
	starter  Starter
	spool    *outputlog.Spool
	settings func() *guestpb.Settings

	mu sync.Mutex
	// Both are oldest first.
	sessions []*session
	cells    []*cell
}

// New returns a service with no contexts.
func New(starter Starter, output *outputlog.Spool, settings func() *guestpb.Settings) *Service {
	return &Service{starter: starter, spool: output, settings: settings}
}

// find is called with the lock held.
func (s *Service) find(id string) *cell {
	for _, c := range slices.Backward(s.cells) {
		if c.req.GetId() == id {
			return c
		}
	}
	return nil
}

func (s *Service) cell(id string) (*cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.find(id); c != nil {
		return c, nil
	}
	return nil, errdefs.New(errdefs.CellNotFound, "the sandbox has no cell %q", id).WithHint("only the last %d that ended are kept", guestapi.MaxFinished)
}

// Run queues a cell, unless one with its ID has been.
func (s *Service) Run(ctx context.Context, req *guestpb.CellRequest) (*guestpb.CellResponse, error) {
	c, err := s.queue(req)
	if err != nil {
		return nil, err
	}
	if !req.GetLinger() {
		return c.read(-1)
	}
	select {
	case <-c.done:
	case <-ctx.Done():
	case <-time.After(linger):
	}
	// A reply that tells of the end is taken for the whole result, and the end may come at any moment.
	if info := c.describe(); info.GetEndedAt() == nil {
		return &guestpb.CellResponse{Cell: info}, nil
	}
	return c.read(0)
}

func (s *Service) queue(req *guestpb.CellRequest) (*cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.find(req.GetId()); c != nil {
		return c, nil
	}
	s.forget(guestapi.MaxFinished)
	if s.live() >= guestapi.MaxRunning {
		return nil, errdefs.New(errdefs.LimitReached, "the sandbox already has %d cells that run or wait, which is its limit", guestapi.MaxRunning).
			WithHint("wait for one to end, or restart its context")
	}
	in, _, err := s.open(req.GetContext())
	if err != nil {
		return nil, err
	}
	if len(req.GetEnv()) > 0 && in.language.foreign {
		return nil, errdefs.New(errdefs.Invalid, "a cell of a Jupyter kernel cannot have variables of its own").WithHint("give them when you create the context")
	}
	c := newCell(req, in, s.spool.NewLog())
	s.cells = append(s.cells, c)
	in.enqueue(c)
	return c, nil
}

// Read describes a cell, with its outputs from an offset on.
func (s *Service) Read(ctx context.Context, req *guestpb.ReadCellRequest) (*guestpb.CellResponse, error) {
	c, err := s.cell(req.GetId())
	if err == nil {
		err = c.await(ctx, req.GetAwait(), req.GetOffset())
	}
	if err != nil {
		return nil, err
	}
	return c.read(req.GetOffset())
}

// Interrupt stops a cell as Ctrl-C would.
func (s *Service) Interrupt(ctx context.Context, req *guestpb.Reference) (*guestpb.Cell, error) {
	c, err := s.cell(req.GetId())
	if err != nil {
		return nil, err
	}
	c.session.cancel(c)
	err = c.await(ctx, guestpb.Await_AWAIT_END, 0)
	return c.describe(), err
}

// Forget drops the cells that have ended.
func (s *Service) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(0)
}

func (s *Service) forget(keep int) {
	surplus := len(s.cells) - s.live() - keep
	s.cells = slices.DeleteFunc(s.cells, func(c *cell) bool {
		if surplus <= 0 || !c.ended() {
			return false
		}
		surplus--
		c.log.Remove()
		return true
	})
}

// Live counts the cells that run or wait.
func (s *Service) Live() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live()
}

// Kernels returns the first process of each context.
func (s *Service) Kernels() (pids []int) {
	for _, c := range s.all() {
		if k := c.kernel.Load(); k != nil {
			pids = append(pids, k.tree.PID)
		}
	}
	return pids
}

func (s *Service) live() (n int) {
	for _, c := range s.cells {
		if !c.ended() {
			n++
		}
	}
	return n
}

// OutOfMemory records that a process of a tree is being killed for memory.
func (s *Service) OutOfMemory(tree, notice string) {
	for _, c := range s.all() {
		if k := c.kernel.Load(); k != nil && k.name == tree {
			k.outOfMemory.Store(&notice)
		}
	}
}

// Explain notes a refusal by the gateway on every cell that has not ended.
func (s *Service) Explain(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cells {
		c.refused.Store(&text)
	}
}
