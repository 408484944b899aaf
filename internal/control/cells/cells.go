// Package cells runs code in sandboxes as a notebook does. A cell is one piece of code. It runs in a context, which is
// an interpreter, or kernel, that keeps its variables from one cell to the next. The package runs in the server.
//
// The guest agent keeps the contexts, the cells and their outputs. The server validates requests, and records each
// cell's start and end.
package cells

import (
	"context"
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	noTimeout = time.Duration(math.MaxInt64)
	// noOutputs is the offset that asks the guest for a cell without its outputs.
	noOutputs = -1
)

// Service has the operations on cells and contexts.
type Service struct {
	Guests *guestconn.Service
	Log    *auditlog.Service
}

// Run queues a cell in its context. With wait, it returns when the cell has finished, with all of the cell's outputs.
func (s *Service) Run(
	ctx context.Context, target sandboxes.Target, req *guestpb.CellRequest, wait bool,
) (res *guestpb.CellResponse, err error) {
	if err := prepareCell(ctx, req); err != nil {
		return nil, err
	}
	req.Linger = wait

	err = s.Guests.Use(ctx, target, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		res, err = s.queueOrRejoin(ctx, guest, req, wait)
		return err
	})
	return res, err
}

// queueOrRejoin queues the cell unless an earlier attempt of the request has done so, and then describes the cell.
func (s *Service) queueOrRejoin(
	ctx context.Context, guest *guestconn.Conn, req *guestpb.CellRequest, wait bool,
) (*guestpb.CellResponse, error) {
	id := req.GetId()
	started, err := s.Guests.AlreadyStarted(ctx, guest, id)
	if err != nil {
		return nil, err
	}
	if !started {
		res, err := s.queue(ctx, guest, req)
		if err != nil || wait && hasFinished(res) {
			s.recordIfFinished(ctx, guest, id, res)
			return res, err
		}
		idempotency.Commit(ctx)
		go s.watch(context.WithoutCancel(ctx), guest, id)
	}

	if wait {
		return s.read(ctx, guest, &guestpb.ReadCellRequest{Id: id, Await: guestpb.Await_AWAIT_END})
	}
	return s.read(ctx, guest, &guestpb.ReadCellRequest{Id: id, Offset: noOutputs})
}

// queue records a cell's start and gives the cell to the guest.
func (s *Service) queue(
	ctx context.Context, guest *guestconn.Conn, req *guestpb.CellRequest,
) (*guestpb.CellResponse, error) {
	start := startEvent(ctx, guest, req)
	if err := s.Log.Record(ctx, start); err != nil {
		return nil, err
	}

	res, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.CellResponse, error) {
		return guest.Code.Run(ctx, req)
	})
	if err != nil && ctx.Err() == nil {
		details := audit.Details{"cell": req.GetId(), "error": audit.Truncate(err.Error())}
		s.Log.RecordOrQueue(ctx, start.FollowUp(audit.CodeEnd, audit.Failed, details))
	}
	return res, err
}

// watch records the end of a cell that no request may be waiting for. It returns early if the sandbox stops.
func (s *Service) watch(ctx context.Context, guest *guestconn.Conn, id string) {
	_, _ = s.read(ctx, guest, &guestpb.ReadCellRequest{Id: id, Offset: noOutputs, Await: guestpb.Await_AWAIT_END})
}

// read asks the guest about a cell, and records the cell's end if the cell has finished.
func (s *Service) read(
	ctx context.Context, guest *guestconn.Conn, req *guestpb.ReadCellRequest,
) (*guestpb.CellResponse, error) {
	timeout := guestapi.CallTimeout
	if req.GetAwait() != guestpb.Await_AWAIT_UNSPECIFIED {
		timeout = noTimeout // A cell can wait behind other cells for any length of time.
	}
	res, err := guestapi.Within(ctx, timeout, func(ctx context.Context) (*guestpb.CellResponse, error) {
		return guest.Code.Read(ctx, req)
	})

	// If the reply lacks outputs that the end event should have, a read from the start records the end first.
	lacksOutputs := req.GetOffset() != 0
	if err == nil && lacksOutputs && hasFinished(res) && s.Log.StoresContent(ctx, guest.Sandbox.Team) {
		_, _ = s.read(ctx, guest, &guestpb.ReadCellRequest{Id: req.GetId()})
	}
	s.recordIfFinished(ctx, guest, req.GetId(), res)
	return res, err
}

func hasFinished(res *guestpb.CellResponse) bool { return res.GetCell().GetEndedAt() != nil }

// Get describes a cell, with its outputs so far. With wait, it returns when the cell has finished.
func (s *Service) Get(
	ctx context.Context, target sandboxes.Target, id string, wait bool,
) (res *guestpb.CellResponse, err error) {
	req := &guestpb.ReadCellRequest{Id: id}
	if wait {
		req.Await = guestpb.Await_AWAIT_END
	}
	err = s.Guests.Use(ctx, target, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		res, err = s.read(ctx, guest, req)
		return err
	})
	return res, err
}

// Follow calls fn with batches of a cell's outputs, from an offset on, until a batch reports the cell's end.
// The first batch may be empty.
//
// epoch points to the epoch that the offset is from, or to 0 if that is unknown. Follow sets it to the sandbox's
// current epoch before it calls fn.
func (s *Service) Follow(
	ctx context.Context, target sandboxes.Target, id string, offset int64, epoch *int64,
	fn func(*guestpb.CellResponse) error,
) error {
	return s.Guests.Use(ctx, target, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		if err := guest.CheckCursor(*epoch); err != nil {
			return err
		}
		*epoch = guest.Sandbox.Epoch

		req := &guestpb.ReadCellRequest{Id: id, Offset: max(offset, 0)}
		for {
			res, err := s.read(ctx, guest, req)
			if err != nil {
				return err
			}
			if err := fn(res); err != nil {
				return err
			}
			if hasFinished(res) {
				return nil
			}

			if outputs := res.GetOutputs(); len(outputs) > 0 {
				req.Offset = outputs[len(outputs)-1].GetNext()
			}
			req.Await = guestpb.Await_AWAIT_OUTPUT
		}
	})
}

// Interrupt stops a cell, and returns when the cell has finished. The context keeps its variables, unless its kernel
// has to be killed.
func (s *Service) Interrupt(ctx context.Context, target sandboxes.Target, id string) (*guestpb.Cell, error) {
	interrupt := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Cell, error) {
		return guest.Code.Interrupt(ctx, &guestpb.Reference{Id: id})
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Exec, interrupt)
}
