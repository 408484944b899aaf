package api

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// AuditQuery selects audit events.
type AuditQuery struct {
	TeamQuery

	Sandbox string    `query:"sandbox" doc:"A sandbox's ID, or its name if it has not been deleted"`
	Types   []string  `query:"type,explode" doc:"An event type or pattern, such as net.refusal or net.*. Repeat the parameter to select several."`
	Actor   string    `query:"actor"`
	Outcome string    `query:"outcome" enum:"ok,failed,allowed,denied"`
	Search  string    `query:"search" maxLength:"200" doc:"Words that must all appear in the event's target or details"`
	Since   time.Time `query:"since"`
	Until   time.Time `query:"until"`
	After   int64     `query:"after" minimum:"0" doc:"Selects only events with a higher sequence number"`
	Before  int64     `query:"before" minimum:"0" doc:"Selects only events with a lower sequence number. Combine it with last to page backward."`
	Last    int       `query:"last" minimum:"0" maximum:"10000" doc:"Selects only this many of the latest events between after and before"`
}

func (in AuditQuery) query() auditlog.Query {
	return auditlog.Query{
		Team:    in.Team,
		Sandbox: in.Sandbox,
		Types:   in.Types,
		Actor:   in.Actor,
		Outcome: in.Outcome,
		Search:  in.Search,
		Since:   in.Since,
		Until:   in.Until,
		After:   in.After,
		Before:  in.Before,
		Last:    in.Last,
	}
}

// queryAfter returns the query that resumes after a cursor, which is a sequence number or empty.
func (in AuditQuery) queryAfter(cursor string) (query auditlog.Query, ok bool) {
	query = in.query()
	if cursor == "" {
		return query, true
	}
	query.Last = 0
	query.After, ok = parseCount(cursor)
	return query, ok
}

func (s *server) addAuditRoutes() {
	handle(s, s.listAuditEvents,
		newRoute("GET /v1/audit/events", "list-audit-events", "List audit events, oldest first"))
	handleRaw(s, s.followAuditEvents, eventsType,
		newRoute("GET /v1/audit/follow", "follow-audit-events", "Follow the audit log").
			withDescription("Server-sent events: `start`; an `event` for each audit event; and `error` if the stream fails."))
	handleRaw(s, s.exportAuditLog, "application/jsonl",
		newRoute("GET /v1/audit/export", "export-audit-log", "Export the whole audit log, followed by a signed checkpoint"))
	handle(s, s.getAuditCheckpoint,
		newRoute("GET /v1/audit/checkpoint", "get-audit-checkpoint", "Get a signed checkpoint of the audit log"))
	handle(s, s.countAuditEvents,
		newRoute("GET /v1/audit/counts", "count-audit-events", "Count audit events over time, by type and outcome"))
	handle(s, s.listHosts,
		newRoute("GET /v1/audit/hosts", "list-hosts", "Summarize allowed and refused traffic by host"))
	handle(s, s.verifyAuditLog,
		newRoute("POST /v1/audit/verify", "verify-audit-log", "Ask the server to verify the whole audit log").
			withDescription("This detects a database that has been edited, damaged or rolled back. To verify the log without "+
				"trusting the server, verify an export instead."))
}

type listAuditEventsInput struct {
	AuditQuery
	Paging
}

func (s *server) listAuditEvents(
	ctx context.Context, in *listAuditEventsInput,
) (*pageResponse[paddock.AuditEvent], error) {
	query, ok := in.queryAfter(in.Cursor)
	if !ok {
		return nil, errBadCursor()
	}
	// Fetching one extra event shows whether there is a next page.
	lines, err := s.Log.List(ctx, caller(ctx), query, in.Limit+1)
	if err != nil {
		return nil, err
	}

	var page paddock.Page[paddock.AuditEvent]
	if len(lines) > in.Limit {
		lines = lines[:in.Limit]
		page.NextCursor = strconv.FormatInt(lines[len(lines)-1].Sequence, 10)
	}
	page.Items = make([]paddock.AuditEvent, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal(line.JSON, &page.Items[i]); err != nil {
			return nil, fmt.Errorf("decode audit event %d: %w", line.Sequence, err)
		}
	}
	return respondWith(page, nil)
}

type followAuditEventsInput struct {
	AuditQuery

	LastEventID string `header:"Last-Event-ID" doc:"Resumes after the event with this ID. It overrides the after and last parameters."`
}

func (s *server) followAuditEvents(w http.ResponseWriter, r *http.Request, in *followAuditEventsInput) error {
	ctx := r.Context()
	query, ok := in.queryAfter(in.LastEventID)
	if !ok {
		return errBadEventID()
	}
	return serveEvents(w, r, func(events *eventStream) error {
		onStart := func(after int64) error { return events.sendEmpty("start", strconv.FormatInt(after, 10)) }
		onEvent := func(line auditlog.Line) error {
			return events.send("event", strconv.FormatInt(line.Sequence, 10), line.JSON)
		}
		return s.Log.Follow(ctx, caller(ctx), query, onStart, onEvent)
	})
}

func (s *server) exportAuditLog(w http.ResponseWriter, r *http.Request, in *TeamQuery) error {
	ctx := r.Context()
	out := bufio.NewWriterSize(w, transferBufferSize)
	started := false
	err := s.Log.Export(ctx, caller(ctx), in.Team, func(line []byte) error {
		started = true
		if _, err := out.Write(line); err != nil {
			return fmt.Errorf("write the response: %w", err)
		}
		return nil
	})
	if !started {
		return err
	}
	middleware.AbortIfError(err)
	middleware.AbortIfError(out.Flush())
	return nil
}

func (s *server) getAuditCheckpoint(ctx context.Context, in *TeamQuery) (*response[paddock.AuditCheckpoint], error) {
	signed, size, err := s.Log.Checkpoint(ctx, caller(ctx), in.Team)
	return respondWith(paddock.AuditCheckpoint{Checkpoint: signed, Events: size, Key: s.Log.PublicKey}, err)
}

type countAuditEventsInput struct {
	AuditQuery

	Parts int `query:"parts" default:"100" minimum:"1" maximum:"1000" doc:"How many intervals to divide the time range into"`
}

func (s *server) countAuditEvents(
	ctx context.Context, in *countAuditEventsInput,
) (*response[*paddock.AuditCounts], error) {
	return respondWith(s.Log.Counts(ctx, caller(ctx), in.query(), in.Parts))
}

type listHostsInput struct {
	TeamQuery

	Sandbox string    `query:"sandbox" doc:"A sandbox's ID, or its name if it has not been deleted"`
	Since   time.Time `query:"since"`
}

func (s *server) listHosts(ctx context.Context, in *listHostsInput) (*pageResponse[paddock.HostTraffic], error) {
	hosts, err := s.Log.Hosts(ctx, caller(ctx), auditlog.Query{Team: in.Team, Sandbox: in.Sandbox, Since: in.Since})
	return respondWith(paddock.Page[paddock.HostTraffic]{Items: hosts}, err)
}

type verifyAuditLogInput struct {
	TeamQuery

	Body *paddock.VerifyRequest
}

func (s *server) verifyAuditLog(
	ctx context.Context, in *verifyAuditLogInput,
) (*response[*paddock.AuditVerdict], error) {
	return respondWith(s.Log.Verify(ctx, caller(ctx), in.Team, valueOrZero(in.Body).Checkpoint))
}
