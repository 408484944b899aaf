package netpolicy

import (
	"errors"
	"slices"
	"strings"
)

// pathPattern is the path in a rule. A final * matches the rest of the path, and any other * matches within one
// segment. The zero value matches every path.
type pathPattern struct {
	text string
	// strict and loose have one glob per segment, for the readings of the same names.
	strict, loose []glob
	// isPrefix is set if the pattern ends in *, and so also matches paths with more segments.
	isPrefix bool
}

// glob is a pattern for one segment, split at its wildcards.
type glob []string

// wildcardMarker replaces * while a pattern is percent-decoded, so that %2A remains a literal asterisk.
const wildcardMarker = "\uffff"

func parsePathPattern(text string) (pathPattern, error) {
	if strings.HasSuffix(text, "/") {
		text += "*"
	}
	for strings.Contains(text, "**") || strings.Contains(text, "//") {
		text = strings.NewReplacer("**", "*", "//", "/").Replace(text)
	}
	if text == "" || text == "/*" {
		return pathPattern{}, nil
	}

	isDots := func(segment string) bool { return segment == "." || segment == ".." }
	if slices.ContainsFunc(splitLoosely(text), isDots) || strings.Contains(decodeLoosely(text), wildcardMarker) {
		return pathPattern{}, errors.New("a rule's path cannot contain . or .. segments")
	}

	readings := readPath(strings.ReplaceAll(strings.TrimSuffix(text, "/*"), "*", wildcardMarker))
	return pathPattern{
		text:     text,
		strict:   globsOf(readings[0]),
		loose:    globsOf(readings[1]),
		isPrefix: strings.HasSuffix(text, "*"),
	}, nil
}

func globsOf(reading pathReading) []glob {
	var globs []glob
	for _, segment := range reading.segments {
		globs = append(globs, strings.Split(segment, wildcardMarker))
	}
	return globs
}

func (p pathPattern) matchesAll() bool { return p.text == "" }

// matches reports whether one reading of a path matches the pattern. The pattern of a deny rule also matches every
// ambiguous path, and it ignores case because many servers do.
func (p pathPattern) matches(path pathReading, deny bool) bool {
	if p.matchesAll() {
		return true
	}
	if path.ambiguous {
		return deny
	}

	globs := p.strict
	if path.loose {
		globs = p.loose
	}
	if len(path.segments) < len(globs) {
		return false
	}
	if len(path.segments) > len(globs) && !p.isPrefix {
		return false
	}
	for i, segmentGlob := range globs {
		if !segmentGlob.matches(path.segments[i], deny) {
			return false
		}
	}
	return true
}

func (g glob) matches(segment string, ignoreCase bool) bool {
	normalize := func(text string) string {
		if ignoreCase {
			return strings.ToLower(text)
		}
		return text
	}

	rest, found := strings.CutPrefix(normalize(segment), normalize(g[0]))
	if !found {
		return false
	}
	if len(g) == 1 {
		return rest == ""
	}
	for _, literal := range g[1 : len(g)-1] {
		_, rest, found = strings.Cut(rest, normalize(literal))
		if !found {
			return false
		}
	}
	return strings.HasSuffix(rest, normalize(g[len(g)-1]))
}
