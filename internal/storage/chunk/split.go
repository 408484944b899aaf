package chunk

import "github.com/restic/chunker"

// Where content is cut. Changing these loses no data, only what new chunks share with old ones.
const (
	minSplit, maxSplit = 32 << 10, 256 << 10
	averageBits        = 16
	polynomial         = chunker.Pol(0x3DA3358B4DC173)
)

// Splitter cuts a stream where its content says to, so that an insertion changes only the chunks around it.
type Splitter struct {
	chunker *chunker.BaseChunker
	held    []byte
	emit    func([]byte) error
}

// NewSplitter calls emit with each chunk, which lasts only for that call.
func NewSplitter(emit func([]byte) error) *Splitter {
	s := &Splitter{chunker: &chunker.BaseChunker{}, emit: emit}
	s.reset()
	return s
}

func (s *Splitter) reset() {
	s.held = s.held[:0]
	s.chunker.Reset(polynomial, chunker.WithBaseBoundaries(minSplit, maxSplit), chunker.WithBaseAverageBits(averageBits))
}

func (s *Splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		cut := s.chunker.NextSplitPoint(rest)
		if cut < 0 {
			s.held = append(s.held, rest...)
			break
		}
		chunk := rest[:cut]
		if len(s.held) > 0 {
			s.held = append(s.held, chunk...)
			chunk = s.held
		}
		if err := s.emit(chunk); err != nil {
			return 0, err
		}
		s.held = s.held[:0]
		rest = rest[cut:]
	}
	return len(p), nil
}

// Flush ends a stream. The next write begins another.
func (s *Splitter) Flush() error {
	if len(s.held) == 0 {
		return nil
	}
	defer s.reset()
	return s.emit(s.held)
}
