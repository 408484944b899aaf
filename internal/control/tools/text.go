package tools

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// maxShown is how many bytes of output a result has, and maxPage how many of a part that was asked for.
	maxShown = 16_000
	maxPage  = 32_000
	// slack is how much a cut gives up to fall between lines.
	slack = 200
)

// stream is output that can be read by offset.
type stream struct {
	// name is how read_output is asked for it.
	name string
	// start is above 0 if its beginning is no longer kept.
	start, end int64
	read       func(offset, length int64) ([]byte, error)
}

func streamOf(name string, data []byte) stream {
	return stream{name: name, end: int64(len(data)), read: func(offset, length int64) ([]byte, error) { return data[offset : offset+length], nil }}
}

// excerpt returns all of a stream, or else its two ends and how to read the middle.
func (s stream) excerpt(room int64) (string, error) {
	if s.start == 0 && s.end <= room {
		all, err := s.read(0, s.end)
		return readable(all), err
	}
	length := min(room/2, s.end-s.start)
	tail, err := s.read(s.end-length, length)
	if err != nil {
		return "", err
	}
	tail = trimStart(tail)
	// The oldest bytes of a flood go faster than they can be asked for.
	if s.start > 0 {
		return fmt.Sprintf("[This is the end of %d bytes. Those from %d on are still kept, for read_output(%s) with an offset.]\n%s", s.end, s.start, s.name, readable(tail)), nil
	}
	head, err := s.read(0, length)
	head = trimEnd(head)
	return fmt.Sprintf("%s\n[%d bytes are cut here. Read them with read_output(%s, offset=%d).]\n%s",
		strings.TrimSuffix(readable(head), "\n"), s.end-int64(len(head)+len(tail)), s.name, len(head), readable(tail)), err
}

// page returns a part of a stream, and how to go on.
func (s stream) page(offset int64) (string, error) {
	if offset > s.end {
		return "", mistakef("The offset %d is past the end of that output, which has %d bytes. Give a smaller one.", offset, s.end)
	}
	offset = max(offset, s.start)
	data, err := s.read(offset, min(maxPage, s.end-offset))
	next := ""
	if offset+int64(len(data)) < s.end {
		data = trimEnd(data)
		next = fmt.Sprintf(" Go on with offset=%d.", offset+int64(len(data)))
	}
	return fmt.Sprintf("%s\n[Bytes %d to %d of %d.%s]", strings.TrimSuffix(readable(data), "\n"), offset, offset+int64(len(data)), s.end, next), err
}

// trimEnd ends text that has been cut at a line's end if one is near, and else at a character's.
func trimEnd(data []byte) []byte {
	if i := bytes.LastIndexByte(data, '\n'); i >= 0 && i >= len(data)-slack {
		return data[:i+1]
	}
	for i := max(len(data)-utf8.UTFMax+1, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

// trimStart is trimEnd for the other side of a cut.
func trimStart(data []byte) []byte {
	if i := bytes.IndexByte(data, '\n'); i >= 0 && i < min(slack, len(data)-1) {
		return data[i+1:]
	}
	for i := 1; i < utf8.UTFMax && len(data) > 0 && !utf8.RuneStart(data[0]); i++ {
		data = data[1:]
	}
	return data
}

var (
	escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))`)
	// redrawn is what a progress bar has drawn over.
	redrawn = regexp.MustCompile(`[^\n]*\r([^\r\n])`)
)

// readable leaves of output what a terminal would show.
func readable(data []byte) string {
	data = redrawn.ReplaceAll(escapes.ReplaceAll(data, nil), []byte("$1"))
	return valid(bytes.ReplaceAll(data, []byte("\r"), nil))
}

// valid replaces what a model's API may refuse.
func valid(data []byte) string {
	return strings.ReplaceAll(strings.ToValidUTF8(string(data), "\ufffd"), "\x00", "\ufffd")
}

// listing is lines that stop at maxShown.
type listing struct {
	strings.Builder

	full bool
}

func (l *listing) add(line string) {
	l.full = l.full || l.Len()+len(line) > maxShown
	if !l.full {
		l.WriteString(line + "\n")
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
