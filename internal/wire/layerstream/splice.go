package layerstream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Range is a run of whole frames in a stream.
type Range struct{ Start, End int64 }

// Offset is how many bytes have been written so far.
func (w *Writer) Offset() int64 { return w.offset }

// Repeat writes a frame that stands for a range of the first pass's stream.
func (w *Writer) Repeat(r Range) error {
	payload := binary.AppendUvarint(nil, uint64(r.Start))
	return w.Frame(Repeat, binary.AppendUvarint(payload, uint64(r.End-r.Start)))
}

// Splice returns the stream of a last pass, with each Repeat frame replaced by the frames that it stands for.
// Neither stream is trusted. The result is never longer than the two together.
func Splice(first *io.SectionReader, last io.Reader) io.ReadCloser {
	return Pipe(func(out *Writer) error {
		in := NewReader(last)
		budget := first.Size()
		for {
			frame, err := in.read()
			switch {
			case errors.Is(err, io.EOF):
				return io.ErrUnexpectedEOF
			case err != nil:
				return err
			case frame.Kind == End:
				return nil
			case frame.Kind == Hole:
				err = out.Hole(frame.Length)
			case frame.Kind == Repeat:
				err = out.expand(first, frame.Data, &budget)
			case frame.Kind == Failure:
				return fmt.Errorf("%.1000q", frame.Data)
			default:
				err = out.Frame(frame.Kind, frame.Data)
			}
			if err != nil {
				return err
			}
		}
	})
}

// expand copies the range that a Repeat frame names, and takes its length from the budget.
func (w *Writer) expand(first *io.SectionReader, payload []byte, budget *int64) error {
	start, n := binary.Uvarint(payload)
	if n <= 0 {
		return errors.New("a repeat has no start")
	}
	length, n := binary.Uvarint(payload[n:])
	if n <= 0 || length > uint64(*budget) || start > uint64(first.Size())-length {
		return errors.New("a repeat names more than the first pass sent")
	}
	*budget -= int64(length)
	w.offset += int64(length)
	_, err := io.Copy(w.out, io.NewSectionReader(first, int64(start), int64(length)))
	return err
}
