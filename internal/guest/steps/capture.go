package steps

import (
	"slices"

	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// keptNames is how many of the states that the host has read can be named as a base, besides the sandbox's head.
const keptNames = 32

// stateNames knows the states that the host has read, by the IDs that it gave them. It is in the guest's memory, so a
// fork or a rewind gets the names that match its files.
type stateNames struct {
	lastOrder uint64
	// recent has the newest last.
	recent []*state
	// head is the state that the host last named as the sandbox's newest snapshot. It is kept however old it is.
	head *state
	// captured is the state of the latest capture. unconfirmed says that a capture has found changes, and that the host
	// has not named its head since.
	captured    *state
	unconfirmed bool
}

func (n *stateNames) add(version overlay.Version) *state {
	n.lastOrder++
	return &state{order: n.lastOrder, version: version}
}

func (n *stateNames) name(s *state, snapshot string) {
	s.snapshot = snapshot
	n.recent = append(n.recent, s)
	n.recent = slices.Delete(n.recent, 0, max(len(n.recent)-keptNames, 0))
}

// findHead returns the newest state that has the ID of the sandbox's head, or the empty layer if there is none.
func (n *stateNames) findHead(snapshot string) *state {
	var found *state
	for _, s := range append([]*state{n.head}, n.recent...) {
		if s != nil && s.snapshot == snapshot && !s.lost && (found == nil || s.order > found.order) {
			found = s
		}
	}
	if found == nil {
		return &state{}
	}
	n.head = found
	return found
}

// Capture runs a read of the layer that the host has asked for, and remembers its result under id. It gives read the
// version of the snapshot base, which is the zero version if that snapshot is unknown.
func (r *Recorder) Capture(id, base string, read overlay.ReadFunc) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.countWanted(guestpb.Wanted_WANTED_NEEDED) == 0 && len(r.queue) > 0 {
		// No step needs this lone cut, and the capture has all its changes.
		r.latest = r.queue[0].since
		r.discard(1)
	}

	version, unchanged, err := read(r.states.findHead(base).version)
	if err != nil {
		return err
	}
	if !unchanged {
		r.noteChange() // The next cut may be made since this capture, and would then miss these changes.
		r.states.unconfirmed = true
	}
	r.states.captured = r.states.add(version)
	r.states.name(r.states.captured, id)
	r.notifyLocked()
	return nil
}

// Restored tells the recorder that the guest has been restored from the checkpoint of its latest capture. The sandbox
// that took that checkpoint has stored the earlier cuts, so this one must not store them again. Unless
// snapshot is empty, it is the ID by which the host knows that capture from now on.
func (r *Recorder) Restored(snapshot string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	captured := r.states.captured
	if captured == nil {
		return
	}
	if snapshot != "" {
		r.states.name(captured, snapshot)
	}
	r.discard(r.countBefore(captured))
	if r.latest.order < captured.order {
		r.latest = captured
	}
}

// countBefore returns how many of the queued cuts are older than a state.
func (r *Recorder) countBefore(s *state) int {
	count := 0
	for count < len(r.queue) && r.queue[count].order < s.order {
		count++
	}
	return count
}

// discard removes the oldest cuts, which this guest will never give to the server. It returns their steps.
func (r *Recorder) discard(count int) (steps []*Step) {
	for _, c := range r.queue[:count] {
		c.snapshot = c.since.snapshot
		c.lost = true
		steps = append(steps, c.steps...)
	}
	r.release(count)
	return steps
}

// release removes the oldest cuts, and frees what they hold.
func (r *Recorder) release(count int) {
	for _, c := range r.queue[:count] {
		go func() {
			c.reading.Lock() // A read that the server has given up may still be going on.
			defer c.reading.Unlock()
			c.changes.Close()
		}()
	}
	r.queue = slices.Delete(r.queue, 0, count)
}
