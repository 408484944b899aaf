package controltest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// codeContext is an interpreter that runs cells. It never changes, so that checkpoints can share it: a change replaces
// it with a copy. Unlike in a real context, cells do not queue.
type codeContext struct {
	info *guestpb.Context
	// initialEnv is the variables that the context was opened with, and env is those that its cells have left.
	initialEnv, env map[string]string
}

// codeService implements guestpb.CodeServiceHandler.
type codeService struct{ *Guest }

// contextIndexLocked finds a context by ID or name.
func (g *Guest) contextIndexLocked(ref string) (int, error) {
	i := slices.IndexFunc(g.contexts, func(c *codeContext) bool {
		return ref != "" && (c.info.GetId() == ref || c.info.GetName() == ref)
	})
	if i < 0 {
		return 0, errdefs.New(errdefs.ContextNotFound, "the sandbox has no context %q", ref)
	}
	return i, nil
}

// updateContext replaces a context with a changed copy, and returns the copy.
func (g *Guest) updateContext(ref string, change func(*codeContext)) (*codeContext, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i, err := g.contextIndexLocked(ref)
	if err != nil {
		return nil, err
	}
	changed := new(*g.contexts[i])
	changed.info = proto.CloneOf(changed.info)
	change(changed)
	g.contexts[i] = changed
	return changed, nil
}

func (s codeService) Open(_ context.Context, req *guestpb.ContextRequest) (*guestpb.Context, error) {
	u, err := s.lookUpUser(req.GetUser())
	if err != nil {
		return nil, err
	}
	dir := s.absolute(u, req.GetCwd())

	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.contextIndexLocked(cmp.Or(req.GetName(), req.GetId()))
	if err == nil {
		info := s.contexts[i].info
		if req.GetLanguage() != "" && req.GetLanguage() != info.GetLanguage() {
			return nil, errdefs.New(errdefs.Conflict, "the context %q runs %s", req.GetName(), info.GetLanguage())
		}
		return info, nil
	}
	if ids.Valid(req.GetName()) {
		return nil, err
	}
	info := &guestpb.Context{
		Id:        req.GetId(),
		Name:      req.GetName(),
		Language:  cmp.Or(req.GetLanguage(), "python"),
		User:      u.name,
		Cwd:       dir,
		Pid:       2,
		CreatedAt: timestamppb.Now(),
	}
	s.contexts = append(s.contexts, &codeContext{info: info, initialEnv: req.GetEnv(), env: req.GetEnv()})
	return info, nil
}

func (s codeService) Contexts(context.Context, *emptypb.Empty) (*guestpb.ContextList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &guestpb.ContextList{}
	for _, c := range s.contexts {
		list.Contexts = append(list.Contexts, c.info)
	}
	return list, nil
}

func (s codeService) Restart(_ context.Context, req *guestpb.Reference) (*guestpb.Context, error) {
	restarted, err := s.updateContext(req.GetId(), func(c *codeContext) {
		c.env = c.initialEnv
		c.info.Cells = 0
	})
	if err != nil {
		return nil, err
	}
	for _, c := range s.commandsAndCells() {
		if c.cell.GetContext() == restarted.info.GetId() {
			c.kill()
		}
	}
	return restarted.info, nil
}

func (s codeService) Close(ctx context.Context, req *guestpb.Reference) (*emptypb.Empty, error) {
	info, err := s.Restart(ctx, req)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contexts = slices.DeleteFunc(s.contexts, func(c *codeContext) bool { return c.info.GetId() == info.GetId() })
	return &emptypb.Empty{}, nil
}

func (s codeService) find(id string) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := findByID(s.cells, id); c != nil {
		return c, nil
	}
	return nil, errdefs.New(errdefs.CellNotFound, "the sandbox has no cell %q", id)
}

// start returns the cell that has the request's ID, and starts it if there is none.
func (s codeService) start(ctx context.Context, req *guestpb.CellRequest) (*command, error) {
	if existing, err := s.find(req.GetId()); err == nil {
		return existing, nil
	}
	info, err := s.Open(ctx, req.GetContext())
	if err != nil {
		return nil, err
	}
	in, err := s.updateContext(info.GetId(), func(c *codeContext) { c.info.Cells++ })
	if err != nil {
		return nil, err
	}
	c, process, err := s.newCommand(&guestpb.StartRequest{
		Id:     req.GetId(),
		Script: cmp.Or(req.GetCode(), "true"),
		User:   info.GetUser(),
		Cwd:    info.GetCwd(),
		Env:    in.env,
	})
	if err != nil {
		return nil, err
	}
	maps.Copy(process.Env, req.GetEnv())
	c.cell = &guestpb.Cell{
		Id:        req.GetId(),
		Context:   info.GetId(),
		Language:  info.GetLanguage(),
		Count:     in.info.GetCells(),
		StartedAt: c.info.GetStartedAt(),
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.cells = append(s.cells, c)
	c.start(runCell, process, req.GetTimeout().AsDuration())
	return c, nil
}

// runCell runs a cell's script, and leaves its variables in its context.
func runCell(ctx context.Context, p *Process) int {
	status := execute(ctx, p)
	if ctx.Err() == nil {
		// The context may have been closed meanwhile.
		_, _ = p.Guest().updateContext(p.command.cell.GetContext(), func(c *codeContext) { c.env = p.Env })
	}
	return status
}

func (s codeService) Run(ctx context.Context, req *guestpb.CellRequest) (*guestpb.CellResponse, error) {
	c, err := s.start(ctx, req)
	if err != nil {
		return nil, err
	}
	if req.GetLinger() && c.linger(ctx) {
		return s.Read(ctx, &guestpb.ReadCellRequest{Id: req.GetId()})
	}
	// A reply that has the cell's end must also have all its output.
	return &guestpb.CellResponse{Cell: c.cell}, nil
}

// Read takes the index of an output as its offset.
func (s codeService) Read(ctx context.Context, req *guestpb.ReadCellRequest) (*guestpb.CellResponse, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	if req.GetAwait() == guestpb.Await_AWAIT_END {
		if err := c.wait(ctx); err != nil {
			return nil, err
		}
	}
	if req.GetOffset() < 0 {
		return &guestpb.CellResponse{Cell: describeCell(c)}, nil
	}

	chunks, exited, err := c.outputFrom(ctx, int(req.GetOffset()), req.GetAwait() == guestpb.Await_AWAIT_OUTPUT)
	if err != nil {
		return nil, err
	}
	res := &guestpb.CellResponse{Cell: c.cell}
	if exited {
		res.Cell = describeCell(c)
	}
	for i, chunk := range chunks {
		output := &guestpb.CellOutput{Next: req.GetOffset() + int64(i) + 1}
		switch chunk.stream {
		case stdout:
			output.Stdout = string(chunk.data)
		case stderr:
			output.Stderr = string(chunk.data)
		default:
			output.Result = chunk.data
			output.Main = chunk.stream == valueStream
		}
		res.Outputs = append(res.Outputs, output)
	}
	return res, nil
}

func (s codeService) Interrupt(ctx context.Context, req *guestpb.Reference) (*guestpb.Cell, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	c.signal(syscall.SIGINT)
	if err := c.wait(ctx); err != nil {
		return nil, err
	}
	return describeCell(c), nil
}

func describeCell(c *command) *guestpb.Cell {
	cell := proto.CloneOf(c.cell)
	exit := c.describe().GetExit()
	cell.EndedAt = exit.GetAt()
	cell.TimedOut = exit.GetTimedOut()
	cell.Notice = exit.GetNotice()
	if exit.GetCode() != 0 {
		cell.Error = &guestpb.CellError{Name: "ExitError", Message: fmt.Sprintf("exit status %d", exit.GetCode())}
	}
	return cell
}
