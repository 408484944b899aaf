package agents

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// grace is how long an agent has to stop, before it is killed.
	grace = 10 * time.Second
	// gather lets the parts of a streamed reply be written many at a time.
	gather = 20 * time.Millisecond
	// maxMessage bounds one line from the agent, and maxWeight all of a turn's, of which each counts for at least lightest.
	maxMessage, maxWeight, lightest = 16 << 20, 512 << 20, 512
)

// conversation is a driver's connection to the harness.
type conversation struct {
	*driver

	guest *guestconn.Conn
	// written is the offset up to which the harness is known to have its input, and noted the session that the note has.
	written int64
	noted   string
	// unread is output from the turn's Read on.
	unread []byte
}

// talk returns when the client is done, or the connection breaks.
func (d *driver) talk(ctx context.Context, guest *guestconn.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &conversation{driver: d, guest: guest}
	if d.turn.Progress.Launch {
		if err := c.launch(ctx); err != nil {
			return err
		}
	}
	// The meter stands still in a pause, and runs on while the server is away.
	used, err := d.Store.SandboxUsage(ctx, d.turn.Sandbox)
	if err != nil {
		return err
	}
	deadline := time.After(d.turn.Progress.Timeout - time.Duration(used.Minus(d.turn.Progress.Used).Seconds*float64(time.Second)))
	output, broke := c.listen(ctx)
	for err == nil && !d.turn.Progress.Client.Done && !d.turn.Ended() {
		if err := c.flush(ctx); err != nil {
			return err
		}
		var overdue <-chan time.Time
		if p := &d.turn.Progress; p.Stop != "" {
			overdue = time.After(time.Until(p.StopAt.Add(grace)))
		}
		select {
		case event, more := <-output:
			if !more {
				return *broke
			}
			err = c.hear(ctx, event, output)
		case <-d.changed:
			var turn *Turn
			if turn, err = d.Book.Get(ctx, d.turn.Team, d.turn.ID); err == nil {
				d.turn = turn
			}
		case <-deadline:
			err = d.update(ctx, stopping(paddock.TurnTimedOut))
		case <-overdue:
			err = errdefs.New(errdefs.Timeout, "the agent did not stop within %v, and was killed", grace)
		}
	}
	return err
}

// launch starts the harness, unless an earlier try has.
func (c *conversation) launch(ctx context.Context) error {
	p := &c.turn.Progress
	box := c.guest.Sandbox
	env, err := c.harness.Environment(p.Agent, catalog.Options{Ask: c.asks(), ProviderTools: p.ProviderTools})
	if err != nil {
		return err
	}
	if provider := c.harness.Provider(p.Agent.Provider); provider != nil && !hasKey(box, provider) {
		env[provider.Secret] = "none" // the server needs none, but the harness insists
	}
	e := c.turn.Event(audit.TurnHarness, audit.Details{"turn": c.turn.ID, "command": p.Command, "cwd": p.Cwd})
	e.Target = audit.Truncate(c.harness.Command)
	e.DedupKey = c.turn.ID + ":harness"
	if c.Log.Record(ctx, e) != nil {
		return errdefs.New(errdefs.Unavailable, "the audit log cannot be written")
	}
	_, err = guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.Command, error) {
		return c.guest.Commands.Start(ctx, &guestpb.StartRequest{
			Id: p.Command, Script: c.harness.Script(), Cwd: p.Cwd, Env: env, StdinOpen: true, Background: true, Resident: true, Tag: tag + c.turn.Session,
		})
	})
	if err != nil {
		return err
	}
	return c.update(ctx, func(st *step) error {
		st.Progress.Launch = false
		return nil
	})
}

// listen follows the harness's stdout. When the channel has closed, broke says why.
func (c *conversation) listen(ctx context.Context) (output <-chan *guestpb.OutputEvent, broke *error) {
	events := make(chan *guestpb.OutputEvent, 4)
	req := &guestpb.OutputRequest{Id: c.turn.Progress.Command, StdoutOffset: new(c.turn.Progress.Read), Only: guestpb.Stream_STREAM_STDOUT, Follow: true}
	broke = new(error)
	go func() {
		defer close(events)
		stream, err := c.guest.Commands.Output(ctx, req)
		*broke = guestapi.ForEachMessage(stream, err, func(event *guestpb.OutputEvent) error {
			select {
			case events <- event:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if *broke == nil {
			*broke = errdefs.New(errdefs.Unavailable, "the output stopped before the harness had ended")
		}
	}()
	return events, broke
}

func (c *conversation) note(ctx context.Context, idle int64) error {
	p := &c.turn.Progress
	n := note{Turn: c.turn.ID, Harness: c.harness.Name, Session: p.Client.Session, Cwd: p.Cwd, Command: p.Command, Settings: c.settings(c.guest.Sandbox, p), Idle: idle}
	if err := n.write(ctx, c.guest, c.turn.Session); err != nil {
		return fmt.Errorf("the session cannot be noted in the sandbox's home: %w", err)
	}
	return nil
}

// flush writes what the client has to send. The guest skips whatever it has had before.
func (c *conversation) flush(ctx context.Context) error {
	p := &c.turn.Progress
	if p.Client.End() <= c.written || len(p.Client.Out) == 0 {
		return nil
	}
	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		// Before the prompt, so that the conversation is found again even if this turn is lost.
		if c.noted != p.Client.Session {
			if err := c.note(ctx, -1); err != nil {
				return nil, err
			}
			c.noted = p.Client.Session
		}
		return c.guest.Commands.Input(ctx, &guestpb.InputRequest{Id: p.Command, Data: p.Client.Out, Offset: new(p.Client.Sent)})
	})
	if err == nil || errdefs.Is(err, errdefs.CommandEnded) { // its output says how it ended
		c.written = p.Client.End()
		return nil
	}
	return err
}

// hear gives the client the whole lines of an event, and of those that follow at once.
func (c *conversation) hear(ctx context.Context, event *guestpb.OutputEvent, more <-chan *guestpb.OutputEvent) error {
	var ended *guestpb.Command
	began := len(c.unread)
	for enough := time.After(gather); event != nil; {
		c.unread = append(c.unread, event.GetData()...)
		ended = event.GetEnded()
		event = nil
		if ended == nil && len(c.unread)-began < 1<<20 {
			select {
			case event = <-more:
			case <-enough:
			}
		}
	}
	var lines []byte
	if last := bytes.LastIndexByte(c.unread[began:], '\n'); last >= 0 {
		lines = c.unread[:began+last+1]
	}
	if len(c.unread)-len(lines) > maxMessage {
		return errdefs.New(errdefs.TooLarge, "the agent sent a message of over %s", sandbox.FormatBytes(maxMessage))
	} else if len(lines) == 0 && ended == nil {
		return nil
	}
	last := c.lastWords(ctx, ended)
	err := c.update(ctx, func(st *step) error {
		p := &st.Progress
		p.Client.Acknowledge(c.written)
		setup := c.setup(c.guest.Sandbox, p)
		var events []paddock.TurnEvent
		for line := range bytes.Lines(lines) {
			p.Weight += int64(max(len(line), lightest))
			if p.Weight > maxWeight {
				p.Client.Fail("the agent has said more than %s, or %d messages, in one turn", sandbox.FormatBytes(maxWeight), maxWeight/lightest)
			}
			events = append(events, p.Client.Receive(setup, line)...)
		}
		emit(st, events...)
		if ended != nil {
			p.Client.Fail("%s", last)
		}
		p.Read += int64(len(lines))
		return nil
	})
	c.unread = bytes.Clone(c.unread[len(lines):])
	return err
}

// lastWords says why a harness has ended, if it has.
func (c *conversation) lastWords(ctx context.Context, ended *guestpb.Command) string {
	if ended == nil {
		return ""
	}
	said, _ := guestapi.Within(ctx, grace, func(ctx context.Context) ([]byte, error) {
		return c.guest.Tail(ctx, ended, guestpb.Stream_STREAM_STDERR, 1000)
	})
	text := rpc.Sanitize(strings.TrimSpace(string(said) + "\n" + ended.GetExit().GetNotice()))
	return strings.TrimSuffix(fmt.Sprintf("the harness ended with status %d: %s", ended.GetExit().GetCode(), text), ": ")
}
