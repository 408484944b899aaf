package agents

import (
	"context"
	"log/slog"
	"slices"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Each tool call is a step. A harness runs a tool without waiting for its report to be read, so the step runs from the
// report of one tool call's end to that of the next. That is exact if the harness then waits, for its model or for a
// permission. Otherwise the next tool call may have begun, and the step says that the two overlapped.

// toolStepID returns the ID of the step of a tool call.
func toolStepID(turn, call string) string { return ids.Derive(ids.Command, turn+" tool "+call) }

// endToolSteps ends the step of the tool calls whose ends are among some events, and begins the next.
func (c *conversation) endToolSteps(ctx context.Context, events []turnlog.Event) {
	var stillOpen []string
	for _, call := range c.turn.Progress.Client.OpenCalls {
		// A call cannot have begun if the answer to its request for permission is yet to be sent.
		asks := func(e turnlog.Event) bool { return e.Type == turnlog.TypePermission && e.Permission.Tool.ID == call.ID }
		if !slices.ContainsFunc(events, asks) {
			stillOpen = append(stillOpen, toolStepID(c.turn.ID, call.ID))
		}
	}

	var ended []*guestpb.Step
	for _, event := range events {
		if event.Type != turnlog.TypeTool || !event.Tool.Ended() || len(ended) == guestapi.MaxMergedSteps {
			continue
		}
		id := toolStepID(c.turn.ID, event.Tool.ID)
		ended = append(ended, &guestpb.Step{
			Id:         id,
			Kind:       string(sandbox.ToolStep),
			Text:       guestapi.StepText(event.Tool.Title),
			Within:     c.turn.ID,
			Overlapped: overlapping(id, c.openAtMark, stillOpen),
			Ignored:    c.harnessDirs(),
		})
	}
	if len(ended) == 0 {
		return
	}

	// A call that was under way at this mark may have left some of its changes in the step that ends here.
	overlaps := map[string][]string{}
	for _, id := range stillOpen {
		overlaps[id] = c.openAtMark[id]
		for _, step := range ended {
			overlaps[id] = append(overlaps[id], step.GetId())
		}
	}
	c.openAtMark = overlaps
	c.markToolCalls(ctx, c.guest, ended, c.turn.ID)
}

// harnessDirs returns the directories in which the harness keeps its own state, such as its transcript. Unlike a turn's
// list of files, a step includes the temporary files, since a tool call may well work on those.
func (wk *worker) harnessDirs() []string {
	return slices.DeleteFunc(wk.ignoredDirs(), func(dir string) bool { return dir == "/tmp" })
}

func overlapping(id string, openAtMark map[string][]string, stillOpen []string) []string {
	others := slices.Concat(openAtMark[id], stillOpen)
	return others[:min(len(others), guestapi.MaxOverlapped)]
}

// markToolCalls tells the guest of a boundary between tool calls. nextTurn is empty if no tool call can follow.
//
// A failure must not end the turn. The changes are then counted with those of the next tool call, or with none.
func (wk *worker) markToolCalls(ctx context.Context, guest *guestconn.Conn, ended []*guestpb.Step, nextTurn string) {
	if guest.Sandbox.StepsSince.IsZero() {
		return
	}
	req := &guestpb.MarkToolCallsRequest{Command: wk.turn.Progress.Command, Ended: ended, Turn: nextTurn}
	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		return guest.Steps.MarkToolCalls(ctx, req)
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot mark the step of a tool call", "turn", wk.turn.ID, "error", err)
	}
}
