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

func (s *Service) recordChange(ctx context.Context, guest *guestconn.Conn, action, ref string) error {
	return s.Log.Record(ctx, guest.Event(ctx, audit.CodeContext, ref, audit.Details{"action": action}))
}

// recordStart comes before the cell is queued, and gives it a span of its own within the caller's trace.
func (s *Service) recordStart(ctx context.Context, guest *guestconn.Conn, req *guestpb.CellRequest) (*audit.Event, error) {
	details := audit.Details{"cell": req.GetId(), "epoch": guest.Sandbox.Epoch, "context": req.GetContext().GetName(), "language": req.GetContext().GetLanguage()}
	if len(req.GetEnv()) > 0 { // their values may be secrets
		details["variables"] = audit.Truncate(strings.Join(slices.Sorted(maps.Keys(req.GetEnv())), " "))
	}
	e := guest.Event(ctx, audit.CodeStart, req.GetCode(), details)
	if len(req.GetCode()) > audit.MaxText {
		details["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(req.GetCode())))
		e.Content = audit.Content{}.Add("code", []byte(req.GetCode()))
	}
	e.DedupKey = req.GetId()
	e.ParentID = e.SpanID
	e.SpanID = fmt.Sprintf("%.8x", sha256.Sum256([]byte(req.GetId())))
	return e, s.Log.Record(ctx, e)
}

func endOf(start *audit.Event, outcome string, details audit.Details) *audit.Event {
	details["cell"] = start.Details["cell"]
	return start.FollowUp(audit.CodeEnd, outcome, details)
}

// recordEnd records, once, how the guest says that a cell ended. It ignores one that the host never queued there.
func (s *Service) recordEnd(ctx context.Context, guest *guestconn.Conn, id string, res *guestpb.CellResponse) {
	if res.GetCell().GetEndedAt() == nil {
		return
	}
	s.Log.RecordEnd(ctx, guest.Sandbox.ID, id, func(start *audit.Event) *audit.Event {
		return describeEnd(start, res)
	})
}

func describeEnd(start *audit.Event, res *guestpb.CellResponse) *audit.Event {
	cell := res.GetCell()
	took := max(min(cell.GetEndedAt().AsTime().Sub(cell.GetStartedAt().AsTime()), time.Since(start.Time)), 0)
	e := endOf(start, audit.OK, audit.Details{"duration": audit.Seconds(took)})
	if cell.GetError() != nil {
		e.Outcome, e.Details["error"], e.Details["restarted"] = audit.Failed, audit.Truncate(cell.GetError().GetName()), cell.GetRestarted()
	}
	var stdout, stderr, results []byte
	for _, out := range res.GetOutputs() {
		if len(stdout)+len(stderr)+len(results) <= 3*audit.MaxContent {
			stdout = append(stdout, out.GetStdout()...)
			stderr = append(stderr, out.GetStderr()...)
			results = append(results, out.GetResult()...)
		}
	}
	e.Content = audit.Content{}.Add("stdout", stdout).Add("stderr", stderr).Add("results", results).Add("traceback", []byte(cell.GetError().GetTraceback()))
	return e
}
