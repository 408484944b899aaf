package layerstream

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

var zeroPage [PageSize]byte

// Writer writes frames. Once a write has failed, every later write returns the same error.
type Writer struct {
	out *bufio.Writer
	// encoded is reused for encoding entries.
	encoded []byte
	offset  int64
}

// NewWriter returns a buffered Writer. The caller must call Close to end the stream.
func NewWriter(w io.Writer) *Writer { return &Writer{out: bufio.NewWriterSize(w, 256<<10)} }

// Offset returns how many bytes have been written so far.
func (w *Writer) Offset() int64 { return w.offset }

// Frame writes a frame of any kind except Hole and Keep.
func (w *Writer) Frame(kind Kind, payload []byte) error {
	if err := w.writeHeader(kind, int64(len(payload))); err != nil {
		return err
	}
	return w.write(payload)
}

func (w *Writer) writeHeader(kind Kind, length int64) error {
	header := append(w.out.AvailableBuffer(), byte(kind))
	return w.write(binary.AppendUvarint(header, uint64(length)))
}

func (w *Writer) write(p []byte) error {
	n, err := w.out.Write(p)
	w.offset += int64(n)
	if err != nil {
		return fmt.Errorf("write the layer stream: %w", err)
	}
	return nil
}

// Entry writes an Entry, Same or SameTree frame.
func (w *Writer) Entry(kind Kind, entry *snapshotpb.Entry) error {
	encoded, err := proto.MarshalOptions{}.MarshalAppend(w.encoded[:0], entry)
	if err != nil {
		return fmt.Errorf("encode a layer entry: %w", err)
	}
	w.encoded = encoded
	return w.Frame(kind, encoded)
}

// Hole writes a run of zeros in the current file.
func (w *Writer) Hole(length int64) error { return w.writeHeader(Hole, length) }

// Keep writes a run of the current file that is unchanged from the base snapshot.
func (w *Writer) Keep(length int64) error { return w.writeHeader(Keep, length) }

// Content writes up to MaxFrame bytes of the current file, and turns each page of zeros into a hole. offset is the
// position of data in the file, which determines where the pages begin.
func (w *Writer) Content(offset int64, data []byte) error {
	for len(data) > 0 {
		length, isHole := nextRun(offset, data)
		var err error
		if isHole {
			err = w.Hole(int64(length))
		} else {
			err = w.Frame(Data, data[:length])
		}
		if err != nil {
			return err
		}
		offset += int64(length)
		data = data[length:]
	}
	return nil
}

// nextRun measures the leading pages of data that are either all zero pages or all pages with some data.
func nextRun(offset int64, data []byte) (length int, isHole bool) {
	for length < len(data) {
		restOfPage := PageSize - int((offset+int64(length))%PageSize)
		page := data[length:min(length+restOfPage, len(data))]
		isZero := bytes.Equal(page, zeroPage[:len(page)])
		if length > 0 && isZero != isHole {
			break
		}
		length += len(page)
		isHole = isZero
	}
	return length, isHole
}

// File returns an io.Writer for the content of the entry that has just been written.
func (w *Writer) File() io.Writer { return &contentWriter{out: w} }

type contentWriter struct {
	out    *Writer
	offset int64
}

func (c *contentWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), MaxFrame)
		if err := c.out.Content(c.offset, rest[:n]); err != nil {
			return 0, err
		}
		c.offset += int64(n)
		rest = rest[n:]
	}
	return len(p), nil
}

// Flush sends the buffered frames to the underlying writer.
func (w *Writer) Flush() error {
	if err := w.out.Flush(); err != nil {
		return fmt.Errorf("flush the layer stream: %w", err)
	}
	return nil
}

// Close ends the stream and flushes it. If failure is not nil, the reader gets that error instead of io.EOF.
func (w *Writer) Close(failure error) error {
	// Flush reports any error from writing the last frame.
	if failure == nil {
		_ = w.Frame(End, nil)
	} else {
		_ = w.Frame(Failure, []byte(failure.Error()))
	}
	return w.Flush()
}
