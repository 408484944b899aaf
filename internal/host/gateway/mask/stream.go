package mask

import "io"

// window masks data that comes in pieces. It remembers the end of the last piece if a secret may start there.
type window struct {
	reply  *Reply
	search search
	// raw is the latest bytes, and out the same after masking. Those before released have been handed on.
	raw, out []byte
	released int
}

// add masks one more piece. What release returned before is no longer valid.
func (w *window) add(piece []byte) {
	done := min(w.search.open, w.released)
	w.raw = append(append(w.raw[:0], w.raw[done:]...), piece...)
	w.out = append(append(w.out[:0], w.out[done:]...), piece...)
	w.released -= done
	w.search.cover(w.reply.mask.Load(), w.out, w.raw)
	w.reply.Hidden.Add(w.search.count)
}

// release returns the masked bytes before an offset that it has not returned yet.
func (w *window) release(until int) []byte {
	from := w.released
	w.released = max(from, until)
	return w.out[from:w.released]
}

// held counts the bytes that have been added and not released.
func (w *window) held() int { return len(w.out) - w.released }

// Stream masks what is read from source, and holds back only what may be the start of a secret.
func (r *Reply) Stream(source io.Reader) io.Reader {
	return &stream{window: window{reply: r}, source: source}
}

type stream struct {
	window

	source io.Reader
	ready  []byte
	err    error
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil && len(p) > 0 {
		var n int
		n, s.err = s.source.Read(p)
		s.add(p[:n])
		// After a failure, what was held back stays so.
		until := s.search.telling
		if s.err == io.EOF { //nolint:errorlint // a reader's end is never wrapped
			until = len(s.out)
		}
		s.ready = s.release(until)
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	if len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}
