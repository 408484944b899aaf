package e2b

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

type (
	processConfig struct {
		Command string            `json:"cmd"`
		Args    []string          `json:"args,omitempty"`
		Env     map[string]string `json:"envs,omitempty"`
		Cwd     string            `json:"cwd,omitempty"`
	}
	terminal struct {
		Size struct {
			Cols uint32 `json:"cols"`
			Rows uint32 `json:"rows"`
		} `json:"size"`
	}
	startRequest struct {
		Process  processConfig `json:"process"`
		Terminal *terminal     `json:"pty"`
		Tag      string        `json:"tag"`
		Stdin    *bool         `json:"stdin"`
	}
	// processRequest is any other call about one process.
	processRequest struct {
		Process struct {
			PID uint32 `json:"pid"`
			Tag string `json:"tag"`
		} `json:"process"`
		Terminal *terminal `json:"pty"`
		Input    data      `json:"input"`
		Signal   string    `json:"signal"`
	}
	inputEvent struct {
		Start     *processRequest `json:"start"`
		Data      *processRequest `json:"data"`
		KeepAlive *none           `json:"keepalive"`
	}
	data struct {
		Stdin    []byte `json:"stdin,omitempty"`
		Stdout   []byte `json:"stdout,omitempty"`
		Stderr   []byte `json:"stderr,omitempty"`
		Terminal []byte `json:"pty,omitempty"`
	}
	processInfo struct {
		PID    uint32         `json:"pid"`
		Tag    string         `json:"tag,omitempty"`
		Config *processConfig `json:"config,omitempty"`
	}
	processList struct {
		Processes []processInfo `json:"processes"`
	}
	exit struct {
		Code   int32  `json:"exitCode"`
		Exited bool   `json:"exited"`
		Status string `json:"status"`
		Error  string `json:"error,omitempty"`
	}
	processEvent struct {
		Start     *processInfo `json:"start,omitempty"`
		Data      *data        `json:"data,omitempty"`
		End       *exit        `json:"end,omitempty"`
		KeepAlive *none        `json:"keepalive,omitempty"`
	}
	processReply struct {
		Event processEvent `json:"event"`
	}
)

func (s *server) processRoutes() {
	const service = "/process.Process/"
	idle := processReply{processEvent{KeepAlive: &none{}}}
	streaming(s, service+"Start", idle, s.startProcess)
	streaming(s, service+"Connect", idle, func(ctx context.Context, g guest, in *processRequest, out *stream[processReply]) error {
		command, err := s.process(ctx, g, in)
		if err != nil {
			return err
		}
		// As in E2B, it gets what comes from now on.
		return s.follow(ctx, g, command, command.GetStdout().GetEnd(), command.GetStderr().GetEnd(), out)
	})
	unary(s, service+"List", func(ctx context.Context, g guest, _ *none) (*processList, error) {
		running, err := s.processes(ctx, g)
		return &processList{each(running, processOf)}, err
	})
	act := func(method string, fn func(ctx context.Context, g guest, id string, in *processRequest) error) {
		unary(s, service+method, func(ctx context.Context, g guest, in *processRequest) (*none, error) {
			command, err := s.process(ctx, g, in)
			if err != nil {
				return nil, err
			}
			return &none{}, fn(ctx, g, command.GetId(), in)
		})
	}
	act("SendInput", s.input)
	act("CloseStdin", func(ctx context.Context, g guest, id string, _ *processRequest) error {
		return s.Commands.Input(ctx, g.Target, &guestpb.InputRequest{Id: id, Close: true})
	})
	act("Update", func(ctx context.Context, g guest, id string, in *processRequest) error {
		if in.Terminal == nil {
			return nil
		}
		return s.Commands.Resize(ctx, g.Target, &guestpb.ResizeRequest{Id: id, Size: in.Terminal.size()})
	})
	act("SendSignal", func(ctx context.Context, g guest, id string, in *processRequest) error {
		_, err := s.Commands.Signal(ctx, g.Target, &guestpb.SignalRequest{Id: id, Signal: strings.TrimPrefix(in.Signal, "SIGNAL_")})
		return err
	})
	s.envd.Handle("POST "+service+"StreamInput", receiving(connect.NewClientStreamHandlerSimple(service+"StreamInput",
		func(ctx context.Context, in *connect.ClientStream[inputEvent]) (*none, error) {
			return &none{}, rpcError(ctx, s.streamInput(ctx, guestOf(ctx), in))
		}, rpcOptions)))
}

func (t *terminal) size() *guestpb.TerminalSize {
	if t == nil {
		return nil
	}
	return &guestpb.TerminalSize{Cols: t.Size.Cols, Rows: t.Size.Rows}
}

func processOf(c *guestpb.Command) processInfo {
	argv := c.GetArgv()
	if len(argv) == 0 {
		argv = []string{"/bin/bash", "-c", c.GetScript()}
	}
	return processInfo{PID: uint32(c.GetPid()), Tag: c.GetTag(), Config: &processConfig{Command: argv[0], Args: argv[1:], Env: c.GetEnv(), Cwd: c.GetCwd()}}
}

func (s *server) processes(ctx context.Context, g guest) ([]*guestpb.Command, error) {
	all, err := s.Commands.List(ctx, g.Target)
	return slices.DeleteFunc(all, func(c *guestpb.Command) bool { return c.GetExit() != nil }), err
}

func (s *server) process(ctx context.Context, g guest, in *processRequest) (*guestpb.Command, error) {
	running, err := s.processes(ctx, g)
	for _, c := range running {
		if tag := in.Process.Tag; tag != "" && c.GetTag() == tag || tag == "" && uint32(c.GetPid()) == in.Process.PID {
			return c, nil
		}
	}
	return nil, cmp.Or(err, error(errdefs.New(errdefs.CommandNotFound, "the sandbox runs no command %.80s", cmp.Or(in.Process.Tag, fmt.Sprint(in.Process.PID)))))
}

// startProcess gives the command the call's deadline, as E2B does. A client that merely goes away leaves it running.
func (s *server) startProcess(ctx context.Context, g guest, in *startRequest, out *stream[processReply]) error {
	req := &guestpb.StartRequest{
		Argv: append([]string{in.Process.Command}, in.Process.Args...), Env: in.Process.Env, Cwd: fromHome(in.Process.Cwd), User: g.user,
		Terminal: in.Terminal.size(), StdinOpen: !isFalse(in.Stdin), Tag: in.Tag,
	}
	if deadline, ok := ctx.Deadline(); ok {
		req.Timeout = durationpb.New(max(time.Until(deadline), time.Millisecond))
	}
	started, err := s.Commands.Start(ctx, g.Target, req, false, 0)
	if err != nil {
		return err
	}
	return s.follow(ctx, g, &guestpb.Command{Id: req.GetId(), Pid: started.GetCommand().GetPid(), Terminal: in.Terminal != nil}, 0, 0, out)
}

func (s *server) follow(ctx context.Context, g guest, c *guestpb.Command, stdout, stderr int64, out *stream[processReply]) error {
	req := &guestpb.OutputRequest{Id: c.GetId(), Follow: true, StdoutOffset: &stdout, StderrOffset: &stderr}
	begun := false
	return s.Commands.Output(ctx, g.Target, req, new(int64), func(e *guestpb.OutputEvent) error {
		var event processEvent
		switch ended := e.GetEnded().GetExit(); {
		case !begun:
			begun = true
			event.Start = &processInfo{PID: uint32(c.GetPid())}
		case ended.GetTimedOut():
			return errDeadline()
		case ended != nil:
			event.End = exitOf(ended)
		case len(e.GetData()) == 0:
			return nil
		case c.GetTerminal():
			event.Data = &data{Terminal: e.GetData()}
		case e.GetStream() == guestpb.Stream_STREAM_STDERR:
			event.Data = &data{Stderr: e.GetData()}
		default:
			event.Data = &data{Stdout: e.GetData()}
		}
		return out.send(processReply{event})
	})
}

func exitOf(e *guestpb.Exit) *exit {
	out := &exit{Code: e.GetCode(), Exited: true, Status: fmt.Sprint("exit status ", e.GetCode())}
	if e.GetSignal() != "" {
		out = &exit{Code: -1, Status: "signal: " + unix.SignalNum(e.GetSignal()).String()}
	}
	if out.Code != 0 {
		out.Error = strings.TrimSuffix(out.Status+": "+e.GetNotice(), ": ")
	}
	return out
}

func (s *server) input(ctx context.Context, g guest, id string, in *processRequest) error {
	for part := range slices.Chunk(append(in.Input.Stdin, in.Input.Terminal...), commands.MaxInput) {
		if err := s.Commands.Input(ctx, g.Target, &guestpb.InputRequest{Id: id, Data: part}); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) streamInput(ctx context.Context, g guest, in *connect.ClientStream[inputEvent]) (err error) {
	var command *guestpb.Command
	for err == nil && in.Receive() {
		switch event := in.Msg(); {
		case event.Start != nil:
			command, err = s.process(ctx, g, event.Start)
		case event.Data != nil:
			err = s.input(ctx, g, command.GetId(), event.Data)
		}
	}
	return cmp.Or(err, in.Err())
}
