package taskfile

import (
	"encoding/json/jsontext"
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"
)

// remark is a comment, or the fence around text that was copied from a chat.
const remark = "(?:#|//|```).*"

var (
	// A bracket alone does not tell, since the title of a table may start with one.
	startOfJSON = regexp.MustCompile(`^(?:\s|` + remark + `\n)*(?:\{|\[\s*[{\]])`)
	// Files that were joined have byte order marks in the middle.
	betweenRows = regexp.MustCompile(`^(?:[\s,\x{feff}]|` + remark + `)*`)
)

// jsonRecords yields the objects of a text, which follow one another or are in an array.
func jsonRecords(text string) iter.Seq[record] {
	return func(yield func(record) bool) {
		at := cursor{text, 1}
		arrayLine := 0
		bad := 0
		for bad <= maxBadRows {
			at.skip(len(betweenRows.FindString(at.rest)))
			switch {
			case at.rest == "":
				if arrayLine > 0 {
					yield(record{line: arrayLine, err: invalid("the array has no closing ]").WithHint("check that the file is whole")})
				}
				return
			case at.rest[0] == '[' && arrayLine == 0:
				arrayLine = at.line
				at.skip(1)
				continue
			case at.rest[0] == ']' && arrayLine > 0:
				arrayLine = 0
				at.skip(1)
				continue
			}
			raw, err := jsontext.NewDecoder(strings.NewReader(at.rest)).ReadValue()
			if err == nil {
				if !yield(jsonRecord(at.line, raw)) {
					return
				}
				at.skip(len(raw))
				continue
			}
			// Only an object at the very start of a line is surely the next row.
			next := strings.Index(at.rest, "\n{")
			if !yield(badJSON(at, next, err)) || next < 0 {
				return
			}
			at.skip(next)
			bad++
		}
	}
}

func jsonRecord(line int, raw jsontext.Value) record {
	keys, values, err := value{raw: raw}.members()
	if err != nil {
		return record{line: line, err: invalid("the row is not a JSON object").WithHint(`write it like {"id": "a", "command": "make test"}`)}
	}
	matched, err := match(keys)
	if err != nil {
		return record{line: line, err: err}
	}
	return newRecord(line, keys, matched, values)
}

// badJSON names the line of the mistake, or the row's first if the row runs on into the next.
func badJSON(at cursor, next int, err error) record {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) || next >= 0 && int(syntax.ByteOffset) > next {
		return record{line: at.line, err: invalid("the JSON does not end").WithHint("close its quotes and brackets")}
	}
	at.skip(int(syntax.ByteOffset))
	return record{line: at.line, err: syntaxError(err)}
}

func syntaxError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return invalid("the key %.40q is repeated", syntax.JSONPointer.LastToken()).WithHint("keep one")
		}
		err = syntax.Err
	}
	return invalid("bad JSON: %v", err).WithHint("look for a missing or trailing comma, a single quote or a lone backslash")
}
