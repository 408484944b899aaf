package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const commandPath = "/v1/sandboxes/{sandbox}/commands/{command}"

// InCommand is the path of a call about one command.
type InCommand struct {
	InSandbox

	Command string `path:"command" maxLength:"64" pattern:"^[ -~]*$"`
}

type (
	startInput struct {
		InSandbox

		Body paddock.CommandRequest
	}
	resultInput struct {
		InCommand

		Wait      bool   `query:"wait" doc:"Reply when the command has ended"`
		MaxOutput string `query:"max_output" default:"1MiB" doc:"How much of each stream the reply holds"`
		Encoding  string `query:"encoding" enum:"text,base64" default:"text"`
	}
	signalInput struct {
		InCommand

		Body *paddock.SignalRequest
	}
	resizeInput struct {
		InCommand

		Body paddock.TerminalSize
	}
	stdinInput struct {
		InCommand

		Offset offset `query:"offset" doc:"Where the body belongs in the input. With it, a write can safely be repeated."`
		Close  bool   `query:"close" doc:"End the input after the body"`
	}
)

func (s *server) commandRoutes() {
	handle(s, operation("POST /v1/sandboxes/{sandbox}/commands", "run-command", "Run a command"), s.startCommand)
	handle(s, operation("GET /v1/sandboxes/{sandbox}/commands", "list-commands", "List the running and recent commands, without their output"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.Page[paddock.CommandInfo]], error) {
			return answer(wholeList(commandInfo))(s.Commands.List(ctx, in.target(ctx)))
		})
	handle(s, operation("GET "+commandPath, "get-command", "Show a command, or wait for its result"), s.getCommand)
	handle(s, operation("POST "+commandPath+"/signal", "signal-command", "Signal or kill a command's whole tree"),
		func(ctx context.Context, in *signalInput) (*reply[paddock.CommandInfo], error) {
			req := body(in.Body)
			return answer(commandInfo)(s.Commands.Signal(ctx, in.target(ctx),
				&guestpb.SignalRequest{Id: in.Command, Signal: cmp.Or(req.Signal, "KILL"), LeaderOnly: req.LeaderOnly}))
		})
	handle(s, operation("POST "+commandPath+"/resize", "resize-terminal", "Resize a command's terminal"),
		func(ctx context.Context, in *resizeInput) (*struct{}, error) {
			return nil, s.Commands.Resize(ctx, in.target(ctx), &guestpb.ResizeRequest{Id: in.Command, Size: terminalSize(&in.Body)})
		})
	stdin := operation("PUT "+commandPath+"/stdin", "write-stdin", "Write to a command's stdin or terminal")
	stdin.RequestBody = bytesBody(bytesType)
	stdin.DefaultStatus = http.StatusNoContent
	stdin.Responses = map[string]*huma.Response{"204": {Description: "The command's pipe has taken it all"}}
	handleStream(s, stdin, bytesType, s.writeStdin)
}

func (s *server) startCommand(ctx context.Context, in *startInput) (*reply[paddock.CommandInfo], error) {
	req := in.Body
	if req.Stdin != "" && len(req.StdinBytes) > 0 {
		return nil, errdefs.New(errdefs.Invalid, "the command has both stdin and stdin_base64").WithHint("give one of them")
	}
	wait := !req.Background && !req.StdinOpen && req.Terminal == nil
	if req.Wait != nil {
		wait = *req.Wait
	}
	maxOutput := int64(commands.DefaultOutput)
	if req.MaxOutput != nil {
		maxOutput = int64(*req.MaxOutput)
	}
	return answer(commandResult(req.Encoding))(s.Commands.Start(ctx, in.target(ctx), &guestpb.StartRequest{
		Argv: req.Argv, Script: req.Script, User: req.User, Cwd: req.Cwd, Env: req.Env,
		Stdin: append(req.StdinBytes, req.Stdin...), StdinOpen: req.StdinOpen,
		Timeout: durationpb.New(time.Duration(req.Timeout)), Terminal: terminalSize(req.Terminal), Background: req.Background,
	}, wait, maxOutput))
}

func (s *server) getCommand(ctx context.Context, in *resultInput) (*reply[paddock.CommandInfo], error) {
	maxOutput, err := paddock.ParseSize(in.MaxOutput)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "max_output: %v", err)
	}
	return answer(commandResult(in.Encoding))(s.Commands.Result(ctx, in.target(ctx),
		&guestpb.ResultRequest{Id: in.Command, Wait: in.Wait, MaxOutput: int64(maxOutput)}))
}

func (s *server) writeStdin(w http.ResponseWriter, r *http.Request, in *stdinInput) error {
	data, err := middleware.ReadBody(w, r, commands.MaxInput)
	if err != nil {
		return err
	}
	req := &guestpb.InputRequest{Id: in.Command, Data: data, Offset: in.Offset.value, Close: in.Close}
	if err := s.Commands.Input(r.Context(), in.target(r.Context()), req); err != nil {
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

// guestTime keeps a time from a guest within what JSON can say.
func guestTime(t *timestamppb.Timestamp) time.Time {
	if !t.IsValid() {
		return time.Unix(0, 0).UTC()
	}
	return t.AsTime()
}

func commandInfo(c *guestpb.Command) paddock.CommandInfo {
	info := paddock.CommandInfo{
		ID: rpc.Sanitize(c.GetId()), State: "running", PID: int(c.GetPid()), Argv: c.GetArgv(), Script: c.GetScript(),
		User: c.GetUser(), Cwd: c.GetCwd(), Background: c.GetBackground(), Terminal: c.GetTerminal(), StartedAt: guestTime(c.GetStartedAt()),
		StdoutBytes: c.GetStdout().GetEnd(), StderrBytes: c.GetStderr().GetEnd(),
		StdoutStart: c.GetStdout().GetStart(), StderrStart: c.GetStderr().GetStart(), StdinBytes: c.GetStdinBytes(),
	}
	info.Truncated = info.StdoutBytes > 0 || info.StderrBytes > 0
	if exit := c.GetExit(); exit != nil {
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

func commandResult(encoding string) func(*guestpb.ResultResponse) paddock.CommandInfo {
	return func(result *guestpb.ResultResponse) paddock.CommandInfo {
		info := commandInfo(result.GetCommand())
		stdout := result.GetStdout()
		stderr := result.GetStderr()
		moreStdout := int64(len(stdout)) < info.StdoutBytes
		moreStderr := int64(len(stderr)) < info.StderrBytes
		info.Stdout, _ = encode(encoding, stdout, moreStdout || info.ExitCode == nil)
		info.Stderr, _ = encode(encoding, stderr, moreStderr || info.ExitCode == nil)
		info.Truncated = moreStdout || moreStderr
		return info
	}
}

// encode is the only place where output becomes text. If more is to follow, a
// character that data ends in the middle of is held back, and not replaced.
func encode(encoding string, data []byte, more bool) (text string, held []byte) {
	if encoding == "base64" {
		return base64.StdEncoding.EncodeToString(data), nil
	}
	for start := max(len(data)-utf8.UTFMax+1, 0); more && start < len(data); start++ {
		if utf8.RuneStart(data[start]) && !utf8.FullRune(data[start:]) {
			data, held = data[:start], data[start:]
		}
	}
	if utf8.Valid(data) {
		return string(data), held
	}
	return string([]rune(string(data))), held // one U+FFFD for each bad byte
}
