package commands

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// exitTimeout is the status of a command that ran out of time, as in timeout(1).
const exitTimeout = 124

type command struct {
	id string
	// info is the part of the description that never changes.
	info  *guestpb.Command
	tree  *process.Tree // nil if the program could not be started
	log   *outputlog.Log
	input *input
	// news is what the host wants the user to know, whatever the command does.
	news string

	killed      atomic.Bool
	timedOut    atomic.Bool
	outOfMemory atomic.Pointer[string]
	// refused is the gateway's latest explanation while the command ran.
	refused atomic.Pointer[string]

	// printed is how much output it had at the last call of hasPrinted.
	printed atomic.Int64

	// exit and outputEnd are set before done closes.
	done      chan struct{}
	exit      *guestpb.Exit
	outputEnd outputlog.Cursor

	mu sync.Mutex
	// reserved hold output for clients that are expected to come, or come back.
	reserved []*outputlog.Reader
}

// start runs the plan. A program that cannot be run is a result, as in a shell.
func start(req *guestpb.StartRequest, p *plan, table *process.Table, log *outputlog.Log, news string) (*command, error) {
	c := &command{id: req.GetId(), info: summarise(req, p), log: log, news: news, done: make(chan struct{})}
	stdio, err := openStdio(req, p.user)
	if err == nil {
		c.input = newInput(stdio.input, req.GetTerminal() != nil)
		c.tree, err = p.run(c.id, table, stdio)
		stdio.closeChild()
	}
	if err != nil {
		stdio.closeParent()
		p.cleanUp()
		refusal, ok := errors.AsType[*refusal](err)
		if !ok {
			log.Remove()
			return nil, startError(err)
		}
		_ = log.Write(outputlog.Stderr, []byte("paddock: "+refusal.message+"\n"))
		c.finish(&guestpb.Exit{Code: refusal.code})
		return c, nil
	}
	c.info.Pid = int32(c.tree.PID)
	if req.GetExpectReader() {
		if reader, err := log.Open(outputlog.Cursor{}); err == nil {
			c.reserve(reader)
		}
	}
	c.input.begin(req.GetStdin(), req.GetStdinOpen() || req.GetTerminal() != nil)
	go c.supervise(p, stdio, req.GetTimeout().AsDuration())
	return c, nil
}

func startError(err error) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return errdefs.New(errdefs.LimitReached, "the sandbox has reached its limit of processes").
			WithHint("stop a command with `paddock kill`, or create a sandbox with more processes")
	case errors.Is(err, syscall.E2BIG):
		return errdefs.New(errdefs.TooLarge, "the arguments and environment are too long for Linux").WithHint("pass the data in a file")
	}
	return err
}

// summarise describes a request in a bounded size, since hundreds are listed at once.
func summarise(req *guestpb.StartRequest, p *plan) *guestpb.Command {
	room := 2048
	cut := func(s string) string {
		room -= len(s) + 1
		if room < 0 {
			return strings.ToValidUTF8(s[:max(len(s)+room, 0)], "") + "…"
		}
		return s
	}
	info := &guestpb.Command{
		Id: req.GetId(), Script: strings.Clone(cut(req.GetScript())), User: rpc.Sanitize(p.user.Name), Cwd: rpc.Sanitize(p.cwd),
		Background: req.GetBackground(), Resident: req.GetResident(), Terminal: req.GetTerminal() != nil, StartedAt: timestamppb.Now(), Tag: rpc.Sanitize(req.GetTag()), Env: map[string]string{},
	}
	envRoom := room
	for _, name := range slices.Sorted(maps.Keys(req.GetEnv())) {
		if size := len(name) + len(req.GetEnv()[name]); size < envRoom {
			info.Env[name] = req.GetEnv()[name]
			envRoom = envRoom - size
		}
	}
	for _, arg := range req.GetArgv() {
		if room < 0 {
			break
		}
		info.Argv = append(info.Argv, cut(arg))
	}
	return info
}

// supervise takes the end of a command from its wait status alone: processes
// that it leaves behind may keep its output open for ever.
func (c *command) supervise(p *plan, stdio *stdio, timeout time.Duration) {
	var pumps []*pump
	for stream, file := range stdio.outputs {
		pumps = append(pumps, startPump(file, c.log, outputlog.Stream(stream)))
	}
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() {
			c.timedOut.Store(true)
			c.killed.Store(true)
			_ = c.tree.Signal(unix.SIGKILL)
		}).Stop()
	}
	status := <-c.tree.Ended
	exit := &guestpb.Exit{Code: int32(status.ExitStatus())}
	if status.Signaled() {
		exit.Code = 128 + int32(status.Signal())
		exit.Signal = unix.SignalName(status.Signal())
	}
	if c.killed.Load() {
		c.tree.AwaitEmpty()
	}
	for _, pump := range pumps {
		pump.drain()
	}
	if notice := c.tree.OutOfMemory(); notice != "" {
		c.outOfMemory.Store(&notice)
	}
	switch notice := c.outOfMemory.Load(); {
	case c.timedOut.Load() && status.Signaled():
		exit.Code = exitTimeout
		exit.TimedOut = true
		exit.Notice = "the command was killed at its timeout of " + timeout.String()
	case notice != nil:
		exit.OutOfMemory = true
		exit.Notice = *notice
	case exit.GetCode() != 0:
		exit.Notice = p.blameEncoding()
	}
	if refused := c.refused.Load(); refused != nil && exit.GetCode() != 0 {
		exit.Notice = strings.TrimSpace(exit.GetNotice() + "\nwhile it ran, " + *refused)
	}
	c.input.end()
	p.cleanUp()
	c.finish(exit)
	c.tree.Release()
}

func (c *command) finish(exit *guestpb.Exit) {
	exit.At, exit.Notice = timestamppb.Now(), rpc.Sanitize(strings.TrimSpace(c.news+"\n"+exit.GetNotice()))
	c.exit = exit
	_, c.outputEnd = c.log.Kept()
	c.log.Finish()
	close(c.done)
}

func (c *command) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// hasPrinted reports whether the command has had output since the last call.
func (c *command) hasPrinted() bool {
	_, end := c.log.Kept()
	total := end[outputlog.Stdout] + end[outputlog.Stderr]
	return c.printed.Swap(total) != total
}

func (c *command) describe() *guestpb.Command {
	out := proto.CloneOf(c.info)
	if c.ended() {
		out.Exit = c.exit
	}
	start, end := c.log.Kept()
	out.Stdout = &guestpb.Span{Start: start[outputlog.Stdout], End: end[outputlog.Stdout]}
	out.Stderr = &guestpb.Span{Start: start[outputlog.Stderr], End: end[outputlog.Stderr]}
	out.StdinBytes = c.input.written.Load()
	return out
}

func (c *command) signal(ctx context.Context, sig unix.Signal, leaderOnly bool) error {
	switch {
	case c.tree == nil || leaderOnly && c.ended():
		return nil
	case leaderOnly:
		if err := unix.Kill(c.tree.PID, sig); !errors.Is(err, unix.ESRCH) {
			return os.NewSyscallError("kill", err)
		}
		return nil
	case sig != unix.SIGKILL:
		return c.tree.Signal(sig)
	}
	c.killed.Store(true)
	if err := c.tree.Signal(sig); err != nil {
		return err
	}
	c.tree.AwaitEmpty()
	select {
	case <-c.done:
	case <-ctx.Done():
	case <-time.After(time.Second): // a stalled reader can hold up the last output
	}
	return nil
}
