package steps

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// The server collects one cut at a time: it calls NextCut, reads the cut, and stores it as the sandbox's head. It needs
// no call to acknowledge a cut, because the head that it names next tells whether the cut was stored.

// AddRoutes registers the route that reads a cut.
func (r *Recorder) AddRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET "+guestapi.CutPath, r.serveCut)
}

// Await returns once NextCut has work to do, or no step can end without another call.
func (r *Recorder) Await(ctx context.Context, _ *emptypb.Empty) (*guestpb.AwaitResponse, error) {
	for waited := false; ; waited = true {
		r.mu.Lock()
		ready := r.countWanted(guestpb.Wanted_WANTED_UNSPECIFIED) > 0 || len(r.uncut) > 0 || r.states.unconfirmed
		busy := len(r.running) > 0 || r.terminals > 0
		updated := r.updated
		r.mu.Unlock()

		if ready || !busy {
			return &guestpb.AwaitResponse{Ready: ready, Waited: waited}, nil
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// NextCut discards the cuts that the server has stored, and describes the oldest of the others.
func (r *Recorder) NextCut(_ context.Context, req *guestpb.NextCutRequest) (*guestpb.NextCutResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	head := r.followHead(req)

	if req.GetWanted() != guestpb.Wanted_WANTED_BEFORE_CAPTURE {
		r.states.unconfirmed = false
		if len(r.uncut) > 0 {
			// The cuts that are queued are still worth collecting, and that may make room.
			if err := r.cutLocked(nil); err != nil && !errors.Is(err, errFull) && len(r.queue) == 0 {
				return nil, err
			}
		}
	}

	res := &guestpb.NextCutResponse{Queued: int32(r.countWanted(req.GetWanted()))}
	if res.GetQueued() > 0 {
		res.Cut = r.queue[0].describe()
	}
	for _, step := range r.running {
		res.Running = append(res.Running, step.label.GetId())
	}
	if req.GetFindCurrent() && len(r.queue) == 0 && head.order > 0 {
		res.Current = !r.layer.ChangedSince(head.version)
	}
	return res, nil
}

// followHead makes the queue begin with a cut that can be stored on top of the sandbox's head, and returns that head.
func (r *Recorder) followHead(req *guestpb.NextCutRequest) *state {
	if len(r.queue) > 0 && req.GetSameAsHead() != "" && r.queue[0].snapshot == req.GetSameAsHead() {
		r.queue[0].snapshot = req.GetHead()
	}
	head := r.states.findHead(req.GetHead())
	if req.GetRestart() {
		head = &state{}
	}

	skipped := r.discard(r.countBefore(head))
	if len(r.queue) > 0 && r.queue[0].state == head {
		r.release(1)
	}
	if len(r.queue) > 0 && (req.GetRestart() || r.queue[0].since.order > head.order) {
		// The server has lost a state that the queue builds on, so one new cut must cover all the others.
		skipped = append(skipped, r.discard(len(r.queue))...)
	}

	if len(r.queue) == 0 {
		r.latest = head
		r.uncut = merge(skipped, r.uncut)
	} else {
		r.queue[0].steps = append(merge(skipped, nil), r.queue[0].steps...)
	}
	return head
}

// countWanted returns how many of the oldest cuts the server is to collect.
func (r *Recorder) countWanted(wanted guestpb.Wanted) int {
	if wanted == guestpb.Wanted_WANTED_BEFORE_CAPTURE {
		if r.states.captured == nil {
			return 0
		}
		return r.countBefore(r.states.captured)
	}

	// A lone cut of background changes is needed only once a step goes on to change files. So a step that changes
	// nothing stores nothing, even as the first in a new sandbox.
	isLone := len(r.queue) == 1 && len(r.queue[0].steps) == 0 && len(r.uncut) == 0
	isNeeded := wanted == guestpb.Wanted_WANTED_ALL || wanted == guestpb.Wanted_WANTED_NEEDED && len(r.running) > 0
	if isLone && !isNeeded {
		return 0
	}
	return len(r.queue)
}

func (c *cut) describe() *guestpb.Cut {
	description := &guestpb.Cut{Number: c.order, Age: durationpb.New(time.Since(c.at)), Size: c.changes.Size}
	for _, step := range c.steps {
		for _, label := range append([]*guestpb.Step{step.label}, step.others...) {
			label = proto.CloneOf(label)
			label.Started = durationpb.New(c.at.Sub(step.started))
			label.Ended = durationpb.New(c.at.Sub(step.ended))
			label.Before = step.before.snapshot
			label.Merged = label.GetMerged() || step.label.GetMerged() || step.before.lost
			description.Steps = append(description.Steps, label)
		}
	}
	return description
}

func (r *Recorder) serveCut(w http.ResponseWriter, req *http.Request) {
	query := req.URL.Query()
	c, err := r.openCut(query.Get("number"), query.Get("id"))
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	_ = c.changes.Stream(w) // The stream carries its own error, and the host notices a truncated stream.
}

// openCut returns the oldest cut, which the host is about to read as the snapshot id.
func (r *Recorder) openCut(number, id string) (*cut, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 || strconv.FormatUint(r.queue[0].order, 10) != number {
		return nil, errdefs.New(errdefs.Conflict, "the cut %s is not the next in the queue", number)
	}
	r.states.name(r.queue[0].state, id)
	return r.queue[0], nil
}
