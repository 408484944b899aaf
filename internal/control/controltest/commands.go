package controltest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// commandService implements guestpb.CommandServiceHandler.
type commandService struct{ *Guest }

func findByID(commands []*command, id string) *command {
	for _, c := range commands {
		if c.info.GetId() == id {
			return c
		}
	}
	return nil
}

func (s commandService) find(id string) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := findByID(s.commands, id); c != nil {
		return c, nil
	}
	return nil, errdefs.New(errdefs.CommandNotFound, "the sandbox has no command %q", id)
}

// start returns the command that has the request's ID, and starts it if there is none.
func (s commandService) start(req *guestpb.StartRequest) (*command, error) {
	c, process, err := s.newCommand(req)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing := findByID(s.commands, req.GetId()); existing != nil {
		return existing, nil
	}
	s.commands = append(s.commands, c)
	c.start(execute, process, req.GetTimeout().AsDuration())
	return c, nil
}

func (s commandService) Start(_ context.Context, req *guestpb.StartRequest) (*guestpb.Command, error) {
	c, err := s.start(req)
	if err != nil {
		return nil, err
	}
	return c.describe(), nil
}

func (s commandService) Run(ctx context.Context, req *guestpb.RunRequest) (*guestpb.ResultResponse, error) {
	c, err := s.start(req.GetStart())
	if err != nil {
		return nil, err
	}
	if !c.linger(ctx) {
		return &guestpb.ResultResponse{}, nil
	}
	return c.result(req.GetMaxOutput()), nil
}

func (s commandService) Result(ctx context.Context, req *guestpb.ResultRequest) (*guestpb.ResultResponse, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	if req.GetWait() {
		if err := c.wait(ctx); err != nil {
			return nil, err
		}
	}
	return c.result(req.GetMaxOutput()), nil
}

func (s commandService) List(context.Context, *emptypb.Empty) (*guestpb.CommandList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &guestpb.CommandList{}
	for _, c := range s.commands {
		list.Commands = append(list.Commands, c.describe())
	}
	return list, nil
}

func (s commandService) Output(
	ctx context.Context, req *guestpb.OutputRequest, out *connect.ServerStream[guestpb.OutputEvent],
) error {
	c, err := s.find(req.GetId())
	if err != nil {
		return err
	}
	info := c.describe()
	if req.GetStdoutOffset() > info.GetStdout().GetEnd() || req.GetStderrOffset() > info.GetStderr().GetEnd() {
		return errdefs.New(errdefs.Invalid, "the offset is past the end of the output")
	}

	// cursor is how much of each stream the reader has, and passed is how much the chunks so far contain.
	cursor := map[guestpb.Stream]int64{stdout: req.GetStdoutOffset(), stderr: req.GetStderrOffset()}
	passed := map[guestpb.Stream]int64{}
	send := func(event *guestpb.OutputEvent) error {
		event.StdoutOffset = cursor[stdout]
		event.StderrOffset = cursor[stderr]
		if err := out.Send(event); err != nil {
			return fmt.Errorf("send output: %w", err)
		}
		return nil
	}
	if err := send(&guestpb.OutputEvent{}); err != nil {
		return err
	}

	for index := 0; ; {
		chunks, exited, err := c.outputFrom(ctx, index, req.GetFollow())
		if err != nil {
			return err
		}
		index += len(chunks)
		for _, chunk := range chunks {
			passed[chunk.stream] += int64(len(chunk.data))
			unread := int(passed[chunk.stream] - cursor[chunk.stream])
			wanted := req.GetOnly() == guestpb.Stream_STREAM_UNSPECIFIED || req.GetOnly() == chunk.stream
			if unread <= 0 || !wanted {
				continue
			}
			cursor[chunk.stream] = passed[chunk.stream]
			if err := send(&guestpb.OutputEvent{Stream: chunk.stream, Data: chunk.data[len(chunk.data)-unread:]}); err != nil {
				return err
			}
		}
		if exited {
			return send(&guestpb.OutputEvent{Ended: c.describe()})
		}
		if !req.GetFollow() {
			return nil
		}
	}
}

func (s commandService) Input(_ context.Context, req *guestpb.InputRequest) (*emptypb.Empty, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, c.input(req)
}

func (s commandService) Signal(_ context.Context, req *guestpb.SignalRequest) (*guestpb.Command, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(req.GetSignal()), "SIG"))
	if number, err := strconv.Atoi(req.GetSignal()); err == nil {
		sig = syscall.Signal(number)
	}
	if unix.SignalName(sig) == "" {
		return nil, errdefs.New(errdefs.Invalid, "%q is not a signal", req.GetSignal())
	}
	c.signal(sig)
	return c.describe(), nil
}

func (s commandService) Resize(_ context.Context, req *guestpb.ResizeRequest) (*emptypb.Empty, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	if !c.info.GetTerminal() {
		return nil, errdefs.New(errdefs.Invalid, "the command has no terminal")
	}
	return &emptypb.Empty{}, nil
}
