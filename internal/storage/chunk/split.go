package chunk

import "github.com/restic/chunker"

// These parameters decide where content is split. Changing them loses no data, but new chunks would no longer be
// deduplicated against old chunks.
const (
	minSplitSize = 32 << 10
	maxSplitSize = 256 << 10
	averageBits  = 16
	polynomial   = chunker.Pol(0x3DA3358B4DC173)
)

// Splitter is an io.Writer that does content-defined chunking. The boundaries depend on the nearby bytes and not on
// offsets, so an insertion changes only the chunks around it.
type Splitter struct {
	chunker *chunker.BaseChunker
	// pending is the data since the last boundary.
	pending []byte
	emit    func([]byte) error
}

// NewSplitter returns a Splitter that calls emit with each chunk. The slice is valid only during that call.
func NewSplitter(emit func([]byte) error) *Splitter {
	s := &Splitter{chunker: &chunker.BaseChunker{}, emit: emit}
	s.reset()
	return s
}

func (s *Splitter) reset() {
	s.pending = s.pending[:0]
	s.chunker.Reset(polynomial,
		chunker.WithBaseBoundaries(minSplitSize, maxSplitSize),
		chunker.WithBaseAverageBits(averageBits),
	)
}

// Write emits every chunk that p completes, and buffers the rest.
func (s *Splitter) Write(p []byte) (int, error) {
	rest := p
	for len(rest) > 0 {
		boundary := s.chunker.NextSplitPoint(rest)
		if boundary < 0 {
			s.pending = append(s.pending, rest...)
			break
		}

		chunk := rest[:boundary]
		if len(s.pending) > 0 {
			s.pending = append(s.pending, chunk...)
			chunk = s.pending
		}
		if err := s.emit(chunk); err != nil {
			return 0, err
		}
		s.pending = s.pending[:0]
		rest = rest[boundary:]
	}
	return len(p), nil
}

// AtBoundary reports whether the next byte would begin a chunk.
func (s *Splitter) AtBoundary() bool { return len(s.pending) == 0 }

// Flush emits the buffered data as the last chunk of a stream. The next Write starts a new stream.
func (s *Splitter) Flush() error {
	if len(s.pending) == 0 {
		return nil
	}
	defer s.reset()
	return s.emit(s.pending)
}
