package mask

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// The parts of a frame's first byte, from RFC 6455.
const (
	finalBit       = 0x80
	extensionBits  = 0x70
	controlBit     = 0x08
	opContinuation = 0x00
)

// The parts of a frame's second byte.
const (
	maskedBit = 0x80
	// A length up to maxShortLength is in the byte itself. The next two values announce a 16-bit or 64-bit length.
	maxShortLength = 125
	length16Bit    = 126
	length64Bit    = 127
)

var errUnreadableFrame = errors.New("a WebSocket frame is malformed or uses an extension, so it cannot be masked")

// MaskWebSocket returns a reader of a server's WebSocket frames with their secrets masked. Every message keeps its
// length. A fragmented message may be split at different points, which RFC 6455 allows an intermediary to do.
func (m *Masker) MaskWebSocket(source io.Reader) io.Reader {
	return &frameReader{message: window{masker: m}, source: bufio.NewReader(source)}
}

// frameReader implements MaskWebSocket. Its methods leave the source's errors unwrapped, because Read returns them.
type frameReader struct {
	// message masks the payload of the current message, across its frames.
	message window
	source  *bufio.Reader
	// ready holds masked frames that the caller has not read yet. err is returned after them.
	ready bytes.Buffer
	err   error

	// remaining is the number of unread payload bytes in the current frame.
	remaining uint64
	// isFinal is set if the current frame is the last of its message.
	isFinal bool
	// opcode is for the next data frame that is written to ready.
	opcode byte
}

func (r *frameReader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 && r.err == nil && len(p) > 0 {
		if r.remaining == 0 {
			r.err = r.beginFrame()
		}
		// Pass the start of the payload on together with its header, unless that means waiting for it.
		if r.err == nil && r.remaining > 0 && (r.ready.Len() == 0 || r.source.Buffered() > 0) {
			r.err = r.readPayload(p)
		}
	}
	if r.ready.Len() == 0 {
		return 0, r.err
	}
	return r.ready.Read(p)
}

func (r *frameReader) beginFrame() error {
	firstByte, length, err := r.readHeader()
	if err != nil {
		return err
	}
	if firstByte&controlBit != 0 {
		return r.forwardControlFrame(firstByte, length)
	}

	if opcode := firstByte &^ finalBit; opcode != opContinuation {
		r.opcode = opcode
	}
	r.remaining = length
	r.isFinal = firstByte&finalBit != 0
	if r.isFinal {
		// The final frame also carries whatever was withheld from the earlier frames.
		r.writeHeader(finalBit|r.opcode, uint64(r.message.withheld())+length)
		r.forwardPayload(nil)
	}
	return nil
}

//nolint:wrapcheck // Read must return io.EOF unwrapped.
func (r *frameReader) readHeader() (firstByte byte, length uint64, err error) {
	var header [2]byte
	if _, err := io.ReadFull(r.source, header[:]); err != nil {
		return 0, 0, err
	}

	var lengthBytes [8]byte
	switch header[1] {
	case length16Bit:
		_, err = io.ReadFull(r.source, lengthBytes[6:])
	case length64Bit:
		_, err = io.ReadFull(r.source, lengthBytes[:])
	default:
		lengthBytes[7] = header[1]
	}
	length = binary.BigEndian.Uint64(lengthBytes[:])

	if header[0]&extensionBits != 0 || header[1]&maskedBit != 0 || length > math.MaxInt64 {
		return 0, 0, errUnreadableFrame
	}
	return header[0], length, err
}

// forwardControlFrame lets a control frame overtake any withheld data, because the server may be waiting for the
// answer to a ping.
func (r *frameReader) forwardControlFrame(firstByte byte, length uint64) error {
	if length > maxShortLength {
		return errUnreadableFrame
	}
	payload := make([]byte, length)
	if _, err := io.ReadFull(r.source, payload); err != nil {
		return err //nolint:wrapcheck // Read must return io.EOF unwrapped.
	}

	r.writeHeader(firstByte, length)
	r.ready.WriteString(r.message.masker.MaskText(string(payload)))
	return nil
}

func (r *frameReader) readPayload(scratch []byte) error {
	n, err := r.source.Read(scratch[:min(uint64(len(scratch)), r.remaining)])
	r.remaining -= uint64(n)
	r.forwardPayload(scratch[:n])
	return err
}

// forwardPayload masks a piece of the current message. It withholds every partial match, however short, until the
// message ends. That delays nothing, because a client cannot use a message before its end.
func (r *frameReader) forwardPayload(piece []byte) {
	r.message.add(piece)
	if r.isFinal && r.remaining == 0 {
		r.ready.Write(r.message.releaseAll())
		return
	}

	masked := r.message.release(r.message.search.partialStart)
	if !r.isFinal && len(masked) > 0 {
		r.writeHeader(r.opcode, uint64(len(masked)))
		r.opcode = opContinuation
	}
	r.ready.Write(masked)
}

func (r *frameReader) writeHeader(firstByte byte, length uint64) {
	header := append(r.ready.AvailableBuffer(), firstByte)
	switch {
	case length <= maxShortLength:
		header = append(header, byte(length))
	case length <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, length16Bit), uint16(length))
	default:
		header = binary.BigEndian.AppendUint64(append(header, length64Bit), length)
	}
	r.ready.Write(header)
}
