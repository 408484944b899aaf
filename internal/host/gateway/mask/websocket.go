package mask

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// Parts of a frame's first two bytes, from RFC 6455.
const (
	finalBit      = 0x80
	extensionBits = 0x70
	controlBit    = 0x08
	continuation  = 0x00
	maskedBit     = 0x80
	// A length up to maxShort is in the second byte. The two values above it announce one of 2 or 8 bytes.
	maxShort, twoBytes, eightBytes = 125, 126, 127
)

var errUnreadableFrame = errors.New("a WebSocket frame is malformed or uses an extension, so it cannot be masked")

// WebSocket masks the frames that a server sends. A message keeps its length.
// A message that comes in several frames may be cut at other places, as RFC 6455 lets an intermediary do.
func (r *Reply) WebSocket(source io.Reader) io.Reader {
	return &frames{window: window{reply: r}, source: bufio.NewReader(source)}
}

type frames struct {
	// window is that of the message under way.
	window

	source *bufio.Reader
	ready  bytes.Buffer
	err    error
	// left counts the unread bytes of the present frame, and final says that it is its message's last.
	left  uint64
	final bool
	// opcode is that of the next frame to pass on.
	opcode byte
}

func (f *frames) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 && f.err == nil && len(p) > 0 {
		if f.left == 0 {
			f.err = f.beginFrame()
		}
		// The start of a frame is passed on together with its header, if both have come.
		if f.err == nil && f.left > 0 && (f.ready.Len() == 0 || f.source.Buffered() > 0) {
			f.err = f.readPayload(p)
		}
	}
	if f.ready.Len() == 0 {
		return 0, f.err
	}
	return f.ready.Read(p)
}

func (f *frames) beginFrame() error {
	first, length, err := f.readHeader()
	if err != nil {
		return err
	}
	if first&controlBit != 0 {
		return f.passControl(first, length)
	}
	if opcode := first &^ finalBit; opcode != continuation {
		f.opcode = opcode
	}
	f.left = length
	f.final = first&finalBit != 0
	if f.final {
		f.writeHeader(finalBit|f.opcode, uint64(f.held())+length)
		f.pass(nil)
	}
	return nil
}

func (f *frames) readHeader() (first byte, length uint64, err error) {
	var header [2]byte
	if _, err := io.ReadFull(f.source, header[:]); err != nil {
		return 0, 0, err
	}
	var extended [8]byte
	switch header[1] {
	case twoBytes:
		_, err = io.ReadFull(f.source, extended[6:])
	case eightBytes:
		_, err = io.ReadFull(f.source, extended[:])
	default:
		extended[7] = header[1]
	}
	length = binary.BigEndian.Uint64(extended[:])
	if header[0]&extensionBits != 0 || header[1]&maskedBit != 0 || length > math.MaxInt64 {
		return 0, 0, errUnreadableFrame
	}
	return header[0], length, err
}

// passControl lets a ping overtake what is held back, since the server may be waiting for the answer.
func (f *frames) passControl(first byte, length uint64) error {
	if length > maxShort {
		return errUnreadableFrame
	}
	payload := make([]byte, length)
	if _, err := io.ReadFull(f.source, payload); err != nil {
		return err
	}
	f.writeHeader(first, length)
	f.ready.WriteString(f.reply.Text(string(payload)))
	return nil
}

func (f *frames) readPayload(scratch []byte) error {
	n, err := f.source.Read(scratch[:min(uint64(len(scratch)), f.left)])
	f.left -= uint64(n)
	f.pass(scratch[:n])
	return err
}

// pass holds back all that may start a secret until the message ends, which is before its client can use it.
func (f *frames) pass(piece []byte) {
	f.add(piece)
	if f.final && f.left == 0 {
		f.ready.Write(f.release(len(f.out)))
		f.search.open = len(f.out) // the next message starts afresh
		return
	}
	masked := f.release(f.search.open)
	if !f.final && len(masked) > 0 {
		f.writeHeader(f.opcode, uint64(len(masked)))
		f.opcode = continuation
	}
	f.ready.Write(masked)
}

func (f *frames) writeHeader(first byte, length uint64) {
	header := append(f.ready.AvailableBuffer(), first)
	switch {
	case length <= maxShort:
		header = append(header, byte(length))
	case length <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, twoBytes), uint16(length))
	default:
		header = binary.BigEndian.AppendUint64(append(header, eightBytes), length)
	}
	f.ready.Write(header)
}
