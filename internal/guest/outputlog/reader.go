package outputlog

import (
	"slices"
	"sort"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Offsets with a meaning of their own.
const (
	// Oldest starts at the oldest byte that is kept.
	Oldest = -1
	// Skip leaves a stream out.
	Skip = -2
)

var names = [...]string{Stdout: "stdout", Stderr: "stderr"}

// Reader reads a log from a cursor on, and holds what it has not yet read.
type Reader struct {
	log    *Log
	cursor Cursor
}

// Open starts reading at a cursor.
func (l *Log) Open(from Cursor) (*Reader, error) {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	r := &Reader{log: l, cursor: from}
	for _, stream := range streams {
		if from[stream] == Oldest {
			r.cursor[stream] = l.streams[stream].start
		}
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	l.readers = append(l.readers, r)
	return r, nil
}

func (r *Reader) wants(stream Stream) bool { return r.cursor[stream] != Skip }

func (r *Reader) check() error {
	for _, stream := range streams {
		span := &r.log.streams[stream]
		offset := r.cursor[stream]
		switch {
		case offset == Skip:
		case offset < span.start:
			return errdefs.New(errdefs.OutputExpired, "%s before offset %d is no longer kept", names[stream], span.start).
				WithHint("read from that offset, or send large output to a file")
		case offset > span.end:
			return errdefs.New(errdefs.Invalid, "offset %d is past the end of %s, which has %d bytes", offset, names[stream], span.end).
				WithHint("use an offset from this command's output")
		}
	}
	return nil
}

// Cursor is where the next read starts. A skipped stream stands at Skip.
func (r *Reader) Cursor() Cursor { return r.cursor }

// Changed returns a channel that closes at the next write. Take it before the
// read that finds nothing.
func (r *Reader) Changed() <-chan struct{} { return r.log.Changed() }

// Read returns the next bytes before limit, in the order in which they were
// written. It does not wait: n is 0 when there are none.
func (r *Reader) Read(p []byte, limit Cursor) (stream Stream, n int, err error) {
	l := r.log
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	if err := r.check(); err != nil {
		return 0, 0, err
	}
	stream, end, ok := r.next(limit)
	if !ok {
		return 0, 0, nil
	}
	for offset := &r.cursor[stream]; *offset < end && n < len(p); {
		size := int(min(end-*offset, blockSize-*offset%blockSize, int64(len(p)-n)))
		if _, err := l.spool.storage.ReadAt(p[n:n+size], l.streams[stream].position(*offset)); err != nil {
			return 0, 0, err
		}
		n += size
		*offset += int64(size)
	}
	l.spool.room.Broadcast()
	return stream, n, nil
}

// next finds the earliest unread run of one stream.
func (r *Reader) next(limit Cursor) (Stream, int64, bool) {
	unread := func(ends Cursor) (Stream, int64, bool) {
		for _, stream := range streams {
			if end := min(ends[stream], limit[stream]); r.wants(stream) && r.cursor[stream] < end {
				return stream, end, true
			}
		}
		return 0, 0, false
	}
	turns := r.log.turns
	i := sort.Search(len(turns), func(i int) bool { _, _, ok := unread(turns[i]); return ok })
	if i < len(turns) && r.wants(Stdout) && r.wants(Stderr) {
		return unread(turns[i])
	}
	return unread(r.log.ends())
}

// Close releases what the reader holds. It may be called twice.
func (r *Reader) Close() {
	l := r.log
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	l.readers = slices.DeleteFunc(l.readers, func(other *Reader) bool { return other == r })
	l.spool.room.Broadcast()
}
