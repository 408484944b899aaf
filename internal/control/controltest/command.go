package controltest

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	stdout = guestpb.Stream_STREAM_STDOUT
	stderr = guestpb.Stream_STREAM_STDERR
	// A cell has two more streams: for what it displays, and for its value.
	displayStream guestpb.Stream = -1
	valueStream   guestpb.Stream = -2

	exitTimedOut = 124
	// linger is how long a call that starts a command or a cell waits for it to exit.
	linger = 250 * time.Millisecond
)

// chunk is one write to a stream.
type chunk struct {
	stream guestpb.Stream
	data   []byte
}

// command is one run of a program, as a command or as a cell.
type command struct {
	// These fields do not change once the command has started.
	info   *guestpb.Command
	args   []string
	notice string
	// cell is nil for a command that is not a cell.
	cell *guestpb.Cell
	step *steps.Step

	// guest changes when the command continues after a pause. It is suspended from the pause until then.
	guest     atomic.Pointer[Guest]
	suspended atomic.Bool
	cancel    context.CancelFunc

	monitor
	output      []chunk
	stdin       []byte
	stdinRead   int
	stdinClosed bool
	// trapped is set once the program has asked for its signals.
	trapped chan string
	exit    *guestpb.Exit
}

// newCommand prepares a command and its process. It takes the guest's pending notice.
func (g *Guest) newCommand(req *guestpb.StartRequest) (*command, *Process, error) {
	u, err := g.lookUpUser(req.GetUser())
	if err != nil {
		return nil, nil, err
	}
	dir := g.absolute(u, req.GetCwd())
	if n, _, _ := g.files.find(dir, true); !n.is(syscall.S_IFDIR) {
		return nil, nil, errdefs.New(errdefs.Invalid, "%s cannot run a command in %q: no such directory", u.name, dir)
	}
	env := map[string]string{"HOME": u.home, "USER": u.name}
	maps.Copy(env, g.Env())
	maps.Copy(env, req.GetEnv())

	g.mu.Lock()
	defer g.mu.Unlock()
	c := &command{
		info: &guestpb.Command{
			Id:         req.GetId(),
			Pid:        int32(100 + len(g.commands) + len(g.cells)),
			Argv:       req.GetArgv(),
			Script:     req.GetScript(),
			User:       u.name,
			Cwd:        dir,
			Env:        req.GetEnv(),
			Tag:        req.GetTag(),
			Background: req.GetBackground(),
			Resident:   req.GetResident(),
			Terminal:   req.GetTerminal() != nil,
			StartedAt:  timestamppb.Now(),
		},
		args:        argsOf(req),
		notice:      g.notice,
		stdin:       req.GetStdin(),
		stdinClosed: !req.GetStdinOpen() && req.GetTerminal() == nil,
	}
	g.notice = ""
	c.guest.Store(g)
	process := &Process{
		Args:    c.args,
		Env:     env,
		Dir:     dir,
		Stdout:  outputWriter{c, stdout},
		Stderr:  outputWriter{c, stderr},
		user:    u,
		command: c,
	}
	if c.info.GetTerminal() {
		process.Stderr = process.Stdout
	}
	return c, process, nil
}

func argsOf(req *guestpb.StartRequest) []string {
	if len(req.GetArgv()) > 0 {
		return req.GetArgv()
	}
	if req.GetScript() != "" {
		return []string{"sh", "-c", req.GetScript()}
	}
	return []string{"sh"}
}

// start runs a program in the background. A timeout of 0 means none.
func (c *command) start(program Program, process *Process, timeout time.Duration) {
	ctx, cancel := context.WithCancel(c.guest.Load().runner.host.lifetime)
	c.cancel = cancel
	c.beginStep()
	process.Stdin = inputReader{ctx, c}
	go func() {
		if timeout > 0 {
			timer := time.AfterFunc(timeout, func() {
				c.finish(&guestpb.Exit{Code: exitTimedOut, Signal: "SIGKILL", TimedOut: true})
			})
			defer timer.Stop()
		}
		c.finish(&guestpb.Exit{Code: int32(program(ctx, process))})
	}()
}

// finish records how the command exited, unless it already has, and cancels the program's context.
func (c *command) finish(exit *guestpb.Exit) {
	c.Lock()
	defer c.Unlock()
	if c.exit != nil {
		return
	}
	c.step.End()
	exit.At = timestamppb.Now()
	exit.Notice = c.notice
	c.exit = exit
	c.cancel()
	c.notify()
}

// signal ends the command, unless its program traps signals.
func (c *command) signal(sig syscall.Signal) {
	c.Lock()
	trapped := c.trapped
	c.Unlock()
	if trapped == nil || sig == syscall.SIGKILL {
		c.finish(&guestpb.Exit{Code: 128 + int32(sig), Signal: unix.SignalName(sig)})
		return
	}
	select {
	case trapped <- unix.SignalName(sig):
	default: // pending signals merge
	}
}

func (c *command) kill() { c.signal(syscall.SIGKILL) }

// killedCopy returns the command as it would be if it were killed now.
func (c *command) killedCopy() *command {
	c.Lock()
	defer c.Unlock()
	killed := &command{info: c.info, args: c.args, cell: c.cell, output: slices.Clone(c.output), exit: c.exit}
	killed.cancel = func() {}
	killed.kill()
	return killed
}

// wait returns when the command has exited or ctx has ended.
func (c *command) wait(ctx context.Context) error {
	c.Lock()
	defer c.Unlock()
	return c.waitUntil(ctx, func() bool { return c.exit != nil })
}

// linger waits a moment, and reports whether the command has exited.
func (c *command) linger(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	return c.wait(ctx) == nil
}

// outputFrom returns the chunks from an index on, and whether they are the last. With wait, it first waits until there
// is a chunk or the command has exited.
func (c *command) outputFrom(ctx context.Context, index int, wait bool) (chunks []chunk, exited bool, err error) {
	c.Lock()
	defer c.Unlock()
	err = c.waitUntil(ctx, func() bool { return !wait || c.exit != nil || len(c.output) > index })
	return c.output[min(index, len(c.output)):], c.exit != nil, err
}

// result describes the command, with up to limit bytes of each stream.
func (c *command) result(limit int64) *guestpb.ResultResponse {
	c.Lock()
	defer c.Unlock()
	streams := map[guestpb.Stream][]byte{}
	for _, chunk := range c.output {
		streams[chunk.stream] = append(streams[chunk.stream], chunk.data...)
	}
	info := proto.CloneOf(c.info)
	info.Exit = c.exit
	info.StdinBytes = int64(len(c.stdin))
	info.Stdout = &guestpb.Span{End: int64(len(streams[stdout]))}
	info.Stderr = &guestpb.Span{End: int64(len(streams[stderr]))}
	return &guestpb.ResultResponse{
		Command: info,
		Stdout:  streams[stdout][:min(limit, info.GetStdout().GetEnd())],
		Stderr:  streams[stderr][:min(limit, info.GetStderr().GetEnd())],
	}
}

func (c *command) describe() *guestpb.Command { return c.result(0).GetCommand() }

// input appends to the standard input, skipping the bytes that have already arrived.
func (c *command) input(req *guestpb.InputRequest) error {
	c.Lock()
	defer c.Unlock()
	data := req.GetData()
	if req.Offset != nil {
		arrived := len(c.stdin) - int(req.GetOffset())
		if arrived < 0 {
			return errdefs.New(errdefs.Conflict, "offset %d would leave a gap in the input", req.GetOffset())
		}
		data = data[min(arrived, len(data)):]
	}
	if len(data) > 0 && (c.exit != nil || c.stdinClosed) {
		return errdefs.New(errdefs.CommandEnded, "the command has ended or has closed its input")
	}
	c.stdin = append(c.stdin, data...)
	c.stdinClosed = c.stdinClosed || req.GetClose()
	c.notify()
	return nil
}

type inputReader struct {
	ctx context.Context //nolint:containedctx // Read takes none
	*command
}

func (r inputReader) Read(p []byte) (int, error) {
	r.Lock()
	defer r.Unlock()
	if err := r.waitUntil(r.ctx, func() bool { return r.stdinClosed || r.stdinRead < len(r.stdin) }); err != nil {
		return 0, err
	}
	if r.stdinRead == len(r.stdin) {
		return 0, io.EOF
	}
	n := copy(p, r.stdin[r.stdinRead:])
	r.stdinRead += n
	return n, nil
}

type outputWriter struct {
	*command

	stream guestpb.Stream
}

func (w outputWriter) Write(p []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	if w.exit != nil {
		return 0, syscall.EPIPE
	}
	if len(p) > 0 {
		w.output = append(w.output, chunk{stream: w.stream, data: slices.Clone(p)})
		w.notify()
	}
	return len(p), nil
}
