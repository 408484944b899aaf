package auditlog

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/store"
)

// maxEffects is how many are listed. All are counted.
const maxEffects = 1000

// Effect is something that a sandbox sent, which may have changed the world outside.
type Effect struct {
	Sequence int64
	Time     time.Time
	// Target is a request's method and URL, or the address of a tunnel.
	Target string
	// Status is that of the reply, and 0 if there was none or it was a tunnel.
	Status int
}

// Effects lists those of a span of time, oldest first: the requests whose
// methods are not the safe ones, WebSockets, and the tunnels, which are unread.
func (s *Service) Effects(ctx context.Context, team, box string, since, until time.Time) (effects []Effect, total int, err error) {
	s.CatchUp(ctx, team, box)
	filter := store.EventFilter{Sandbox: box, Since: since, Until: until, Types: []audit.Type{audit.NetRequest, audit.NetResponse, audit.NetConnect}}
	if filter.Through, _, err = s.store.Tree(ctx, team); err != nil {
		return nil, 0, err
	}
	listed := map[string]int{}
	err = s.each(ctx, team, filter, func(stored *store.StoredEvent) error {
		var e audit.Event
		if err := json.Unmarshal(stored.Leaf, &e); err != nil {
			return err
		}
		method, status := e.Details.Text("method"), int(e.Details.Number("status"))
		safe := method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
		if i, known := listed[e.SpanID]; known && e.Type == audit.NetResponse {
			effects[i].Status = status
			return nil
		}
		// A request that was under way at the start has only its reply in the span.
		if e.Outcome == audit.Denied || safe && status != http.StatusSwitchingProtocols ||
			e.Type == audit.NetResponse && total >= maxEffects {
			return nil
		}
		if total++; total <= maxEffects {
			listed[e.SpanID], effects = len(effects), append(effects, Effect{e.Sequence, e.Time, e.Target, status})
		}
		return nil
	})
	return effects, total, err
}
