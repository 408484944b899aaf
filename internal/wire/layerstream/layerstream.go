// Package layerstream is the stream in which a sandbox's writable layer travels
// between its agent and the host. Old agents live on in checkpoints, so a kind
// of frame never changes its meaning.
package layerstream

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Kind is the first byte of a frame. A length follows, as a varint, and then that many bytes, except after Hole.
type Kind byte

// The kinds.
const (
	// Entry has an entry with no pieces. Data and Hole frames follow with its content.
	Entry Kind = 'E'
	// Same has the path and inode of an entry that is as it was in the base, or earlier in this stream.
	Same Kind = 'S'
	Data Kind = 'D'
	Hole Kind = 'H'
	// Retract takes the last entry back, and Unsettled says that it changed while it was read.
	Retract  Kind = 'R'
	Unstable Kind = 'U'
	// Repeat stands for frames that a first pass has sent. It has their offset and length, as two varints.
	// Only a last pass has such frames, and Splice replaces them.
	Repeat Kind = 'P'
	// End tells a whole stream from a cut one, and Failure has the text of why there is none.
	End     Kind = 'Z'
	Failure Kind = 'X'
)

const (
	// MaxFrame bounds what follows a length.
	MaxFrame = 1 << 20
	// PageSize is the least that can be a hole.
	PageSize = 4096
)

var zeros [PageSize]byte

// Writer writes frames. Its first error stays.
type Writer struct {
	out     *bufio.Writer
	message []byte
	offset  int64
}

// NewWriter returns a writer, which Close flushes.
func NewWriter(w io.Writer) *Writer { return &Writer{out: bufio.NewWriterSize(w, 256<<10)} }

// Frame writes a frame of any kind but Hole.
func (w *Writer) Frame(kind Kind, payload []byte) error {
	_ = w.header(kind, int64(len(payload)))
	n, err := w.out.Write(payload)
	w.offset += int64(n)
	return err
}

func (w *Writer) header(kind Kind, length int64) error {
	n, err := w.out.Write(binary.AppendUvarint(append(w.out.AvailableBuffer(), byte(kind)), uint64(length)))
	w.offset += int64(n)
	return err
}

// Entry writes an Entry or Same frame.
func (w *Writer) Entry(kind Kind, e *snapshotpb.Entry) (err error) {
	if w.message, err = (proto.MarshalOptions{}).MarshalAppend(w.message[:0], e); err != nil {
		return err
	}
	return w.Frame(kind, w.message)
}

// Hole skips over zeros.
func (w *Writer) Hole(length int64) error { return w.header(Hole, length) }

// Content writes up to MaxFrame bytes that lie at offset in their file, with a hole for each page of zeros.
func (w *Writer) Content(offset int64, data []byte) (err error) {
	for len(data) > 0 && err == nil {
		run := 0
		hole := false
		for run < len(data) {
			page := data[run:min(run+PageSize-int((offset+int64(run))%PageSize), len(data))]
			zero := bytes.Equal(page, zeros[:len(page)])
			if run > 0 && zero != hole {
				break
			}
			run = run + len(page)
			hole = zero
		}
		if hole {
			err = w.Hole(int64(run))
		} else {
			err = w.Frame(Data, data[:run])
		}
		offset = offset + int64(run)
		data = data[run:]
	}
	return err
}

// Flush sends what has been written.
func (w *Writer) Flush() error { return w.out.Flush() }

// Close ends the stream: as a whole one, unless there is a cause.
func (w *Writer) Close(cause error) error {
	if cause == nil {
		_ = w.Frame(End, nil)
	} else {
		_ = w.Frame(Failure, []byte(cause.Error()))
	}
	return w.Flush()
}

// Frame is what a Reader has read. Its data lasts until the next.
type Frame struct {
	Kind   Kind
	Entry  *snapshotpb.Entry
	Data   []byte
	Length int64
}

// Reader reads frames from a writer that it does not trust.
type Reader struct {
	in     *bufio.Reader
	buffer []byte
}

// NewReader returns a reader.
func NewReader(r io.Reader) *Reader { return &Reader{in: bufio.NewReaderSize(r, 64<<10)} }

// Next returns io.EOF only at the end of a whole stream.
func (r *Reader) Next() (Frame, error) {
	f, err := r.read()
	switch {
	case errors.Is(err, io.EOF):
		return f, io.ErrUnexpectedEOF
	case err != nil:
		return f, err
	}
	switch f.Kind {
	case End:
		return f, io.EOF
	case Failure:
		return f, fmt.Errorf("%.1000q", f.Data)
	case Entry, Same:
		f.Entry = &snapshotpb.Entry{}
		return f, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(f.Data, f.Entry)
	case Data, Hole, Retract, Unstable:
		return f, nil
	case Repeat:
		return f, errors.New("a frame repeats a first pass that the stream does not have")
	}
	return f, fmt.Errorf("a frame is of the unknown kind %q", f.Kind)
}

func (r *Reader) read() (Frame, error) {
	kind, err := r.in.ReadByte()
	if err != nil {
		return Frame{}, err
	}
	length, err := binary.ReadUvarint(r.in)
	f := Frame{Kind: Kind(kind), Length: int64(length)}
	switch {
	case err != nil:
		return f, err
	case f.Length < 0 || f.Kind != Hole && length > MaxFrame:
		return f, fmt.Errorf("a frame is %d bytes long", length)
	case f.Kind == Hole:
		return f, nil
	case int(length) > cap(r.buffer):
		r.buffer = make([]byte, length)
	}
	f.Data = r.buffer[:length]
	_, err = io.ReadFull(r.in, f.Data)
	return f, err
}
