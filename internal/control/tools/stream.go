package tools

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// maxResultSize is how many bytes of output a result normally has.
	maxResultSize = 16_000
	// maxPageSize is how many bytes a result has when the model asks for a part of a file or stream.
	maxPageSize = 32_000
	// maxCutShift is how many bytes a cut may drop in order to fall between two lines.
	maxCutShift = 200
)

// stream is output that can be read by offset.
type stream struct {
	// ref is the arguments with which read_output reads this stream.
	ref string
	// start is above 0 if the guest no longer has the beginning of the stream.
	start, end int64
	read       func(offset, length int64) ([]byte, error)
}

func memoryStream(ref string, data []byte) stream {
	read := func(offset, length int64) ([]byte, error) { return data[offset : offset+length], nil }
	return stream{ref: ref, end: int64(len(data)), read: read}
}

// size returns how many bytes can still be read.
func (s stream) size() int64 { return s.end - s.start }

// excerpt returns the whole stream if it fits in limit bytes. Otherwise it returns the two ends, and tells the model
// how to read the middle.
func (s stream) excerpt(limit int64) (string, error) {
	if s.start == 0 && s.end <= limit {
		all, err := s.read(0, s.end)
		return terminalText(all), err
	}

	length := min(limit/2, s.size())
	tail, err := s.read(s.end-length, length)
	if err != nil {
		return "", err
	}
	tail = trimCutStart(tail)
	if s.start > 0 {
		// The oldest bytes are not shown, because a flood of output would drop them before they could be fetched.
		const remark = "[This is the end of %d bytes. Bytes from offset %d on can still be read with read_output(%s).]\n"
		return fmt.Sprintf(remark, s.end, s.start, s.ref) + terminalText(tail), nil
	}

	head, err := s.read(0, length)
	if err != nil {
		return "", err
	}
	head = trimCutEnd(head)
	omitted := s.end - int64(len(head)+len(tail))
	remark := fmt.Sprintf("[%d bytes are cut here. Read them with read_output(%s, offset=%d).]", omitted, s.ref, len(head))
	return strings.TrimSuffix(terminalText(head), "\n") + "\n" + remark + "\n" + terminalText(tail), nil
}

// page returns a part of the stream, and tells the model how to read the next part.
func (s stream) page(offset int64) (string, error) {
	if offset > s.end {
		return "", modelErrorf("The offset %d is past the end of that output, which has %d bytes. Give a smaller offset.",
			offset, s.end)
	}
	offset = max(offset, s.start)
	data, err := s.read(offset, min(maxPageSize, s.end-offset))
	if err != nil {
		return "", err
	}

	next := ""
	if offset+int64(len(data)) < s.end {
		data = trimCutEnd(data)
		next = fmt.Sprintf(" Go on with offset=%d.", offset+int64(len(data)))
	}
	remark := fmt.Sprintf("[Bytes %d to %d of %d.%s]", offset, offset+int64(len(data)), s.end, next)
	return strings.TrimSuffix(terminalText(data), "\n") + "\n" + remark, nil
}

// trimCutEnd tidies the text before a cut. The result ends with a whole line if a line ends nearby, and otherwise with
// a whole character.
func trimCutEnd(data []byte) []byte {
	if i := bytes.LastIndexByte(data, '\n'); i >= 0 && i >= len(data)-maxCutShift {
		return data[:i+1]
	}
	for i := max(len(data)-utf8.UTFMax+1, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

// trimCutStart does the same for the text after a cut.
func trimCutStart(data []byte) []byte {
	if i := bytes.IndexByte(data, '\n'); i >= 0 && i < min(maxCutShift, len(data)-1) {
		return data[i+1:]
	}
	for range utf8.UTFMax - 1 {
		if len(data) == 0 || utf8.RuneStart(data[0]) {
			break
		}
		data = data[1:]
	}
	return data
}

var (
	// escapeSequence matches a terminal's control sequences (CSI and OSC), such as those for colours and titles.
	escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))`)
	// overwrittenText matches what a progress bar has drawn over after a carriage return, and the next character.
	overwrittenText = regexp.MustCompile(`[^\n]*\r([^\r\n])`)
)

// terminalText returns the text that a terminal would show for a program's output.
func terminalText(data []byte) string {
	data = escapeSequence.ReplaceAll(data, nil)
	data = overwrittenText.ReplaceAll(data, []byte("$1"))
	return validText(bytes.ReplaceAll(data, []byte("\r"), nil))
}

// validText replaces invalid UTF-8 and NUL bytes, which a model's API may refuse.
func validText(data []byte) string {
	return strings.ReplaceAll(strings.ToValidUTF8(string(data), "\ufffd"), "\x00", "\ufffd")
}
