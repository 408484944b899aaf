package telemetry

import (
	"cmp"
	"slices"
	"sync"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// maxOlderCommands limits how many of a sandbox's running commands are remembered besides the newest.
const maxOlderCommands = 64

// parentTracker follows which commands and turns are running in each sandbox, in order to place the sandbox's network
// traffic in their traces. The gateway cannot tell which process sent a request, so the placement is a best guess.
type parentTracker struct {
	mu sync.Mutex
	// commands has the spans of each sandbox's running commands and cells, oldest first.
	commands map[string][]audit.Origin
	// turns has the spans of each sandbox's unfinished turns. The first turn is running, and the rest are queued.
	turns map[string][]audit.Origin
}

func newParentTracker() *parentTracker {
	return &parentTracker{commands: map[string][]audit.Origin{}, turns: map[string][]audit.Origin{}}
}

// locate returns the position of an event in a trace. It also takes note of the commands and turns that start and end.
func (p *parentTracker) locate(e *audit.Event) audit.Origin {
	p.mu.Lock()
	defer p.mu.Unlock()

	origin := e.Origin
	switch e.Type {
	case audit.TurnStart:
		p.turns[e.Sandbox] = append(p.turns[e.Sandbox], origin)
	case audit.TurnEnd:
		p.removeTurn(e.Sandbox, origin)
	case audit.CommandStart, audit.CodeStart:
		excess := max(len(p.commands[e.Sandbox])-maxOlderCommands, 0)
		p.commands[e.Sandbox] = append(p.commands[e.Sandbox][excess:], origin)
	case audit.CommandEnd, audit.CodeEnd:
		commands := p.commands[e.Sandbox]
		if i := slices.Index(commands, origin); i >= 0 {
			p.commands[e.Sandbox] = slices.Delete(commands, i, i+1)
		}
	case audit.SandboxDelete, audit.SandboxFail:
		delete(p.commands, e.Sandbox)
	case audit.SandboxStart, audit.FileTransfer:
		// These events carry the span of the API request that caused them, and become children of that span.
		origin.ParentID = origin.SpanID
		origin.SpanID = audit.NewID(spanIDSize)
	default:
		if parent, found := p.guessParent(e); found {
			origin.TraceID = parent.TraceID
			origin.ParentID = parent.SpanID
			origin.SpanID = cmp.Or(origin.SpanID, parent.SpanID)
		}
	}
	return origin
}

func (p *parentTracker) removeTurn(sandboxID string, ended audit.Origin) {
	turns := slices.DeleteFunc(p.turns[sandboxID], func(turn audit.Origin) bool { return turn.SpanID == ended.SpanID })
	if len(turns) == 0 {
		delete(p.turns, sandboxID)
		return
	}
	p.turns[sandboxID] = turns
}

// guessParent returns the span of the likeliest sender of a sandbox's traffic.
func (p *parentTracker) guessParent(e *audit.Event) (parent audit.Origin, found bool) {
	if e.Actor != audit.BySandbox {
		return audit.Origin{}, false
	}
	commands := p.commands[e.Sandbox]
	turns := p.turns[e.Sandbox]

	// A call to a model belongs to the running turn, even if the coding agent has put the call in a trace of its own.
	if isModelCall(e) && len(turns) > 0 {
		return turns[0], true
	}
	// Any other request that names a trace stays in that trace.
	if e.TraceID != "" {
		return audit.Origin{}, false
	}
	if len(commands) > 0 {
		return commands[len(commands)-1], true
	}
	if len(turns) > 0 {
		return turns[0], true
	}
	return audit.Origin{}, false
}
