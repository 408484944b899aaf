package snapshots

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime"

	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// lane bounds how many saves of up to a size run at once, since each holds a tree and some packs in memory.
type lane struct {
	limit int64
	slots chan struct{}
}

// lanes are in order of size. A save waits only for others of its own size, because its guest may be frozen meanwhile.
type lanes []lane

func newLanes() lanes {
	cpus := runtime.NumCPU()
	return lanes{
		{limit: 64 << 20, slots: make(chan struct{}, 2*cpus)},
		{limit: 1 << 30, slots: make(chan struct{}, max(cpus, 2))},
		{limit: math.MaxInt64, slots: make(chan struct{}, max(cpus, 2))},
	}
}

// errOutgrown ends a save that has outgrown its lane while the next lane is full.
var errOutgrown = errors.New("the save must wait for a larger lane")

// slot is a save's place in a lane.
type slot struct {
	// lanes begins with the lane that the slot is in.
	lanes    lanes
	outgrown bool
}

// run calls save with a slot in the lane for a size. That size may be too low for a stream that is yet to be made.
// Such a save moves up as it reads, or gives up its memory and starts again when the next lane has a slot.
func (l lanes) run(ctx context.Context, size int64, save func(*slot) error) error {
	for size > l[0].limit {
		l = l[1:]
	}
	for {
		select {
		case l[0].slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		held := &slot{lanes: l}
		err := held.use(save)
		if err == nil || !held.outgrown {
			return err
		}
		l = held.lanes[1:]
	}
}

func (s *slot) use(save func(*slot) error) error {
	defer func() { <-s.lanes[0].slots }()
	return save(s)
}

// growTo moves the slot to the lane for a size, without waiting.
func (s *slot) growTo(size int64) error {
	for size > s.lanes[0].limit {
		select {
		case s.lanes[1].slots <- struct{}{}:
			<-s.lanes[0].slots
			s.lanes = s.lanes[1:]
		default:
			s.outgrown = true
			return errOutgrown
		}
	}
	return nil
}

// meterSource returns a source whose stream moves the slot up as it turns out to be long.
func (s *slot) meterSource(open source) source {
	return func(ctx context.Context, base *snapshot.Stored) (io.ReadCloser, error) {
		stream, err := open(ctx, base)
		if err != nil {
			return nil, err
		}
		return &meteredReader{ReadCloser: stream, slot: s}, nil
	}
}

type meteredReader struct {
	io.ReadCloser

	slot *slot
	size int64
}

func (r *meteredReader) Read(p []byte) (int, error) {
	if err := r.slot.growTo(r.size); err != nil {
		return 0, err
	}
	n, err := r.ReadCloser.Read(p)
	r.size += int64(n)
	return n, err
}
