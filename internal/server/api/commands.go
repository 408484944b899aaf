package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const commandPath = sandboxPath + "/commands/{command}"

// CommandRef names a command in the path.
type CommandRef struct {
	SandboxRef

	Command string `path:"command" maxLength:"64" pattern:"^[ -~]*$" doc:"The command's ID"`
}

func (s *server) addCommandRoutes() {
	handle(s, s.runCommand,
		newRoute("POST "+sandboxPath+"/commands", "run-command", "Run a command"))
	handle(s, s.listCommands,
		newRoute("GET "+sandboxPath+"/commands", "list-commands",
			"List the running and recent commands, without their output"))
	handle(s, s.getCommand,
		newRoute("GET "+commandPath, "get-command", "Get a command, or wait for its result"))
	handle(s, s.signalCommand,
		newRoute("POST "+commandPath+"/signal", "signal-command", "Send a signal to a command and its descendants"))
	handle(s, s.resizeTerminal,
		newRoute("POST "+commandPath+"/resize", "resize-terminal", "Resize a command's terminal"))
	handleRaw(s, s.writeStdin, bytesType,
		newRoute("PUT "+commandPath+"/stdin", "write-stdin", "Write to a command's standard input or terminal").
			withRawBody(bytesType).
			withEmptyResponse(http.StatusNoContent, "All the data has been written to the command's input"))
}

func (s *server) runCommand(
	ctx context.Context, in *sandboxInput[paddock.CommandRequest],
) (*response[paddock.CommandInfo], error) {
	body := in.Body
	if body.Stdin != "" && len(body.StdinBytes) > 0 {
		return nil, errdefs.New(errdefs.Invalid, "the command has both stdin and stdin_base64").WithHint("set only one")
	}
	wait := !body.Background && !body.StdinOpen && body.Terminal == nil
	if body.Wait != nil {
		wait = *body.Wait
	}
	maxOutput := int64(commands.DefaultOutput)
	if body.MaxOutput != nil {
		maxOutput = int64(*body.MaxOutput)
	}

	req := &guestpb.StartRequest{
		Argv:       body.Argv,
		Script:     body.Script,
		User:       body.User,
		Cwd:        body.Cwd,
		Env:        body.Env,
		Stdin:      append(body.StdinBytes, body.Stdin...), // at most one of the two is set
		StdinOpen:  body.StdinOpen,
		Timeout:    durationpb.New(time.Duration(body.Timeout)),
		Terminal:   terminalSize(body.Terminal),
		Background: body.Background,
	}
	result, err := s.Commands.Start(ctx, in.target(ctx), req, wait, maxOutput)
	if err != nil {
		return nil, err
	}
	return respondWith(commandWithOutput(result, body.Encoding), nil)
}

func (s *server) listCommands(ctx context.Context, in *SandboxRef) (*pageResponse[paddock.CommandInfo], error) {
	list, err := s.Commands.List(ctx, in.target(ctx))
	return respondList(commandInfo, list, err)
}

type getCommandInput struct {
	CommandRef

	Wait      bool   `query:"wait" doc:"Waits for the command to end before responding"`
	MaxOutput string `query:"max_output" default:"1MiB" doc:"The most output that the response includes from each stream"`
	Encoding  string `query:"encoding" enum:"text,base64" default:"text" doc:"How stdout and stderr are encoded"`
}

func (s *server) getCommand(ctx context.Context, in *getCommandInput) (*response[paddock.CommandInfo], error) {
	maxOutput, err := paddock.ParseSize(in.MaxOutput)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "max_output: %v", err)
	}
	req := &guestpb.ResultRequest{Id: in.Command, Wait: in.Wait, MaxOutput: int64(maxOutput)}
	result, err := s.Commands.Result(ctx, in.target(ctx), req)
	if err != nil {
		return nil, err
	}
	return respondWith(commandWithOutput(result, in.Encoding), nil)
}

type signalCommandInput struct {
	CommandRef

	Body *paddock.SignalRequest
}

func (s *server) signalCommand(ctx context.Context, in *signalCommandInput) (*response[paddock.CommandInfo], error) {
	body := valueOrZero(in.Body)
	req := &guestpb.SignalRequest{Id: in.Command, Signal: cmp.Or(body.Signal, "KILL"), LeaderOnly: body.LeaderOnly}
	command, err := s.Commands.Signal(ctx, in.target(ctx), req)
	return respond(commandInfo, command, err)
}

type resizeTerminalInput struct {
	CommandRef

	Body paddock.TerminalSize
}

func (s *server) resizeTerminal(ctx context.Context, in *resizeTerminalInput) (*none, error) {
	req := &guestpb.ResizeRequest{Id: in.Command, Size: terminalSize(&in.Body)}
	return nil, s.Commands.Resize(ctx, in.target(ctx), req)
}

type writeStdinInput struct {
	CommandRef

	Offset optionalOffset `query:"offset" doc:"The position of this data in the command's input. Setting it makes the write safe to retry."`
	Close  bool           `query:"close" doc:"Closes the command's input after this data"`
}

func (s *server) writeStdin(w http.ResponseWriter, r *http.Request, in *writeStdinInput) error {
	ctx := r.Context()
	data, err := middleware.ReadBody(w, r, commands.MaxInput)
	if err != nil {
		return err
	}
	req := &guestpb.InputRequest{Id: in.Command, Data: data, Offset: in.Offset.value, Close: in.Close}
	if err := s.Commands.Input(ctx, in.target(ctx), req); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func terminalSize(size *paddock.TerminalSize) *guestpb.TerminalSize {
	if size == nil {
		return nil
	}
	return &guestpb.TerminalSize{Cols: uint32(size.Cols), Rows: uint32(size.Rows)}
}

// commandInfo converts a command, without its output.
func commandInfo(command *guestpb.Command) paddock.CommandInfo {
	info := paddock.CommandInfo{
		ID:          rpc.Sanitize(command.GetId()),
		State:       "running",
		PID:         int(command.GetPid()),
		Argv:        command.GetArgv(),
		Script:      command.GetScript(),
		User:        command.GetUser(),
		Cwd:         command.GetCwd(),
		Background:  command.GetBackground(),
		Terminal:    command.GetTerminal(),
		StartedAt:   guestTime(command.GetStartedAt()),
		StdoutBytes: command.GetStdout().GetEnd(),
		StderrBytes: command.GetStderr().GetEnd(),
		StdoutStart: command.GetStdout().GetStart(),
		StderrStart: command.GetStderr().GetStart(),
		StdinBytes:  command.GetStdinBytes(),
	}
	// No output is included, so any output at all counts as truncated.
	info.Truncated = info.StdoutBytes > 0 || info.StderrBytes > 0

	if exit := command.GetExit(); exit != nil {
		info.State = "ended"
		info.EndedAt = new(guestTime(exit.GetAt()))
		info.ExitCode = new(int(exit.GetCode() & 0xff))
		info.Signal = rpc.Sanitize(exit.GetSignal())
		info.Notice = rpc.Sanitize(exit.GetNotice())
		info.TimedOut = exit.GetTimedOut()
		info.OutOfMemory = exit.GetOutOfMemory()
	}
	return info
}

func commandWithOutput(result *guestpb.ResultResponse, encoding string) paddock.CommandInfo {
	info := commandInfo(result.GetCommand())
	stdoutTruncated := int64(len(result.GetStdout())) < info.StdoutBytes
	stderrTruncated := int64(len(result.GetStderr())) < info.StderrBytes
	info.Truncated = stdoutTruncated || stderrTruncated

	// A character that was cut in half is dropped rather than shown as invalid.
	running := info.ExitCode == nil
	info.Stdout, _ = encodeOutput(encoding, result.GetStdout(), stdoutTruncated || running)
	info.Stderr, _ = encodeOutput(encoding, result.GetStderr(), stderrTruncated || running)
	return info
}
