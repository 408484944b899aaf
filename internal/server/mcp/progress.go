package mcp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// progressDelay keeps a quick call from sending any progress.
	progressDelay = time.Second
	// progressInterval is short enough to keep any client from timing out.
	progressInterval = 5 * time.Second
)

// progressReporter tells a client that its tool call is still running.
type progressReporter struct {
	message atomic.Pointer[string]
	done    chan struct{}
	running sync.WaitGroup
}

// startProgress starts a reporter, which sends nothing unless the request has asked for progress.
func startProgress(ctx context.Context, req *protocol.CallToolRequest) *progressReporter {
	p := &progressReporter{done: make(chan struct{})}
	p.setMessage("Finding the sandbox")
	if token := req.Params.GetProgressToken(); token != nil {
		p.running.Go(func() { p.run(ctx, req.Session, token) })
	}
	return p
}

// setMessage sets the text of the next notifications.
func (p *progressReporter) setMessage(message string) { p.message.Store(&message) }

// stop waits until no more notifications can be sent, because the protocol allows none after the call's result.
func (p *progressReporter) stop() {
	close(p.done)
	p.running.Wait()
}

func (p *progressReporter) run(ctx context.Context, session *protocol.ServerSession, token any) {
	start := time.Now()
	for wait := progressDelay; ; wait = progressInterval {
		select {
		case <-time.After(wait):
		case <-p.done:
			return
		}
		// The protocol needs a number that rises each time. The total is unknown, so it is the seconds elapsed.
		_ = session.NotifyProgress(ctx, &protocol.ProgressNotificationParams{
			ProgressToken: token,
			Progress:      time.Since(start).Truncate(time.Second).Seconds(),
			Message:       *p.message.Load(),
		})
	}
}
