package sandboxes

import (
	"context"
	"sync"
)

// seat is where the calls about one sandbox meet, in whatever state it is. It lasts while any of them, or its keeper, holds it.
type seat struct {
	// holders is guarded by the service's lock.
	holders int
	// edited tells the keeper that the record has other settings.
	edited chan struct{}

	mu sync.Mutex
	// abort ends the step that has the turn.
	abort context.CancelCauseFunc
	// calls are those that are using the guest, and uses counts each one's start and end.
	calls, uses int
	// thawed is nil unless the guest is frozen, and closes when it no longer is.
	thawed chan struct{}
}

func (s *Service) seat(id string) (*seat, func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seats[id] == nil {
		s.seats[id] = &seat{edited: make(chan struct{}, 1)}
	}
	held := s.seats[id]
	held.holders++
	return held, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		held.holders--
		if held.holders == 0 {
			delete(s.seats, id)
		}
	}
}

func (st *seat) count(calls int) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.calls = st.calls + calls
	st.uses = st.uses + 1
}

func (st *seat) use() (calls, uses int) {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.calls, st.uses
}

// freeze makes new calls wait, until thaw is called. Only the holder of the turn may.
func (st *seat) freeze() (thaw func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.thawed != nil {
		return func() {} // it is within a longer freeze
	}
	st.thawed = make(chan struct{})
	return func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		close(st.thawed)
		st.thawed = nil
	}
}

// awaitThaw reports whether it had to wait.
func (st *seat) awaitThaw(ctx context.Context) (bool, error) {
	st.mu.Lock()
	thawed := st.thawed
	st.mu.Unlock()
	if thawed == nil {
		return false, nil
	}
	select {
	case <-thawed:
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}

// interrupt ends the step that has the turn, if it is this replica's.
func (st *seat) interrupt(cause error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.abort != nil {
		st.abort(cause)
	}
}
