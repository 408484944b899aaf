package layerstream

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Frame is a frame that a Reader has read.
type Frame struct {
	Kind Kind
	// Entry is the decoded payload of an Entry, Same or SameTree frame.
	Entry *snapshotpb.Entry
	// Data is the payload. It is valid only until the next frame is read.
	Data []byte
	// Length is the size of the payload, or of the run that a Hole or Keep frame stands for.
	Length int64
}

// Reader reads frames. It is safe to use on a stream from an untrusted guest.
type Reader struct {
	in     *bufio.Reader
	buffer []byte
}

// NewReader returns a buffered Reader.
func NewReader(r io.Reader) *Reader { return &Reader{in: bufio.NewReaderSize(r, 64<<10)} }

// Next returns the next frame. It returns io.EOF at the end of a complete stream, and io.ErrUnexpectedEOF at the end of
// a truncated stream.
func (r *Reader) Next() (Frame, error) {
	frame, err := r.readRaw()
	if err != nil {
		return frame, err
	}

	switch frame.Kind {
	case Data, Hole, Keep, Retract, Unstable:
		return frame, nil
	case Entry, Same, SameTree:
		frame.Entry = &snapshotpb.Entry{}
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(frame.Data, frame.Entry); err != nil {
			return frame, fmt.Errorf("decode a layer entry: %w", err)
		}
		return frame, nil
	case End:
		return frame, io.EOF
	case Failure:
		return frame, writerError(frame)
	case Repeat:
		return frame, errors.New("a frame refers to a first pass, but the stream has not been spliced with it")
	default:
		return frame, fmt.Errorf("a frame has the unknown kind %q", frame.Kind)
	}
}

// writerError returns the error in a Failure frame. The text is untrusted, so it is shortened and quoted.
func writerError(frame Frame) error { return fmt.Errorf("%.1000q", frame.Data) }

// readRaw reads a frame of any kind, without decoding its payload.
func (r *Reader) readRaw() (Frame, error) {
	kind, err := r.in.ReadByte()
	if err != nil {
		return Frame{}, readError(err)
	}
	length, err := binary.ReadUvarint(r.in)
	if err != nil {
		return Frame{}, readError(err)
	}

	frame := Frame{Kind: Kind(kind), Length: int64(length)}
	if frame.Length < 0 || (frame.Kind.hasPayload() && length > MaxFrame) {
		return frame, fmt.Errorf("a frame of %d bytes is too long", length)
	}
	if !frame.Kind.hasPayload() {
		return frame, nil
	}

	if int(length) > cap(r.buffer) {
		r.buffer = make([]byte, length)
	}
	frame.Data = r.buffer[:length]
	if _, err := io.ReadFull(r.in, frame.Data); err != nil {
		return frame, readError(err)
	}
	return frame, nil
}

// readError converts an error from the underlying reader. Only an End frame may end a stream, so EOF is unexpected.
func readError(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return fmt.Errorf("read the layer stream: %w", err)
}
