package agents

import (
	"maps"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// spanIDBytes is the length of a tracing span's ID.
const spanIDBytes = 8

// appendEvents adds events to the turn's log. Tool calls that have ended and requests for permission also go in the
// audit log.
func appendEvents(w *write, events ...turnlog.Event) {
	for _, event := range mergeText(events) {
		event.Number = w.NextNumber()
		event.Time = database.Now()
		w.Append(event)

		switch {
		case event.Type == turnlog.TypeTool && event.Tool.Ended():
			began := w.Progress.Client.CloseCall(event.Tool.ID)
			w.Audit(toolAuditEvent(w.Job, event.Tool, began))
		case event.Type == turnlog.TypePermission:
			w.Audit(permissionAuditEvent(w.Job, event.Permission))
		}
	}
}

// mergeText joins consecutive parts of a streamed reply, or of streamed reasoning, into one event.
func mergeText(events []turnlog.Event) []turnlog.Event {
	var merged []turnlog.Event
	for len(events) > 0 {
		event := events[0]
		events = events[1:]
		if event.Type == turnlog.TypeText || event.Type == turnlog.TypeReasoning {
			parts := []string{event.Text}
			for len(events) > 0 && events[0].Type == event.Type {
				parts = append(parts, events[0].Text)
				events = events[1:]
			}
			event.Text = strings.Join(parts, "")
		}
		merged = append(merged, event)
	}
	return merged
}

// endTurn writes the end of a turn. If the turn had started, Progress.Used must already be the turn's own usage.
func endTurn(w *write, state, reason string) {
	progress := &w.Progress
	appendEvents(w, progress.Client.CancelPermissionRequests()...)
	if progress.started() {
		appendEvents(w, turnlog.Event{Type: turnlog.TypeUsage, Tokens: new(progress.Used.Tokens)})
	} else {
		progress.Used = metering.Amounts{}
	}

	progress.State = state
	progress.Error = reason
	progress.Client.Outbox = nil
	progress.Client.OpenCalls = nil
	appendEvents(w, turnlog.Event{Type: turnlog.TypeEnd, State: state, Text: reason})
	w.End()
	w.Audit(endAuditEvent(w.Job))
}

// auditDetails returns the details that the audit events for a turn's start and end share.
func auditDetails(turn *Turn) audit.Details {
	progress := &turn.Progress
	return audit.Details{
		"session":     turn.Session,
		"name":        turn.Name,
		"harness":     audit.Truncate(progress.Agent.Harness),
		"model":       progress.Agent.Model,
		"provider":    progress.Agent.Provider,
		"permissions": progress.Permissions,
	}
}

func endAuditEvent(turn *Turn) *audit.Event {
	progress := &turn.Progress
	var duration time.Duration
	if progress.started() {
		duration = time.Since(progress.StartedAt)
	}
	details := auditDetails(turn)
	maps.Copy(details, audit.Details{
		"number":        turn.Number,
		"state":         progress.State,
		"stop_reason":   progress.Client.StopReason,
		"files":         len(progress.Files),
		"checkpoint":    progress.Checkpoint,
		"cost":          progress.Used.Cost,
		"input_tokens":  progress.Used.Tokens.Input,
		"output_tokens": progress.Used.Tokens.Output,
		"duration":      audit.Seconds(duration),
	})

	event := turn.Event(audit.TurnEnd, details)
	event.Outcome = audit.OK
	if progress.State != Completed {
		event.Outcome = audit.Failed
		details["error"] = progress.State
	}
	return event
}

// toolAuditEvent describes a tool call that has ended, as a tracing span within the turn's span.
func toolAuditEvent(turn *Turn, call *turnlog.ToolCall, began time.Time) *audit.Event {
	details := audit.Details{"turn": turn.ID, "call": call.ID, "kind": call.Kind, "duration": 0}
	if !began.IsZero() {
		details["duration"] = audit.Seconds(time.Since(began))
	}

	event := turn.Event(audit.TurnTool, details)
	event.Actor = audit.BySandbox
	event.Address = ""
	event.Target = call.Title
	event.ParentID = event.SpanID
	event.SpanID = audit.NewID(spanIDBytes)
	event.Outcome = audit.OK
	if call.Status != turnlog.ToolCompleted {
		event.Outcome = audit.Failed
	}
	return event
}

// permissionAuditEvent describes a request for permission, or its answer.
func permissionAuditEvent(turn *Turn, permission *turnlog.Permission) *audit.Event {
	event := turn.Event(audit.TurnPermission, audit.Details{
		"turn":    turn.ID,
		"request": permission.ID,
		"call":    permission.Tool.ID,
		"kind":    permission.Tool.Kind,
		"answer":  permission.Answer,
	})
	event.Address = ""
	event.Target = permission.Tool.Title

	switch permission.By {
	case "":
		event.Actor = audit.BySandbox
	case turnlog.ByPolicy:
		event.Actor = audit.ByServer
	default:
		event.Actor = permission.By
	}
	switch permission.Answer {
	case turnlog.Allowed:
		event.Outcome = audit.Allowed
	case turnlog.Denied, turnlog.Cancelled:
		event.Outcome = audit.Denied
	}
	return event
}
