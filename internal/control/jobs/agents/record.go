package agents

import (
	"cmp"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func describe(turn *Turn) audit.Details {
	p := &turn.Progress
	return audit.Details{
		"session": turn.Session, "name": turn.Name, "harness": audit.Truncate(p.Agent.Harness), "model": p.Agent.Model, "provider": p.Agent.Provider, "permissions": p.Permissions,
	}
}

// emit numbers some events into the turn's log, and puts what they say of tools and permissions in the audit log.
func emit(st *step, events ...paddock.TurnEvent) {
	for i := 0; i < len(events); i++ {
		e := events[i]
		if e.Type == paddock.EventText || e.Type == paddock.EventReasoning {
			parts := []string{e.Text}
			for ; i+1 < len(events) && events[i+1].Type == e.Type; i++ {
				parts = append(parts, events[i+1].Text)
			}
			e.Text = strings.Join(parts, "")
		}
		e.Number = st.Next()
		e.Time = database.Now()
		st.Append(e)
		switch {
		case e.Type == paddock.EventTool && acp.Ended(e.Tool.Status):
			st.Record(toolEvent(st, e.Tool))
		case e.Type == paddock.EventPermission:
			st.Record(permissionEvent(st, e.Permission))
		}
	}
}

func toolEvent(st *step, tool *paddock.ToolUse) *audit.Event {
	e := st.Event(audit.TurnTool, audit.Details{"turn": st.ID, "call": tool.ID, "kind": tool.Kind, "duration": 0})
	if began := st.Progress.Client.Close(tool.ID); !began.IsZero() {
		e.Details["duration"] = audit.Seconds(time.Since(began))
	}
	e.Actor = audit.BySandbox
	e.Address = ""
	e.Target = tool.Title
	e.ParentID = e.SpanID
	e.SpanID = audit.NewID(8)
	e.Outcome = audit.OK
	if tool.Status != "completed" {
		e.Outcome = audit.Failed
	}
	return e
}

func permissionEvent(st *step, p *paddock.Permission) *audit.Event {
	e := st.Event(audit.TurnPermission, audit.Details{"turn": st.ID, "request": p.ID, "call": p.Tool.ID, "kind": p.Tool.Kind, "answer": p.Answer})
	e.Actor = cmp.Or(p.By, audit.BySandbox)
	e.Address = ""
	e.Target = p.Tool.Title
	if p.By == acp.ByPolicy {
		e.Actor = audit.ByServer
	}
	e.Outcome = map[string]string{acp.Allowed: audit.Allowed, acp.Denied: audit.Denied, acp.Cancelled: audit.Denied}[p.Answer]
	return e
}

// conclude ends a turn whose Used is its own by now.
func conclude(st *step, state, why string) {
	p := &st.Progress
	emit(st, p.Client.Withdraw()...)
	if p.StartedAt.IsZero() {
		p.Used = metering.Amounts{}
	} else {
		emit(st, paddock.TurnEvent{Type: paddock.EventUsage, Tokens: new(paddock.Tokens(p.Used.Tokens))})
	}
	p.State = state
	p.Error = why
	p.Client.Out = nil
	p.Client.Tools = nil
	emit(st, paddock.TurnEvent{Type: paddock.EventEnd, State: state, Text: why})
	st.End()

	d := describe(st.Job)
	d["number"], d["state"], d["stop_reason"], d["files"], d["checkpoint"], d["cost"] = st.Number, state, p.Client.StopReason, len(p.Files), p.Checkpoint, p.Used.Cost
	d["input_tokens"], d["output_tokens"], d["duration"] = p.Used.Tokens.Input, p.Used.Tokens.Output, audit.Seconds(time.Since(cmp.Or(p.StartedAt, time.Now())))
	e := st.Event(audit.TurnEnd, d)
	e.Outcome = audit.OK
	if state != paddock.TurnCompleted {
		e.Outcome = audit.Failed
		d["error"] = state
	}
	st.Record(e)
}
