package mask

import "io"

// window masks data that arrives in pieces. It keeps the end of the previous piece if a secret could start there.
type window struct {
	masker *Masker
	search search
	// raw holds the latest bytes, and masked holds the same bytes after masking.
	raw, masked []byte
	// released is the number of bytes at the start of masked that release has returned.
	released int
}

// add masks one more piece. It invalidates the slices that release has returned.
func (w *window) add(piece []byte) {
	finished := min(w.search.partialStart, w.released)
	w.raw = append(append(w.raw[:0], w.raw[finished:]...), piece...)
	w.masked = append(append(w.masked[:0], w.masked[finished:]...), piece...)
	w.released -= finished

	w.search.run(w.masker.patterns.Load(), w.masked, w.raw)
	w.masker.count.Add(w.search.count)
}

// release returns the masked bytes before end that it has not returned already.
func (w *window) release(end int) []byte {
	start := w.released
	w.released = max(start, end)
	return w.masked[start:w.released]
}

// releaseAll ends the data, so that nothing in the window can combine with the next piece to form a secret.
func (w *window) releaseAll() []byte {
	w.search.partialStart = len(w.masked)
	return w.release(len(w.masked))
}

// withheld returns the number of bytes that have been added but not released.
func (w *window) withheld() int { return len(w.masked) - w.released }

// MaskStream returns a reader of source with its secrets masked. The reader delays only the bytes that could give away
// the beginning of a secret.
func (m *Masker) MaskStream(source io.Reader) io.Reader {
	return &streamReader{window: window{masker: m}, source: source}
}

type streamReader struct {
	window window
	source io.Reader
	// ready holds masked bytes that the caller has not read yet. err is returned after them.
	ready []byte
	err   error
}

func (s *streamReader) Read(p []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil && len(p) > 0 {
		n, err := s.source.Read(p)
		s.err = err
		s.window.add(p[:n])

		// Only a clean end releases a partial match. After a failure, it could be most of a real secret.
		if err == io.EOF {
			s.ready = s.window.releaseAll()
		} else {
			s.ready = s.window.release(s.window.search.revealingStart)
		}
	}

	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	if len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}
