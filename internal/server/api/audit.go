package api

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type (
	// OfTeam is a call about a team's log.
	OfTeam struct {
		Team string `query:"team" doc:"An ID or name. The default is the caller's."`
	}
	// AuditQuery selects events.
	AuditQuery struct {
		OfTeam

		Sandbox string    `query:"sandbox" doc:"An ID, or the name of one that has not been deleted"`
		Types   []string  `query:"type,explode" doc:"Such as net.refusal or net.*. Repeat it for more."`
		Actor   string    `query:"actor"`
		Outcome string    `query:"outcome" enum:"ok,failed,allowed,denied"`
		Search  string    `query:"search" maxLength:"200" doc:"Words, each of which must be in the target or the details"`
		Since   time.Time `query:"since"`
		Until   time.Time `query:"until"`
		After   int64     `query:"after" minimum:"0" doc:"Start after this sequence"`
		Before  int64     `query:"before" minimum:"0" doc:"Stop short of this sequence. With last, it pages backward."`
		Last    int       `query:"last" minimum:"0" maximum:"10000" doc:"Start at the last so many, within after and before"`
	}
	listAuditInput struct {
		AuditQuery
		Paging
	}
	followAuditInput struct {
		AuditQuery

		LastEventID string `header:"Last-Event-ID" doc:"Takes the place of after and last"`
	}
	countAuditInput struct {
		AuditQuery

		Parts int `query:"parts" default:"100" minimum:"1" maximum:"1000" doc:"Into how many the time is divided"`
	}
	hostsInput struct {
		OfTeam

		Sandbox string    `query:"sandbox" doc:"An ID, or the name of one that has not been deleted"`
		Since   time.Time `query:"since"`
	}
	verifyAuditInput struct {
		OfTeam

		Body *paddock.VerifyRequest
	}
	createWebhookInput struct{ Body paddock.WebhookRequest }
	webhookInput       struct {
		Webhook string `path:"webhook"`
	}
)

// query starts after a cursor, if there is one.
func (in AuditQuery) query(cursor string) (auditlog.Query, error) {
	q := auditlog.Query{
		Team: in.Team, Sandbox: in.Sandbox, Types: in.Types, Actor: in.Actor, Outcome: in.Outcome, Since: in.Since, Until: in.Until,
		After: in.After, Before: in.Before, Last: in.Last, Search: in.Search,
	}
	if cursor == "" {
		return q, nil
	}
	after, err := strconv.ParseUint(cursor, 10, 63)
	q.After = int64(after)
	q.Last = 0
	return q, err
}

func (s *server) auditRoutes() {
	handle(s, operation("GET /v1/audit/events", "list-audit-events", "List audit events, oldest first"), s.listAudit)
	follow := operation("GET /v1/audit/follow", "follow-audit-events", "Follow the audit log")
	follow.Description = "Events: `start`; `event` with an audit event; and `error` with a problem."
	handleStream(s, follow, eventsType, s.followAudit)
	handleStream(s, operation("GET /v1/audit/export", "export-audit-log", "Read the whole log, and last a signed checkpoint"), "application/jsonl", s.exportAudit)
	handle(s, operation("GET /v1/audit/checkpoint", "get-audit-checkpoint", "Sign the log as it is now"),
		func(ctx context.Context, in *OfTeam) (*reply[paddock.AuditCheckpoint], error) {
			signed, size, err := s.Log.Checkpoint(ctx, caller(ctx), in.Team)
			return &reply[paddock.AuditCheckpoint]{paddock.AuditCheckpoint{Checkpoint: signed, Events: size, Key: s.Log.PublicKey}}, err
		})
	s.auditSummaryRoutes()

	create := operation("POST /v1/webhooks", "create-webhook", "Have audit events sent to a URL")
	create.DefaultStatus = http.StatusCreated
	handle(s, create, func(ctx context.Context, in *createWebhookInput) (*reply[paddock.Webhook], error) {
		w, secret, err := s.Webhooks.Create(ctx, caller(ctx), in.Body.URL, in.Body.Events)
		out, err := answer(webhookInfo)(w, err)
		if err == nil {
			out.Body.Secret = secret
		}
		return out, err
	})
	handle(s, operation("GET /v1/webhooks", "list-webhooks", "List the webhooks, with how their deliveries stand"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Page[paddock.Webhook]], error) {
			return answer(wholeList(webhookInfo))(s.Webhooks.List(ctx, caller(ctx)))
		})
	handle(s, operation("DELETE /v1/webhooks/{webhook}", "delete-webhook", "Delete a webhook"),
		func(ctx context.Context, in *webhookInput) (*struct{}, error) {
			return nil, s.Webhooks.Delete(ctx, caller(ctx), in.Webhook)
		})
}

func (s *server) auditSummaryRoutes() {
	handle(s, operation("GET /v1/audit/counts", "count-audit-events", "Count audit events over time, by type and outcome"),
		func(ctx context.Context, in *countAuditInput) (*reply[*paddock.AuditCounts], error) {
			q, _ := in.query("") // only a cursor can be wrong
			counts, err := s.Log.Counts(ctx, caller(ctx), q, in.Parts)
			return &reply[*paddock.AuditCounts]{counts}, err
		})
	handle(s, operation("GET /v1/audit/hosts", "list-hosts", "Sum up what was allowed and refused, by host"),
		func(ctx context.Context, in *hostsInput) (*reply[paddock.Page[paddock.HostTraffic]], error) {
			hosts, err := s.Log.Hosts(ctx, caller(ctx), auditlog.Query{Team: in.Team, Sandbox: in.Sandbox, Since: in.Since})
			return &reply[paddock.Page[paddock.HostTraffic]]{paddock.Page[paddock.HostTraffic]{Items: hosts}}, err
		})
	verify := operation("POST /v1/audit/verify", "verify-audit-log", "Have the server check its whole log")
	verify.Description = "This finds a database that has been edited, damaged or rolled back. To trust no server, verify an export."
	handle(s, verify, func(ctx context.Context, in *verifyAuditInput) (*reply[*paddock.AuditVerdict], error) {
		verdict, err := s.Log.Verify(ctx, caller(ctx), in.Team, body(in.Body).Checkpoint)
		return &reply[*paddock.AuditVerdict]{verdict}, err
	})
}

func (s *server) listAudit(ctx context.Context, in *listAuditInput) (*reply[paddock.Page[paddock.AuditEvent]], error) {
	q, err := in.query(in.Cursor)
	if err != nil {
		return nil, errCursor()
	}
	lines, err := s.Log.List(ctx, caller(ctx), q, in.Limit+1) // one more tells whether there is a next page
	page := paddock.Page[paddock.AuditEvent]{Items: make([]paddock.AuditEvent, min(len(lines), in.Limit))}
	for i := 0; i < len(page.Items) && err == nil; i++ {
		err = json.Unmarshal(lines[i].JSON, &page.Items[i])
	}
	if len(lines) > in.Limit {
		page.NextCursor = strconv.FormatInt(lines[in.Limit-1].Sequence, 10)
	}
	return &reply[paddock.Page[paddock.AuditEvent]]{page}, err
}

func (s *server) followAudit(w http.ResponseWriter, r *http.Request, in *followAuditInput) error {
	q, err := in.query(in.LastEventID)
	if err != nil {
		return errEventID()
	}
	return serveEvents(w, r, func(events *eventStream) error {
		return s.Log.Follow(r.Context(), caller(r.Context()), q,
			func(after int64) error { return events.send("start", strconv.FormatInt(after, 10), struct{}{}) },
			func(line auditlog.Line) error {
				return events.send("event", strconv.FormatInt(line.Sequence, 10), line.JSON)
			})
	})
}

func (s *server) exportAudit(w http.ResponseWriter, r *http.Request, in *OfTeam) error {
	out := bufio.NewWriterSize(w, transferBuffer)
	begun := false
	err := s.Log.Export(r.Context(), caller(r.Context()), in.Team, func(line []byte) error {
		begun = true
		_, err := out.Write(line)
		return err
	})
	if begun {
		middleware.AbortOn(err)
		middleware.AbortOn(out.Flush())
	}
	return err
}

func webhookInfo(w *database.Webhook) paddock.Webhook {
	return paddock.Webhook{
		ID: w.ID, WebhookRequest: paddock.WebhookRequest{URL: w.URL, Events: w.Events},
		Delivered: w.Position, Failures: w.Failures, LastError: w.LastError, CreatedAt: w.CreatedAt,
	}
}
