package taskfile

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"strings"
)

// value is either valid JSON or the text of a CSV cell.
type value struct {
	raw  jsontext.Value
	cell string
}

// startOfCellJSON also matches Python's lists and dicts, so that they are refused and not taken for paths.
var startOfCellJSON = regexp.MustCompile(`^(?:\{\s*["'}]|\[\s*["'{\]])`)

func (v value) isCell() bool { return v.raw == nil }

func (v value) kind() jsontext.Kind { return v.raw.Kind() }

// empty is what tools write for a field that has no value.
func (v value) empty() bool {
	return v.isCell() && v.cell == "" || v.kind() == 'n' || string(v.raw) == `""`
}

func (v value) equal(other value) bool { return v.cell == other.cell && bytes.Equal(v.raw, other.raw) }

func (v value) wrongType(want string) error {
	kind := map[jsontext.Kind]string{'"': "a string", '0': "a number", '[': "a list", '{': "an object"}[v.kind()]
	if kind == "" {
		kind = string(v.raw)
	}
	return invalid("found %s", kind).WithHint("give %s", want)
}

// text returns a string or a cell.
func (v value) text() (text string, err error) {
	switch {
	case v.isCell():
		return v.cell, nil
	case v.kind() != '"':
		return "", v.wrongType("a string")
	}
	err = json.Unmarshal(v.raw, &text)
	return text, err
}

// name is text without padding. A number stays as it was written, so that a long one loses no digits.
func (v value) name() (string, error) {
	if v.kind() == '0' {
		return string(v.raw), nil
	}
	text, err := v.text()
	return strings.TrimSpace(text), err
}

// unpack returns the JSON in a cell that has a list or an object, and any other value as it is.
func (v value) unpack() (value, error) {
	if !startOfCellJSON.MatchString(v.cell) {
		return v, nil
	}
	var raw jsontext.Value
	if err := json.Unmarshal([]byte(v.cell), &raw); err != nil {
		return v, syntaxError(err)
	}
	return value{raw: raw}, nil
}

// items returns those of a list, or of a cell with line ends or semicolons between them. Anything else is one item.
func (v value) items() (items []value, err error) {
	switch {
	case v.isCell():
		for cell := range strings.FieldsFuncSeq(v.cell, func(c rune) bool { return c == '\n' || c == ';' }) {
			if !blank(cell) {
				items = append(items, value{cell: strings.TrimSpace(cell)})
			}
		}
	case v.kind() == '[':
		var list []jsontext.Value
		err = json.Unmarshal(v.raw, &list)
		for _, raw := range list {
			items = append(items, value{raw: raw})
		}
	default:
		items = []value{v}
	}
	return items, err
}

// members returns those of an object, in order.
func (v value) members() (keys []string, values []value, err error) {
	if v.kind() != '{' {
		return nil, nil, v.wrongType("an object")
	}
	d := jsontext.NewDecoder(bytes.NewReader(v.raw))
	if _, err := d.ReadToken(); err != nil {
		return nil, nil, err
	}
	for d.PeekKind() != '}' {
		key, err := d.ReadToken()
		if err != nil {
			return nil, nil, err
		}
		keys = append(keys, key.String())
		raw, err := d.ReadValue()
		if err != nil {
			return nil, nil, err
		}
		values = append(values, value{raw: raw.Clone()})
	}
	return keys, values, nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
