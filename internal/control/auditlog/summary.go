package auditlog

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// mostHosts bounds a summary, since a guest can try names without end.
	mostHosts = 1000
	// longestSpan is within what a time.Duration holds.
	longestSpan = 200 * 366 * 24 * time.Hour
)

// Counts divides a span of time into equal parts, and counts each part's events by type and outcome.
// The span is the query's, or else that of the events themselves.
func (s *Service) Counts(ctx context.Context, caller *apikey.Key, q Query, parts int) (*paddock.AuditCounts, error) {
	if !q.Since.IsZero() && !q.Until.IsZero() && !q.Until.After(q.Since) {
		return nil, errdefs.New(errdefs.Invalid, "until is not after since").WithHint("give the earlier time as since")
	}
	team, filter, err := s.resolve(ctx, caller, q)
	if err != nil {
		return nil, err
	}
	out := &paddock.AuditCounts{Items: []paddock.AuditCount{}}
	if filter.Since.IsZero() || filter.Until.IsZero() {
		first, last, err := s.store.EventSpan(ctx, team, filter)
		if err != nil || first.IsZero() {
			return out, err
		}
		// Whole milliseconds, which is all that some clients' times have.
		filter.Since = cmp.Or(filter.Since, first.Truncate(time.Millisecond))
		filter.Until = cmp.Or(filter.Until, last.Add(time.Microsecond))
	}
	span := filter.Until.Sub(filter.Since)
	if span > longestSpan {
		return nil, errdefs.New(errdefs.Invalid, "the time is over 200 years long").WithHint("bring since and until closer, or leave them out")
	}
	// Rounded up, so that the parts cover the span.
	step := ((span - 1) / time.Duration(parts)).Truncate(time.Millisecond) + time.Millisecond
	counts, err := s.store.CountEvents(ctx, team, filter, step)
	out.Step = paddock.Duration(step)
	for _, c := range counts {
		start := filter.Since.Add(time.Duration(c.Bucket) * step).UTC()
		out.Items = append(out.Items, paddock.AuditCount{Start: start, Type: c.Type, Outcome: c.Outcome, Count: c.Count})
	}
	return out, err
}

// Hosts sums up the traffic of a sandbox, or of a whole team, by where it was going. The latest comes first.
func (s *Service) Hosts(ctx context.Context, caller *apikey.Key, q Query) ([]paddock.HostTraffic, error) {
	q.Types = nil
	team, filter, err := s.resolve(ctx, caller, q)
	if err != nil {
		return nil, err
	}
	if filter.Through, _, err = s.store.AuditTree(ctx, team); err != nil {
		return nil, err
	}
	filter.Types = []audit.Type{audit.NetRequest, audit.NetResponse, audit.NetConnect, audit.NetClose, audit.NetRefusal, audit.SecretUse}
	hosts := map[string]*paddock.HostTraffic{}
	err = s.each(ctx, team, filter, func(stored *database.StoredEvent) error {
		var e audit.Event
		if err := json.Unmarshal(stored.Leaf, &e); err != nil {
			return err
		}
		name := e.Host()
		if hosts[name] == nil && len(hosts) >= mostHosts {
			name = ""
		}
		if hosts[name] == nil {
			hosts[name] = &paddock.HostTraffic{Host: name, Secrets: []string{}}
		}
		tally(hosts[name], &e)
		return nil
	})
	items := make([]paddock.HostTraffic, 0, len(hosts))
	for host := range maps.Values(hosts) {
		items = append(items, *host)
	}
	slices.SortFunc(items, func(a, b paddock.HostTraffic) int {
		return cmp.Or(b.LastAt.Compare(a.LastAt), cmp.Compare(a.Host, b.Host))
	})
	return items, err
}

func tally(h *paddock.HostTraffic, e *audit.Event) {
	if e.Time.After(h.LastAt) {
		h.LastAt = e.Time
	}
	switch e.Type { //nolint:exhaustive // those that were asked for
	case audit.NetRequest, audit.NetConnect:
		h.Allowed++
	case audit.NetResponse, audit.NetClose:
		h.Sent, h.Received = h.Sent+paddock.Size(e.Details.Number("sent")), h.Received+paddock.Size(e.Details.Number("received"))
	case audit.SecretUse:
		if !slices.Contains(h.Secrets, e.Details.Text("secret")) {
			h.Secrets = append(h.Secrets, e.Details.Text("secret"))
		}
	case audit.NetRefusal:
		h.Refused += max(int64(e.Details.Number("count")), 1)
		if h.Host != "" {
			h.Refusal = &paddock.Refusal{At: e.Time, Target: e.Target, Reason: e.Details.Text("reason"), WouldAllow: e.Details.Text("would_allow")}
		}
	}
}
