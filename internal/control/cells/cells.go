// Package cells runs code in a sandbox's stateful contexts.
package cells

import (
	"cmp"
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// MaxCode is the largest cell.
const MaxCode = 4 << 20

const forEver = time.Duration(1<<63 - 1)

// Service holds the use cases of cells and contexts.
type Service struct {
	Guests *guestconn.Service
	Log    *auditlog.Service
}

// settle checks a request for a context, and gives it the ID that a new one would have.
func settle(ctx context.Context, req *guestpb.ContextRequest) (err error) {
	req.Id = idempotency.ID(ctx, ids.Context)
	if req.GetLanguage() != "" {
		req.Language, err = sandbox.ParseLanguage(req.GetLanguage())
	}
	if name := req.GetName(); name != "" && !ids.Valid(name) {
		err = cmp.Or(err, sandbox.ValidateName("context", name))
	}
	if strings.ContainsRune(req.GetCwd()+req.GetUser(), 0) {
		return errdefs.New(errdefs.Invalid, "the cwd or user holds a NUL byte").WithHint("remove it")
	}
	return cmp.Or(err, sandbox.ValidateEnv(req.GetEnv()))
}

func check(ctx context.Context, req *guestpb.CellRequest) error {
	in := req.GetContext()
	if err := cmp.Or(settle(ctx, in), sandbox.ValidateEnv(req.GetEnv())); err != nil {
		return err
	}
	// Each language has a context of its own name.
	if in.GetName() == "" {
		in.Language = cmp.Or(in.GetLanguage(), sandbox.Languages[0])
		in.Name = in.GetLanguage()
	} else if in.GetLanguage() == "" && sandbox.IsLanguage(in.GetName()) {
		in.Language = in.GetName()
	}
	switch {
	case len(req.GetCode()) > MaxCode:
		return errdefs.New(errdefs.TooLarge, "the code is over the limit of %s", sandbox.FormatBytes(MaxCode)).WithHint("send data as a file")
	case strings.ContainsRune(req.GetCode(), 0):
		return errdefs.New(errdefs.Invalid, "the code holds a NUL byte").WithHint("if it came from a UTF-16 file, save that as UTF-8")
	}
	req.Id, req.Code = idempotency.ID(ctx, ids.Cell), sandbox.NormalizeScript(req.GetCode())
	return nil
}

// Run queues a cell. If wait is set it returns when the cell has ended, with all its outputs.
func (s *Service) Run(ctx context.Context, t sandboxes.Target, req *guestpb.CellRequest, wait bool) (res *guestpb.CellResponse, err error) {
	if err := check(ctx, req); err != nil {
		return nil, err
	}
	req.Linger = wait
	err = s.Guests.Use(ctx, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		if begun, err := s.Guests.AlreadyStarted(ctx, guest, req.GetId()); err != nil {
			return err
		} else if !begun {
			if res, err = s.begin(ctx, guest, req); err != nil || res.GetCell().GetEndedAt() != nil && wait {
				s.recordEnd(ctx, guest, req.GetId(), res)
				return err
			}
			idempotency.Commit(ctx)
			go s.read(context.WithoutCancel(ctx), guest, &guestpb.ReadCellRequest{Id: req.GetId(), Offset: -1, Await: guestpb.Await_AWAIT_END}) //nolint:errcheck // for the record of its end
		}
		query := &guestpb.ReadCellRequest{Id: req.GetId(), Offset: -1}
		if wait {
			query.Offset = 0
			query.Await = guestpb.Await_AWAIT_END
		}
		res, err = s.read(ctx, guest, query)
		return err
	})
	return res, err
}

func (s *Service) begin(ctx context.Context, guest *guestconn.Conn, req *guestpb.CellRequest) (*guestpb.CellResponse, error) {
	start, err := s.recordStart(ctx, guest, req)
	if err != nil {
		return nil, err
	}
	res, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.CellResponse, error) { return guest.Code.Run(ctx, req) })
	if err != nil && ctx.Err() == nil {
		s.Log.RecordOrQueue(ctx, endOf(start, audit.Failed, audit.Details{"error": audit.Truncate(err.Error())}))
	}
	return res, err
}

func (s *Service) read(ctx context.Context, guest *guestconn.Conn, req *guestpb.ReadCellRequest) (*guestpb.CellResponse, error) {
	limit := forEver // a cell may wait its turn for any time
	if req.GetAwait() == guestpb.Await_AWAIT_UNSPECIFIED {
		limit = guestapi.CallTimeout
	}
	res, err := guestapi.Within(ctx, limit, func(ctx context.Context) (*guestpb.CellResponse, error) { return guest.Code.Read(ctx, req) })
	if err == nil && req.GetOffset() != 0 && res.GetCell().GetEndedAt() != nil && s.Log.StoresContent(ctx, guest.Sandbox.Team) {
		_, _ = s.read(ctx, guest, &guestpb.ReadCellRequest{Id: req.GetId()}) // which records the end with all of it
	}
	s.recordEnd(ctx, guest, req.GetId(), res)
	return res, err
}

// Get describes a cell with its outputs so far, or after its end if wait is set.
func (s *Service) Get(ctx context.Context, t sandboxes.Target, id string, wait bool) (res *guestpb.CellResponse, err error) {
	req := &guestpb.ReadCellRequest{Id: id}
	if wait {
		req.Await = guestpb.Await_AWAIT_END
	}
	err = s.Guests.Use(ctx, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		res, err = s.read(ctx, guest, req)
		return err
	})
	return res, err
}

// Follow calls fn with a cell's outputs from an offset on, in batches, until one has its end. The first may be empty.
// epoch is the one that the offset is from, or 0. It is set to the present one before fn is called.
func (s *Service) Follow(ctx context.Context, t sandboxes.Target, id string, offset int64, epoch *int64, fn func(*guestpb.CellResponse) error) error {
	return s.Guests.Use(ctx, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		if err := guest.CheckCursor(*epoch); err != nil {
			return err
		}
		*epoch = guest.Sandbox.Epoch
		for req := (&guestpb.ReadCellRequest{Id: id, Offset: max(offset, 0)}); ; req.Await = guestpb.Await_AWAIT_OUTPUT {
			res, err := s.read(ctx, guest, req)
			if err == nil {
				err = fn(res)
			}
			if err != nil || res.GetCell().GetEndedAt() != nil {
				return err
			}
			for _, out := range res.GetOutputs() {
				req.Offset = out.GetNext()
			}
		}
	})
}

// Interrupt returns when a cell has ended. Its context keeps its state, unless the kernel has to be killed.
func (s *Service) Interrupt(ctx context.Context, t sandboxes.Target, id string) (*guestpb.Cell, error) {
	return guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Cell, error) {
		return guest.Code.Interrupt(ctx, &guestpb.Reference{Id: id})
	})
}

// Open returns a context whose kernel is ready: a new one, or the one that has the name.
func (s *Service) Open(ctx context.Context, t sandboxes.Target, req *guestpb.ContextRequest) (*guestpb.Context, error) {
	if err := settle(ctx, req); err != nil {
		return nil, err
	}
	return guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Context, error) {
		if err := s.recordChange(ctx, guest, "create", cmp.Or(req.GetName(), req.GetId())); err != nil {
			return nil, err
		}
		return guest.Code.Open(ctx, req)
	})
}

// Contexts lists a sandbox's, oldest first.
func (s *Service) Contexts(ctx context.Context, t sandboxes.Target) ([]*guestpb.Context, error) {
	list, err := guestconn.Call(ctx, s.Guests, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.ContextList, error) {
		return guest.Code.Contexts(ctx, &emptypb.Empty{})
	})
	return list.GetContexts(), err
}

// Restart gives a context a new kernel, and ends its cells and their processes.
func (s *Service) Restart(ctx context.Context, t sandboxes.Target, ref string) (*guestpb.Context, error) {
	return guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Context, error) {
		if idempotency.AlreadyDone(ctx) {
			return guest.Code.Open(ctx, &guestpb.ContextRequest{Id: idempotency.ID(ctx, ids.Context), Name: ref})
		} else if err := s.recordChange(ctx, guest, "restart", ref); err != nil {
			return nil, err
		}
		return guest.Code.Restart(ctx, &guestpb.Reference{Id: ref})
	})
}

// Close removes a context, and ends its cells and their processes.
func (s *Service) Close(ctx context.Context, t sandboxes.Target, ref string) error {
	if idempotency.AlreadyDone(ctx) {
		return t.Caller.Require(apikey.Exec)
	}
	_, err := guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*emptypb.Empty, error) {
		_ = s.recordChange(ctx, guest, "delete", ref) // it can be ended even when the log cannot be written
		return guest.Code.Close(ctx, &guestpb.Reference{Id: ref})
	})
	return err
}
