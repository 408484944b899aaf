package taskfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

const (
	maxTitleLines = 100
	maxHeader     = 64 << 10
)

// table reads the rows of CSV from a place in a text.
type table struct {
	cursor
	comma  rune
	buffer *bufio.Reader
}

// csvRecords yields the rows below the header.
func csvRecords(text string) iter.Seq[record] {
	return func(yield func(record) bool) {
		if blank(text) {
			return
		}
		t, ok := findHeader(text)
		if !ok {
			yield(record{line: 1, err: invalid("this is neither JSON objects nor CSV with a header").WithHint("start it with a row like id,command or id,prompt")})
			return
		}
		line := t.line
		header, _ := t.next() // findHeader has read it once
		matched, err := match(header)
		if err != nil {
			yield(record{line: line, err: err})
			return
		}
		keys := slices.Clone(header)
		for i, key := range keys {
			if key == "" {
				keys[i] = fmt.Sprintf("column %d", i+1)
			}
		}
		for t.skipEmptyLines(); t.rest != ""; t.skipEmptyLines() {
			rec := record{line: t.line}
			cells, err := t.next()
			switch {
			case err != nil:
				// After a broken quote there is no telling where the next row starts.
				rec.err = invalid("a quote is not closed, or is in the middle of a cell").WithHint(`put the whole cell in quotes, and write each " in it as ""`)
				t.rest = ""
			case len(cells) == 0 || slices.Equal(cells, header): // files that were joined repeat the header
				continue
			case len(cells) == 1 && cells[0] == "```": // the end of text that was copied from a chat
				continue
			case len(cells) > len(header):
				rec.err = invalid("the row has %d cells, and the header only %d", len(cells), len(header)).WithHint("put a cell that has a %q in double quotes", t.comma)
			default:
				values := make([]value, len(cells))
				for i, cell := range cells {
					values[i] = value{cell: cell}
				}
				rec = newRecord(rec.line, keys, matched, values)
			}
			if !yield(rec) {
				return
			}
		}
	}
}

// findHeader returns the table at the first line that names an id and a command or a prompt, with whichever
// separator it takes. That passes over titles and a sep= line. Failing that, the closest line gives the best errors.
func findHeader(text string) (best table, found bool) {
	t := table{cursor: cursor{text, 1}, buffer: bufio.NewReader(nil)}
	most := 0
	for range maxTitleLines {
		t.skipEmptyLines()
		for _, t.comma = range ",;\t" {
			trial := t
			if len(trial.rest) > maxHeader {
				trial.rest = trial.rest[:strings.LastIndexByte(trial.rest[:maxHeader], '\n')+1]
			}
			cells, _ := trial.next()
			named := map[string]bool{}
			for _, cell := range cells {
				named[fieldOf(cell)] = true
			}
			delete(named, "")
			if named["id"] && (named["command"] || named["prompt"]) {
				return t, true
			}
			if len(named) > most {
				best = t
				most = len(named)
			}
		}
		t.skip(len(t.firstLine()))
	}
	return best, most > 0
}

func (t *table) skipEmptyLines() { t.skip(len(t.rest) - len(strings.TrimLeft(t.rest, "\n"))) }

// next returns a row's cells without their padding, and without the empty ones at its end.
func (t *table) next() ([]string, error) {
	cells, size, err := t.parse(t.rest, false)
	if line := t.firstLine(); errors.Is(err, csv.ErrBareQuote) && pairedQuotes(line) {
		// People type echo "hi" with no quotes around it. That is safe to take while no separator cuts a pair.
		if lax, n, laxErr := t.parse(line, true); laxErr == nil && pairedQuotes(lax...) {
			cells = lax
			size = n
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	t.skip(size)
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, nil
}

func (t *table) parse(text string, lax bool) (cells []string, size int, err error) {
	t.buffer.Reset(strings.NewReader(text))
	r := csv.NewReader(t.buffer)
	// Trimming would take the tabs of empty cells for padding.
	r.Comma = t.comma
	r.LazyQuotes = lax
	r.TrimLeadingSpace = t.comma != '\t'
	cells, err = r.Read()
	return cells, int(r.InputOffset()), err
}

func pairedQuotes(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return strings.Count(text, `"`)%2 != 0 })
}
