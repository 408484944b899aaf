package agents

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// stopGrace is how long an agent has to stop when it is asked to, before it is killed.
	stopGrace = 10 * time.Second

	// Output is gathered for up to gatherTime or gatherSize, so that a streamed reply takes few database writes.
	gatherTime = 20 * time.Millisecond
	gatherSize = 1 << 20

	// maxMessageSize limits one line of the agent's output.
	maxMessageSize = 16 << 20
	// maxTurnOutput limits all the lines of a turn. Each counts as at least minMessageSize, which limits their number.
	maxTurnOutput  = 512 << 20
	minMessageSize = 512

	// The error for a harness that has exited quotes the end of its stderr.
	stderrTailSize    = 1000
	stderrTailTimeout = 10 * time.Second
)

// conversation is a worker's connection to the harness.
type conversation struct {
	*worker

	guest *guestconn.Conn
	// delivered is the offset up to which the harness's stdin is known to have been written.
	delivered int64
	// savedSession is the agent's session ID that the session file is known to have.
	savedSession string
	// unread is the output after the turn's StdoutOffset: the start of a line that is not complete yet.
	unread []byte
	// openAtMark has, by the step of a tool call that is under way, the steps that have ended since it was reported.
	openAtMark map[string][]string
}

// converse exchanges messages with the harness until the client is done, or the connection to the guest breaks.
func (wk *worker) converse(ctx context.Context, guest *guestconn.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	c := &conversation{worker: wk, guest: guest}
	if c.turn.Progress.NeedsLaunch {
		if err := c.launchHarness(ctx); err != nil {
			return err
		}
	}
	c.markToolCalls(ctx, guest, nil, c.turn.ID)
	timeLeft, err := c.timeLeft(ctx)
	if err != nil {
		return err
	}
	timedOut := time.After(timeLeft)

	stdout := c.followStdout(ctx)
	for !c.turn.Progress.Client.Done && !c.turn.Ended() {
		if err := c.flushOutbox(ctx); err != nil {
			return err
		}
		if err := c.handleNext(ctx, stdout, timedOut); err != nil {
			return err
		}
	}
	return nil
}

// timeLeft measures the turn by the sandbox's metered running time. That stands still during a pause, and keeps
// counting while the server is down.
func (c *conversation) timeLeft(ctx context.Context) (time.Duration, error) {
	used, err := c.sandboxUsage(ctx)
	if err != nil {
		return 0, err
	}
	elapsedSeconds := used.Minus(c.turn.Progress.Used).Seconds
	return c.turn.Progress.Timeout - time.Duration(elapsedSeconds*float64(time.Second)), nil
}

// handleNext waits for the next thing to happen, and handles it.
func (c *conversation) handleNext(ctx context.Context, stdout *outputStream, timedOut <-chan time.Time) error {
	var stopOverdue <-chan time.Time
	if c.turn.Progress.stopRequested() {
		stopOverdue = time.After(time.Until(c.turn.Progress.StopRequestedAt.Add(stopGrace)))
	}

	select {
	case event, open := <-stdout.events:
		if !open {
			return stdout.err
		}
		return c.handleOutput(ctx, event, stdout)
	case <-c.changed:
		// A caller may have cancelled the turn, or answered a request for permission.
		turn, err := c.Jobs.Get(ctx, c.turn.Team, c.turn.ID)
		if err != nil {
			return err
		}
		c.turn = turn
		return nil
	case <-timedOut:
		return c.update(ctx, requestStop(TimedOut))
	case <-stopOverdue:
		return errdefs.New(errdefs.Timeout, "the agent did not stop within %v, and was killed", stopGrace)
	}
}

// launchHarness starts the harness. If an earlier try has started it, the guest recognizes the command's ID.
func (c *conversation) launchHarness(ctx context.Context) error {
	progress := &c.turn.Progress
	options := catalog.Options{Ask: progress.asksPermission(), ProviderTools: progress.ProviderTools}
	env, err := c.harness.Environment(progress.Agent, options)
	if err != nil {
		return err
	}
	provider := c.harness.Provider(progress.Agent.Provider)
	if provider != nil && !hasKey(c.guest.Sandbox, provider) {
		env[provider.Secret] = "none" // the model's server needs no key, but the harness will not start without one
	}

	details := audit.Details{"turn": c.turn.ID, "command": progress.Command, "cwd": progress.Cwd}
	event := c.turn.Event(audit.TurnHarness, details)
	event.Target = audit.Truncate(c.harness.Command)
	event.DedupKey = c.turn.ID + ":harness"
	if err := c.Log.Record(ctx, event); err != nil {
		return errdefs.New(errdefs.Unavailable, "the audit log cannot be written")
	}

	req := &guestpb.StartRequest{
		Id:         progress.Command,
		Script:     c.harness.Script(),
		Cwd:        progress.Cwd,
		Env:        env,
		StdinOpen:  true,
		Background: true,
		Resident:   true,
		Tag:        harnessTagPrefix + c.turn.Session,
	}
	_, err = guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.Command, error) {
		return c.guest.Commands.Start(ctx, req)
	})
	if err != nil {
		return err
	}
	return c.update(ctx, func(w *write) error {
		w.Progress.NeedsLaunch = false
		return nil
	})
}

// flushOutbox writes the client's outbox to the harness. The guest skips any bytes that it has received before.
func (c *conversation) flushOutbox(ctx context.Context) error {
	client := &c.turn.Progress.Client
	if len(client.Outbox) == 0 || client.OutboxEnd() <= c.delivered {
		return nil
	}

	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		// The session is saved before the prompt is sent, so that the conversation is found again if this turn is lost.
		if c.savedSession != client.Session {
			if err := c.writeSessionFile(ctx, c.guest, notIdle); err != nil {
				return nil, err
			}
			c.savedSession = client.Session
		}
		req := &guestpb.InputRequest{Id: c.turn.Progress.Command, Data: client.Outbox, Offset: new(client.OutboxOffset)}
		return c.guest.Commands.Input(ctx, req)
	})
	// If the harness has exited, the end of its output says how.
	if err != nil && !errdefs.Is(err, errdefs.CommandEnded) {
		return err
	}
	c.delivered = client.OutboxEnd()
	return nil
}

// outputStream delivers a command's output. Once events is closed, err says why, and is never nil.
type outputStream struct {
	events chan *guestpb.OutputEvent
	err    error
}

// followStdout follows the harness's stdout from where the client left off, until ctx ends.
func (c *conversation) followStdout(ctx context.Context) *outputStream {
	req := &guestpb.OutputRequest{
		Id:           c.turn.Progress.Command,
		StdoutOffset: new(c.turn.Progress.StdoutOffset),
		Only:         guestpb.Stream_STREAM_STDOUT,
		Follow:       true,
	}
	stdout := &outputStream{events: make(chan *guestpb.OutputEvent, 4)}
	forward := func(event *guestpb.OutputEvent) error {
		select {
		case stdout.events <- event:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	go func() {
		defer close(stdout.events)
		stream, err := c.guest.Commands.Output(ctx, req)
		stdout.err = guestapi.ForEachMessage(stream, err, forward)
		if stdout.err == nil {
			stdout.err = errdefs.New(errdefs.Unavailable, "the harness's output stopped before the harness had exited")
		}
	}()
	return stdout
}

// handleOutput gives the client the complete lines in an event, and in any events that follow it at once.
func (c *conversation) handleOutput(ctx context.Context, event *guestpb.OutputEvent, stdout *outputStream) error {
	// The bytes that were already unread have no newline.
	searchFrom := len(c.unread)
	exited := c.gatherOutput(event, stdout)
	var lines []byte
	if last := bytes.LastIndexByte(c.unread[searchFrom:], '\n'); last >= 0 {
		lines = c.unread[:searchFrom+last+1]
	}
	if len(c.unread)-len(lines) > maxMessageSize {
		return errdefs.New(errdefs.TooLarge, "the agent sent a message of over %s", sandbox.FormatBytes(maxMessageSize))
	}
	if len(lines) == 0 && exited == nil {
		return nil
	}

	exitError := ""
	if exited != nil {
		exitError = c.describeExit(ctx, exited)
	}
	var events []turnlog.Event
	err := c.update(ctx, func(w *write) error {
		events = c.receiveLines(w, lines)
		if exited != nil {
			w.Progress.Client.Fail("%s", exitError)
		}
		return nil
	})
	c.unread = bytes.Clone(c.unread[len(lines):])
	if err != nil {
		return err
	}
	c.endToolSteps(ctx, events)
	return nil
}

// gatherOutput appends an event's data to unread, with the data of the events that follow at once. If the harness has
// exited, it returns the harness's command.
func (c *conversation) gatherOutput(event *guestpb.OutputEvent, stdout *outputStream) (exited *guestpb.Command) {
	limit := len(c.unread) + gatherSize
	deadline := time.After(gatherTime)
	for event != nil {
		c.unread = append(c.unread, event.GetData()...)
		if event.GetEnded() != nil || len(c.unread) >= limit {
			return event.GetEnded()
		}
		select {
		case event = <-stdout.events: // nil if the stream has closed
		case <-deadline:
			return nil
		}
	}
	return nil
}

// receiveLines passes complete lines to the client, and logs and returns the events that they cause.
func (c *conversation) receiveLines(w *write, lines []byte) []turnlog.Event {
	progress := &w.Progress
	progress.Client.Acknowledge(c.delivered)
	setup := c.acpSetup(c.guest.Sandbox, progress)

	var events []turnlog.Event
	for line := range bytes.Lines(lines) {
		progress.OutputSize += int64(max(len(line), minMessageSize))
		if progress.OutputSize > maxTurnOutput {
			progress.Client.Fail("the agent sent more than %s, or more than %d messages, in one turn",
				sandbox.FormatBytes(maxTurnOutput), maxTurnOutput/minMessageSize)
		}
		events = append(events, progress.Client.Receive(setup, line)...)
	}
	appendEvents(w, events...)
	progress.StdoutOffset += int64(len(lines))
	return events
}

// describeExit explains how a harness exited, with the end of its stderr if that can be read.
func (c *conversation) describeExit(ctx context.Context, exited *guestpb.Command) string {
	stderr, _ := guestapi.Within(ctx, stderrTailTimeout, func(ctx context.Context) ([]byte, error) {
		return c.guest.Tail(ctx, exited, guestpb.Stream_STREAM_STDERR, stderrTailSize)
	})

	description := fmt.Sprintf("the harness exited with status %d", exited.GetExit().GetCode())
	detail := rpc.Sanitize(strings.TrimSpace(string(stderr) + "\n" + exited.GetExit().GetNotice()))
	if detail == "" {
		return description
	}
	return description + ": " + detail
}
