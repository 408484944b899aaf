package auditlog

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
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
// Calls to models are left out, since an agent's would bury the rest.
func (s *Service) Effects(ctx context.Context, team, box string, since, until time.Time) (effects []*Effect, total int, err error) {
	s.CatchUp(ctx, team, box)
	filter := database.EventFilter{Sandbox: box, Since: since, Until: until, Types: []audit.Type{audit.NetRequest, audit.NetResponse, audit.NetConnect}}
	if filter.Through, _, err = s.store.AuditTree(ctx, team); err != nil {
		return nil, 0, err
	}
	// asked has the requests whose replies are yet to come.
	asked := map[string]*Effect{}
	err = s.each(ctx, team, filter, func(stored *database.StoredEvent) error {
		var e audit.Event
		if err := json.Unmarshal(stored.Leaf, &e); err != nil {
			return err
		}
		method := e.Details.Text("method")
		status := int(e.Details.Number("status"))
		safe := method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
		if was, known := asked[e.SpanID]; known && e.Type == audit.NetResponse {
			delete(asked, e.SpanID)
			if e.Details.Text("model") != "" {
				total = total - 1
				effects = slices.DeleteFunc(effects, func(other *Effect) bool { return other == was })
			}
			was.Status = status
			return nil
		}
		// A request that was under way at the start has only its reply in the span.
		if e.Outcome == audit.Denied || safe && status != http.StatusSwitchingProtocols || e.Details.Text("model") != "" {
			return nil
		}
		effect := &Effect{e.Sequence, e.Time, e.Target, status}
		total++
		if len(effects) < maxEffects {
			effects = append(effects, effect)
		}
		if e.Type == audit.NetRequest {
			asked[e.SpanID] = effect
		}
		return nil
	})
	return effects, total, err
}
