package commands

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// The exit codes that the guest agent reports itself. They follow the conventions of timeout(1) and the shell.
const (
	exitTimeout       = 124
	exitNotExecutable = 126
	exitNotFound      = 127
	// exitSignalBase is added to the number of the signal that killed a command.
	exitSignalBase = 128
)

// command is a running or finished command.
type command struct {
	id string
	// info is the part of the command's description that does not change once it has started.
	info *guestpb.Command
	// tree is nil if the program could not be run.
	tree  *process.Tree
	log   *outputlog.Log
	input *input
	// hostNotice is a message from the host, which goes into the exit's notice whatever the outcome.
	hostNotice string
	// endSteps ends the command's step, and any steps within the command.
	endSteps func()

	// outputWait is the longest that the command waits for the end of its output. stopAwaiting cuts that wait short.
	outputWait   time.Duration
	awaiting     context.Context //nolint:containedctx // It is only a signal that can be given more than once.
	stopAwaiting context.CancelFunc

	// leaderExited is set once the first process has exited.
	leaderExited atomic.Bool
	// killed is set once the whole tree has been sent SIGKILL.
	killed    atomic.Bool
	timedOut  atomic.Bool
	oomNotice atomic.Pointer[string]
	// lastDenial is the reason for the gateway's latest denial while the command was running.
	lastDenial atomic.Pointer[string]
	// checkedOutput is the total size of the output at the last call of checkForNewOutput.
	checkedOutput atomic.Int64

	// done is closed when the command has finished. exit and outputEnd are valid from then on.
	done chan struct{}
	exit *guestpb.Exit
	// outputEnd is where the output ended when the command finished. Processes that it left running may write more.
	outputEnd outputlog.Cursor

	mu sync.Mutex
	// reservations are readers that protect output from eviction for clients that are expected to connect or reconnect.
	reservations []*outputlog.Reader
}

func newCommand(req *guestpb.StartRequest, prog *program, log *outputlog.Log, hostNotice string) *command {
	awaiting, stopAwaiting := context.WithCancel(context.Background())
	return &command{
		id:         req.GetId(),
		info:       summarize(req, prog),
		log:        log,
		hostNotice: hostNotice,
		done:       make(chan struct{}),

		outputWait:   req.GetOutputWait().AsDuration(),
		awaiting:     awaiting,
		stopAwaiting: stopAwaiting,
	}
}

// start runs the program. As in a shell, a program that is missing or not executable is not an error: the command
// finishes at once, with an exit code and a message on stderr.
func (c *command) start(req *guestpb.StartRequest, prog *program, processes *process.Table) error {
	streams, err := c.startProcess(req, prog, processes)
	if err != nil {
		prog.removeScript()
		if failure, ok := errors.AsType[*notRunnableError](err); ok {
			_ = c.log.Write(outputlog.Stderr, []byte("paddock: "+failure.message+"\n"))
			c.finish(&guestpb.Exit{Code: failure.exitCode})
			return nil
		}
		c.log.Remove()
		return explainStartError(err)
	}

	c.info.Pid = int32(c.tree.PID)
	if req.GetExpectReader() {
		if reader, err := c.log.Open(outputlog.Cursor{}); err == nil {
			c.reserveOutput(reader)
		}
	}
	c.input.start(req.GetStdin(), req.GetStdinOpen() || streams.terminal)
	go c.supervise(prog, streams, req.GetTimeout().AsDuration())
	return nil
}

// startProcess opens the command's standard streams, and starts its first process. If it fails, it leaves nothing open.
func (c *command) startProcess(req *guestpb.StartRequest, prog *program, processes *process.Table) (*stdio, error) {
	streams, err := openStdio(req, prog.user)
	if err != nil {
		return nil, err
	}
	c.input = newInput(streams.input, streams.terminal)

	c.tree, err = prog.start(c.id, processes, streams)
	streams.closeChildEnds()
	if err != nil {
		streams.closeParentEnds()
		return nil, err
	}
	return streams, nil
}

// supervise copies the command's output, enforces its timeout, and records its exit. The command finishes when its
// first process exits. A process left running may keep the output open for ever, so the command waits for the end of
// the output only on request.
func (c *command) supervise(prog *program, streams *stdio, timeout time.Duration) {
	var pumps []*pump
	for stream, file := range streams.outputs {
		pumps = append(pumps, startPump(file, c.log, outputlog.Stream(stream)))
	}
	if timeout > 0 {
		timer := time.AfterFunc(timeout, c.killForTimeout)
		defer timer.Stop()
	}

	status := <-c.tree.Exited
	c.leaderExited.Store(true)
	c.awaitEndOfOutput(pumps)
	if c.killed.Load() {
		c.tree.AwaitEmpty()
	}
	for _, pump := range pumps {
		pump.drain()
	}

	exit := c.explainExit(status, prog, timeout)
	c.input.closePipe()
	prog.removeScript()
	c.finish(exit)
	c.tree.RemoveIfEmpty()
}

func (c *command) awaitEndOfOutput(pumps []*pump) {
	ctx, cancel := context.WithTimeout(c.awaiting, c.outputWait)
	defer cancel()
	for _, pump := range pumps {
		pump.awaitEnd(ctx)
	}
}

func (c *command) killForTimeout() {
	defer c.stopAwaiting()
	if c.leaderExited.Load() {
		return // What the command has left running is meant to outlive it, as a server is.
	}
	c.timedOut.Store(true)
	c.killed.Store(true)
	_ = c.tree.Signal(unix.SIGKILL)
}

// explainExit converts a wait status to an Exit, with a notice if the guest agent knows why the command failed.
func (c *command) explainExit(status unix.WaitStatus, prog *program, timeout time.Duration) *guestpb.Exit {
	exit := &guestpb.Exit{Code: int32(status.ExitStatus())}
	if status.Signaled() {
		exit.Code = exitSignalBase + int32(status.Signal())
		exit.Signal = unix.SignalName(status.Signal())
	}
	if notice := c.tree.OutOfMemoryNotice(); notice != "" {
		c.oomNotice.Store(&notice)
	}

	oomNotice := c.oomNotice.Load()
	switch {
	case c.timedOut.Load() && status.Signaled():
		exit.Code = exitTimeout
		exit.TimedOut = true
		exit.Notice = "the command was killed at its timeout of " + timeout.String()
	case oomNotice != nil:
		exit.OutOfMemory = true
		exit.Notice = *oomNotice
	case exit.GetCode() != 0:
		exit.Notice = prog.diagnoseScriptEncoding()
	}

	if denial := c.lastDenial.Load(); denial != nil && exit.GetCode() != 0 {
		exit.Notice = strings.TrimSpace(exit.GetNotice() + "\nwhile it ran, " + *denial)
	}
	return exit
}

// finish records the exit, and wakes everyone who is waiting for the command.
func (c *command) finish(exit *guestpb.Exit) {
	exit.At = timestamppb.Now()
	c.endSteps()
	exit.Notice = rpc.Sanitize(strings.TrimSpace(c.hostNotice + "\n" + exit.GetNotice()))
	c.exit = exit
	_, c.outputEnd = c.log.Bounds()
	c.log.Finish()
	close(c.done)
}

func (c *command) hasFinished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// checkForNewOutput reports whether the command has printed anything since the last call.
func (c *command) checkForNewOutput() bool {
	_, end := c.log.Bounds()
	total := end[outputlog.Stdout] + end[outputlog.Stderr]
	return c.checkedOutput.Swap(total) != total
}

// signal sends a signal to all of the command's processes, or with leaderOnly to its first process alone.
func (c *command) signal(ctx context.Context, sig unix.Signal, leaderOnly bool) error {
	switch {
	case c.tree == nil:
		return nil
	case leaderOnly:
		return c.signalLeader(sig)
	case sig == unix.SIGKILL:
		return c.kill(ctx)
	default:
		return c.tree.Signal(sig)
	}
}

func (c *command) signalLeader(sig unix.Signal) error {
	if c.leaderExited.Load() {
		return nil // The PID may belong to another process by now.
	}
	if err := unix.Kill(c.tree.PID, sig); err != nil && !errors.Is(err, unix.ESRCH) {
		return os.NewSyscallError("kill", err)
	}
	return nil
}

// kill kills all of the command's processes, and waits briefly for the command to finish.
func (c *command) kill(ctx context.Context) error {
	c.killed.Store(true)
	c.stopAwaiting()
	if err := c.tree.Signal(unix.SIGKILL); err != nil {
		return err
	}
	c.tree.AwaitEmpty()

	select {
	case <-c.done:
	case <-ctx.Done():
	case <-time.After(time.Second): // A stalled reader can keep the last of the output from being stored.
	}
	return nil
}
