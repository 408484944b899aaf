package auditlog

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// maxEffects is how many effects are listed. Any more are only counted.
const maxEffects = 1000

// Effect is something that a sandbox sent, which may have changed the world outside the sandbox.
type Effect struct {
	Sequence int64
	Time     time.Time
	// Target is a request's method and URL, or a tunnel's address.
	Target string
	// Status is the response's status. It is 0 for a tunnel, and for a request that got no response.
	Status int
}

// Effects lists a sandbox's effects in a span of time, oldest first, and counts them.
//
// An effect is a request whose method is not a safe one, a WebSocket, or a tunnel, whose content is not seen.
// Requests to language models are left out, since a coding agent's would drown out the rest.
func (s *Service) Effects(
	ctx context.Context, team, sandboxID string, since, until time.Time,
) (effects []*Effect, total int, err error) {
	s.CatchUp(ctx, team, sandboxID)
	filter := database.EventFilter{
		Sandbox: sandboxID,
		Since:   since,
		Until:   until,
		Types:   []audit.Type{audit.NetRequest, audit.NetResponse, audit.NetConnect},
	}
	list := effectList{awaitingResponse: map[string]*Effect{}}
	if err := s.forEachEvent(ctx, team, filter, list.add); err != nil {
		return nil, 0, err
	}
	return list.effects, list.total, nil
}

type effectList struct {
	effects []*Effect
	total   int
	// awaitingResponse has the requests whose responses have not been seen yet, by their span.
	awaitingResponse map[string]*Effect
}

func (l *effectList) add(e *audit.Event) {
	status := int(e.Details.Number("status"))
	isModelCall := e.Details.Text("model") != ""

	if request := l.awaitingResponse[e.SpanID]; request != nil && e.Type == audit.NetResponse {
		delete(l.awaitingResponse, e.SpanID)
		request.Status = status
		// Only the response shows that a request went to a model.
		if isModelCall {
			l.total--
			l.effects = slices.DeleteFunc(l.effects, func(other *Effect) bool { return other == request })
		}
		return
	}

	// A response that gets this far is either a WebSocket's, or that of a request from before the span of time.
	isReadOnly := isSafeMethod(e.Details.Text("method")) && status != http.StatusSwitchingProtocols
	if e.Outcome == audit.Denied || isReadOnly || isModelCall {
		return
	}

	effect := &Effect{Sequence: e.Sequence, Time: e.Time, Target: e.Target, Status: status}
	l.total++
	if len(l.effects) < maxEffects {
		l.effects = append(l.effects, effect)
	}
	if e.Type == audit.NetRequest {
		l.awaitingResponse[e.SpanID] = effect
	}
}

func isSafeMethod(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}
