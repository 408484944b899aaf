package paddock

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

// CommandRequest describes a command: Argv, a Script, or neither for a shell on a terminal.
type CommandRequest struct {
	Argv       []string          `json:"argv,omitempty" doc:"A program and its arguments, passed as they are"`
	Script     string            `json:"script,omitempty" doc:"Run by bash, or by its own #! line"`
	User       string            `json:"user,omitempty" doc:"NAME or UID, and optionally :GROUP. The default is the template's."`
	Cwd        string            `json:"cwd,omitempty" doc:"The default is the user's home"`
	Env        map[string]string `json:"env,omitempty"`
	Stdin      string            `json:"stdin,omitempty" doc:"The input, as text. The default is none."`
	StdinBytes []byte            `json:"stdin_base64,omitempty" doc:"The input, as bytes"`
	StdinOpen  bool              `json:"stdin_open,omitempty" doc:"Keep stdin open for later writes"`
	Timeout    Duration          `json:"timeout,omitempty" doc:"After this the command's whole tree is killed. The default is none."`
	Terminal   *TerminalSize     `json:"terminal,omitempty" doc:"Run on a terminal, where all output is stdout"`
	Background bool              `json:"background,omitempty" doc:"Run with nobody attached; counts toward max_background"`
	// Run and Start set Wait and Encoding.
	Wait      *bool  `json:"wait,omitempty" doc:"Reply when the command has ended. The default is true, unless background, stdin_open or terminal is set."`
	MaxOutput *Size  `json:"max_output,omitempty" doc:"How much of each stream the reply holds; the default is 1 MiB"`
	Encoding  string `json:"encoding,omitempty" enum:"text,base64" doc:"Of stdout and stderr in the reply. Text replaces bytes that are not UTF-8."`
}

// TerminalSize is in characters. Zero means 80 by 24.
type TerminalSize struct {
	Cols uint16 `json:"cols,omitempty" maximum:"65535"`
	Rows uint16 `json:"rows,omitempty" maximum:"65535"`
}

// CommandInfo describes a command, and is its result once it has ended.
type CommandInfo struct {
	ID         string     `json:"id"`
	State      string     `json:"state" enum:"running,ended" doc:"running or ended"`
	PID        int        `json:"pid"`
	Argv       []string   `json:"argv,omitempty" doc:"Cut at 2 KiB"`
	Script     string     `json:"script,omitempty" doc:"Cut at 2 KiB"`
	User       string     `json:"user"`
	Cwd        string     `json:"cwd"`
	Background bool       `json:"background"`
	Terminal   bool       `json:"terminal"`
	StartedAt  time.Time  `json:"started_at"`
	EndedAt    *time.Time `json:"ended_at"`

	ExitCode    *int   `json:"exit_code" doc:"Null while it runs. As in a shell: 124 is a timeout, 127 no such program, and 128+N signal N."`
	Signal      string `json:"signal,omitempty" doc:"The signal that ended it"`
	TimedOut    bool   `json:"timed_out"`
	OutOfMemory bool   `json:"out_of_memory" doc:"One of its processes was killed for memory"`
	Notice      string `json:"notice,omitempty" doc:"Explains an end that the output does not"`

	// In Go, Stdout and Stderr hold the exact bytes.
	Stdout      string `json:"stdout"`
	Stderr      string `json:"stderr"`
	Truncated   bool   `json:"truncated" doc:"stdout or stderr here is less than the command wrote"`
	StdoutBytes int64  `json:"stdout_bytes" doc:"All that was written"`
	StderrBytes int64  `json:"stderr_bytes"`
	StdoutStart int64  `json:"stdout_start" doc:"The offset of the oldest byte that is kept"`
	StderrStart int64  `json:"stderr_start"`
	StdinBytes  int64  `json:"stdin_bytes" doc:"The offset of the next write to stdin"`
}

// OK reports whether the command has ended with status 0.
func (c *CommandInfo) OK() bool { return c.ExitCode != nil && *c.ExitCode == 0 }

// SignalRequest signals a command.
type SignalRequest struct {
	Signal     string `json:"signal,omitempty" doc:"A name such as TERM, or a number. The default is KILL."`
	LeaderOnly bool   `json:"leader_only,omitempty" doc:"Signal the first process alone, and not its whole tree"`
}

// OutputChunk is the data of a stdout or stderr event.
type OutputChunk struct {
	Data string `json:"data" doc:"In the encoding that was asked for"`
}

// Command is a handle on a command.
type Command struct {
	// CommandInfo is the command as it was when the handle was made.
	CommandInfo

	client *Client
	path   string
}

func (s *Sandbox) start(ctx context.Context, req CommandRequest, wait bool) (*CommandInfo, error) {
	if err := checkText(append([]string{req.Script, req.Cwd}, req.Argv...), req.Env); err != nil {
		return nil, err
	}
	req.Wait = &wait
	req.Encoding = "base64"
	if req.StdinBytes == nil {
		req.Stdin, req.StdinBytes = "", []byte(req.Stdin)
	}
	return decoded(fetch[CommandInfo](ctx, s.client, request{method: http.MethodPost, path: s.path + "/commands", json: req}))
}

func decoded(info *CommandInfo, err error) (*CommandInfo, error) {
	if err != nil {
		return nil, err
	}
	stdout, stdoutErr := base64.StdEncoding.DecodeString(info.Stdout)
	stderr, stderrErr := base64.StdEncoding.DecodeString(info.Stderr)
	info.Stdout = string(stdout)
	info.Stderr = string(stderr)
	return info, errors.Join(stdoutErr, stderrErr)
}

// Run runs a command to its end. Cancelling ctx stops the waiting, not the command.
func (s *Sandbox) Run(ctx context.Context, req CommandRequest) (*CommandInfo, error) {
	return s.start(ctx, req, true)
}

// Start starts a command and returns at once.
func (s *Sandbox) Start(ctx context.Context, req CommandRequest) (*Command, error) {
	info, err := s.start(ctx, req, false)
	if err != nil {
		return nil, err
	}
	command := s.Command(info.ID)
	command.CommandInfo = *info
	return command, nil
}

// Command returns a handle by ID without calling the server.
func (s *Sandbox) Command(id string) *Command {
	return &Command{CommandInfo: CommandInfo{ID: id}, client: s.client, path: s.path + "/commands" + segment(id)}
}

// ListCommands returns the running and recent commands, oldest first, without their output.
func (s *Sandbox) ListCommands(ctx context.Context) ([]CommandInfo, error) {
	return list[CommandInfo](ctx, s.client, s.path+"/commands", params())
}

// Info describes the command as it is now, with the first MiB of each stream.
func (c *Command) Info(ctx context.Context) (*CommandInfo, error) { return c.get(ctx, "") }

// Wait is Info once the command has ended.
func (c *Command) Wait(ctx context.Context) (*CommandInfo, error) { return c.get(ctx, "true") }

func (c *Command) get(ctx context.Context, wait string) (*CommandInfo, error) {
	return decoded(fetch[CommandInfo](ctx, c.client, request{method: http.MethodGet, path: c.path, query: params("wait", wait, "encoding", "base64")}))
}

// StreamOptions say what Stream copies, and where. A nil writer discards.
type StreamOptions struct {
	Stdout, Stderr io.Writer
	// StdoutOffset and StderrOffset are where to start.
	StdoutOffset, StderrOffset int64
	// FromOldest starts at the oldest output that is kept, in place of the offsets.
	FromOldest bool
	// NoFollow stops at what has been written so far.
	NoFollow bool
}

// Stream copies the command's output as it is written, each byte exactly once,
// and returns the command when it has ended. With NoFollow it returns nil for
// one that still runs.
func (c *Command) Stream(ctx context.Context, options StreamOptions) (ended *CommandInfo, err error) {
	query := params("encoding", "base64", "follow", strconv.FormatBool(!options.NoFollow))
	if !options.FromOldest {
		query.Set("stdout_offset", strconv.FormatInt(options.StdoutOffset, 10))
		query.Set("stderr_offset", strconv.FormatInt(options.StderrOffset, 10))
	}
	writers := map[string]io.Writer{"stdout": options.Stdout, "stderr": options.Stderr}
	err = c.client.follow(ctx, c.path+"/events", query, func(name string, data []byte) (bool, error) {
		if name == "exit" {
			return true, json.Unmarshal(data, &ended)
		}
		if writers[name] == nil {
			return name == "end", nil
		}
		var chunk struct {
			Data []byte `json:"data"`
		}
		if err := json.Unmarshal(data, &chunk); err != nil {
			return false, err
		}
		_, err := writers[name].Write(chunk.Data)
		return false, err
	})
	return ended, err
}

// Signal sends a signal, such as "TERM", to the command's whole tree.
func (c *Command) Signal(ctx context.Context, req SignalRequest) (*CommandInfo, error) {
	return fetch[CommandInfo](ctx, c.client, request{method: http.MethodPost, path: c.path + "/signal", json: req})
}

// Kill ends the command's whole tree, and returns when it has gone.
func (c *Command) Kill(ctx context.Context) error {
	_, err := c.Signal(ctx, SignalRequest{})
	return err
}

// Resize sets the size of the command's terminal.
func (c *Command) Resize(ctx context.Context, size TerminalSize) error {
	return c.client.call(ctx, request{method: http.MethodPost, path: c.path + "/resize", json: size, idempotent: true}, nil)
}

// Stdin returns a writer to the input of a command that has StdinOpen or a
// terminal. Closing it ends the input. Use one writer at a time.
func (c *Command) Stdin(ctx context.Context) io.WriteCloser {
	return &stdinWriter{ctx: ctx, command: c, offset: -1}
}

type stdinWriter struct {
	ctx     context.Context //nolint:containedctx // io.Writer takes none
	command *Command
	offset  int64
}

func (w *stdinWriter) Write(p []byte) (int, error) {
	const chunk = 1 << 20
	for sent := 0; sent < len(p); sent += chunk {
		if err := w.send(p[sent:min(sent+chunk, len(p))], ""); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

func (w *stdinWriter) Close() error { return w.send(nil, "true") }

func (w *stdinWriter) send(data []byte, closing string) error {
	c := w.command
	if w.offset < 0 {
		info, err := fetch[CommandInfo](w.ctx, c.client, request{method: http.MethodGet, path: c.path, query: params("max_output", "0")})
		if err != nil {
			return err
		}
		w.offset = info.StdinBytes
	}
	err := c.client.call(w.ctx, request{
		method: http.MethodPut, path: c.path + "/stdin", idempotent: true,
		query: params("offset", strconv.FormatInt(w.offset, 10), "close", closing),
		body:  func() (io.Reader, int64, error) { return bytes.NewReader(data), int64(len(data)), nil },
	}, nil)
	if err == nil {
		w.offset += int64(len(data))
	}
	return err
}
