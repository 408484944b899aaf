package cells

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

func (s *Service) recordContextChange(ctx context.Context, guest *guestconn.Conn, action, ref string) error {
	return s.Log.Record(ctx, guest.Event(ctx, audit.CodeContext, ref, audit.Details{"action": action}))
}

func startEvent(ctx context.Context, guest *guestconn.Conn, req *guestpb.CellRequest) *audit.Event {
	e := guest.Event(ctx, audit.CodeStart, req.GetCode(), audit.Details{
		"cell":     req.GetId(),
		"context":  req.GetContext().GetName(),
		"language": req.GetContext().GetLanguage(),
	})
	if len(req.GetEnv()) > 0 {
		// Only the names are recorded, because the values may be secrets.
		e.Details["variables"] = audit.Truncate(strings.Join(slices.Sorted(maps.Keys(req.GetEnv())), " "))
	}
	if len(req.GetCode()) > audit.MaxText {
		// The event's target is truncated, so a hash stands for the whole code, which also becomes content.
		code := []byte(req.GetCode())
		e.Details["sha256"] = fmt.Sprintf("%x", sha256.Sum256(code))
		e.Content = audit.Content{}.Add("code", code)
	}
	guest.MarkStart(e, req.GetId())
	return e
}

// recordIfFinished records a cell's end if the guest's reply says that the cell has finished.
func (s *Service) recordIfFinished(ctx context.Context, guest *guestconn.Conn, id string, res *guestpb.CellResponse) {
	if !hasFinished(res) {
		return
	}

	cell := res.GetCell()
	s.Guests.RecordEnd(ctx, s.Log, guest, id, func(end *audit.Event, startedAt time.Time) {
		// The guest's clock is more exact, but is trusted only up to the time that has passed on the server.
		duration := min(cell.GetEndedAt().AsTime().Sub(cell.GetStartedAt().AsTime()), time.Since(startedAt))
		end.Type = audit.CodeEnd
		end.Outcome = audit.OK
		end.Details = audit.Details{"cell": id, "duration": audit.Seconds(duration)}
		if cell.GetError() != nil {
			end.Outcome = audit.Failed
			end.Details["error"] = audit.Truncate(cell.GetError().GetName())
			end.Details["restarted"] = cell.GetRestarted()
		}
		end.Content = contentOf(res)
	})
}

// contentOf joins a cell's outputs by kind. It stops once it has more than an event can hold.
func contentOf(res *guestpb.CellResponse) audit.Content {
	var stdout, stderr, results []byte
	for _, output := range res.GetOutputs() {
		if len(stdout)+len(stderr)+len(results) > 3*audit.MaxContent {
			break
		}
		stdout = append(stdout, output.GetStdout()...)
		stderr = append(stderr, output.GetStderr()...)
		results = append(results, output.GetResult()...)
	}
	return audit.Content{}.
		Add("stdout", stdout).
		Add("stderr", stderr).
		Add("results", results).
		Add("traceback", []byte(res.GetCell().GetError().GetTraceback()))
}
