package llmusage

import "unicode/utf8"

// byteClass says what a byte of the body is for.
type byteClass int

const (
	framingByte byteClass = iota
	payloadByte
	// eventEnd is the line break of the blank line that ends a server-sent event.
	eventEnd
)

type bodyFormat int

const (
	formatUnknown bodyFormat = iota
	formatJSON
	formatEvents
)

const dataField = "data:"

// framer finds the JSON in a body, which is either the whole body or the data fields of server-sent events.
type framer struct {
	format bodyFormat
	// column is the position in the current line. It stops counting at the end of dataField.
	column int
	// skipLine is set if the current line is a comment, or a field other than data.
	skipLine bool
	afterCR  bool
}

func (f *framer) classify(b byte) byteClass {
	if f.format == formatUnknown {
		if b <= ' ' || b >= utf8.RuneSelf { // Skip white space and a byte order mark.
			return framingByte
		}
		f.format = formatEvents
		if b == '{' || b == '[' {
			f.format = formatJSON
		}
	}

	if f.format == formatJSON {
		return payloadByte
	}
	return f.classifyInEvents(b)
}

func (f *framer) classifyInEvents(b byte) byteClass {
	endsCRLF := f.afterCR && b == '\n'
	f.afterCR = b == '\r'

	switch {
	case endsCRLF:
		return framingByte
	case b == '\n' || b == '\r':
		return f.endLine()
	case f.skipLine:
		return framingByte
	case f.column == len(dataField):
		return payloadByte
	}
	f.skipLine = b != dataField[f.column]
	f.column++
	return framingByte
}

func (f *framer) endLine() byteClass {
	isBlank := f.column == 0
	f.column = 0
	f.skipLine = false
	if isBlank {
		return eventEnd
	}
	return payloadByte
}
