package layerstream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Range is the byte offsets of a run of whole frames in a stream.
type Range struct{ Start, End int64 }

// Repeat writes a frame that refers to a range of the first pass's stream.
func (w *Writer) Repeat(r Range) error {
	payload := binary.AppendUvarint(nil, uint64(r.Start))
	payload = binary.AppendUvarint(payload, uint64(r.End-r.Start))
	return w.Frame(Repeat, payload)
}

// Splice combines the two passes of a snapshot into one ordinary stream. That is the last pass, with each Repeat frame
// replaced by the frames of the first pass that it refers to.
//
// Neither pass is trusted. The result is never longer than the two together, so a guest cannot use Repeat frames to
// fill the host's disk.
func Splice(first *io.SectionReader, last io.Reader) io.ReadCloser {
	return Pipe(func(out *Writer) error {
		s := &splicer{first: first, out: out, budget: first.Size()}
		return s.copyFrames(NewReader(last))
	})
}

type splicer struct {
	first *io.SectionReader
	out   *Writer
	// budget is how many more bytes may be copied from the first pass.
	budget int64
}

func (s *splicer) copyFrames(last *Reader) error {
	for {
		frame, err := last.readRaw()
		if err != nil {
			return err
		}
		switch frame.Kind {
		case End:
			return nil
		case Failure:
			return writerError(frame)
		case Hole, Keep:
			err = s.out.writeHeader(frame.Kind, frame.Length)
		case Repeat:
			err = s.copyRange(frame.Data)
		default:
			err = s.out.Frame(frame.Kind, frame.Data)
		}
		if err != nil {
			return err
		}
	}
}

// copyRange copies the part of the first pass that the payload of a Repeat frame refers to.
func (s *splicer) copyRange(payload []byte) error {
	start, n := binary.Uvarint(payload)
	if n <= 0 {
		return errors.New("a repeat frame has no offset")
	}
	length, n := binary.Uvarint(payload[n:])
	if n <= 0 || length > uint64(s.budget) || start > uint64(s.first.Size())-length {
		return errors.New("a repeat frame refers to more than the first pass sent")
	}

	s.budget -= int64(length)
	s.out.offset += int64(length)
	if _, err := io.Copy(s.out.out, io.NewSectionReader(s.first, int64(start), int64(length))); err != nil {
		return fmt.Errorf("copy frames from the first pass: %w", err)
	}
	return nil
}
