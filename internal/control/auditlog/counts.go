package auditlog

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// maxSpan is safely below the longest time.Duration.
const maxSpan = 200 * 366 * 24 * time.Hour

// Counts divides a span of time into a number of equal buckets, and counts each bucket's events by type and outcome.
// Where the query has no Since or no Until, the span begins or ends with the matching events.
func (s *Service) Counts(ctx context.Context, caller *apikey.Key, q Query, buckets int) (*paddock.AuditCounts, error) {
	if !q.Since.IsZero() && !q.Until.IsZero() && !q.Until.After(q.Since) {
		return nil, errdefs.New(errdefs.Invalid, "until is not after since").WithHint("give the earlier time as since")
	}
	team, filter, err := s.resolveQuery(ctx, caller, q)
	if err != nil {
		return nil, err
	}

	result := &paddock.AuditCounts{Items: []paddock.AuditCount{}}
	if filter.Since.IsZero() || filter.Until.IsZero() {
		first, last, err := s.db.EventSpan(ctx, team, filter)
		if err != nil {
			return nil, err
		}
		if first.IsZero() {
			return result, nil
		}
		// Buckets begin on whole milliseconds, which is all the precision that some clients' times have.
		if filter.Since.IsZero() {
			filter.Since = first.Truncate(time.Millisecond)
		}
		if filter.Until.IsZero() {
			filter.Until = last.Add(time.Microsecond)
		}
	}

	span := filter.Until.Sub(filter.Since)
	if span > maxSpan {
		return nil, errdefs.New(errdefs.Invalid, "since and until are more than 200 years apart").
			WithHint("bring them closer together, or leave them out")
	}
	// The step is rounded up to a whole millisecond, so that the buckets cover the span.
	step := ((span - 1) / time.Duration(buckets)).Truncate(time.Millisecond) + time.Millisecond
	counts, err := s.db.CountEvents(ctx, team, filter, step)
	if err != nil {
		return nil, err
	}

	result.Step = paddock.Duration(step)
	for _, c := range counts {
		result.Items = append(result.Items, paddock.AuditCount{
			Start:   filter.Since.Add(time.Duration(c.Bucket) * step).UTC(),
			Type:    c.Type,
			Outcome: c.Outcome,
			Count:   c.Count,
		})
	}
	return result, nil
}
