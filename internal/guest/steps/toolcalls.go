package steps

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// MarkToolCalls gives a label to the step that has been running since a harness's last mark, and ends it. During a
// turn, it then begins the step of the next tool call.
func (r *Recorder) MarkToolCalls(_ context.Context, req *guestpb.MarkToolCallsRequest) (*emptypb.Empty, error) {
	if !r.enabled() {
		return &emptypb.Empty{}, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()

	step := r.toolCalls[req.GetCommand()]
	delete(r.toolCalls, req.GetCommand())
	if step != nil && len(req.GetEnded()) > 0 {
		step.relabel(req.GetEnded())
		r.endLocked(step)
	} else if step != nil {
		r.forgetLocked(step)
	}

	if req.GetTurn() != "" {
		r.toolCalls[req.GetCommand()] = r.beginLocked(&guestpb.Step{Id: req.GetTurn(), Kind: string(sandbox.ToolStep)})
	}
	return &emptypb.Empty{}, nil
}

// relabel makes a step stand for tool calls. Several that were reported together cannot be told apart.
func (s *Step) relabel(calls []*guestpb.Step) {
	for _, call := range calls {
		call.Merged = s.label.GetMerged() || len(calls) > 1
		for _, id := range s.label.GetOverlapped() {
			addOverlap(call, id)
		}
	}
	s.label = calls[0]
	s.others = calls[1:]
}

// HarnessExited forgets the step that was waiting for a harness's next tool call.
func (r *Recorder) HarnessExited(command string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if step := r.toolCalls[command]; step != nil {
		delete(r.toolCalls, command)
		r.forgetLocked(step)
	}
}
