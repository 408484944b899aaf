package llmusage

// role is what a byte is to the body.
type role int

const (
	framing role = iota
	payload
	eventEnd
)

const dataField = "data:"

// frames finds the JSON in a body, which is either all of it or the data of server-sent events.
type frames struct {
	plain, events bool // neither, until the first byte that tells
	column        int  // in this line, up to the end of dataField
	other         bool // this line is a comment or another field
	afterCR       bool
}

func (f *frames) next(b byte) role {
	if !f.plain && !f.events {
		if b <= ' ' || b >= 0x80 { // white space, or a byte order mark
			return framing
		}
		f.plain = b == '{' || b == '['
		f.events = !f.plain
	}
	if f.plain {
		return payload
	}
	afterCR := f.afterCR
	f.afterCR = b == '\r'
	switch {
	case b == '\n' && afterCR:
	case b == '\n' || b == '\r':
		blank := f.column == 0
		f.column = 0
		f.other = false
		if blank {
			return eventEnd
		}
		return payload
	case f.other:
	case f.column == len(dataField):
		return payload
	default:
		f.other = b != dataField[f.column]
		f.column++
	}
	return framing
}
