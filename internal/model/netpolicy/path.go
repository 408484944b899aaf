package netpolicy

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// Servers disagree on what a path means. So a path is read strictly, as RFC 3986
// says, as loosely as any server does, and with .. as a plain name, as object
// stores take it. Every reading must be allowed.
type path struct {
	loose    bool
	segments []string
	// murky is set when two things meet that servers undo in different orders,
	// such as .. and %2f, so that the path could lead anywhere.
	murky bool
}

// segmentEnds are the characters at which some server cuts a segment short.
const segmentEnds = ";?#\x00"

func readPath(raw string) []path {
	plain := strings.Split(strings.Trim(raw, "/"), "/")
	strict := make([]string, len(plain))
	for i, segment := range plain {
		strict[i] = decode(segment)
	}
	loose := splitLoosely(raw)
	hiddenSlash := strings.Count(loosen(raw), "/") > strings.Count(raw, "/")
	murky := slices.Contains(loose, "..") && !slices.Equal(loose, plain) || hiddenSlash && strings.ContainsAny(loosen(raw), segmentEnds)
	readings := []path{{segments: resolveDots(strict), murky: murky}, {loose: true, segments: resolveDots(loose), murky: murky}}
	if slices.Contains(strict, "..") {
		readings = append(readings, path{segments: strict, murky: murky})
	}
	return readings
}

// decode undoes percent-encoding once, and leaves alone what is not valid.
func decode(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var out []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if b, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				out = append(out, b...)
				i = i + 2
				continue
			}
		}
		out = append(out, text[i])
	}
	return string(out)
}

// loosen decodes as often as a chain of servers might.
func loosen(text string) string { return strings.ReplaceAll(decode(decode(decode(text))), `\`, "/") }

func splitLoosely(raw string) []string {
	var segments []string
	for segment := range strings.SplitSeq(loosen(raw), "/") {
		if end := strings.IndexAny(segment, segmentEnds); end >= 0 {
			segment = segment[:end]
		}
		segment = strings.TrimSpace(segment)
		if segment != "" {
			segments = append(segments, segment)
		}
	}
	return segments
}

func resolveDots(segments []string) []string {
	var out []string
	for _, segment := range segments {
		switch segment {
		case "", ".":
		case "..":
			out = out[:max(len(out)-1, 0)]
		default:
			out = append(out, segment)
		}
	}
	return out
}

// pattern is the path of a rule. A final * matches all that follows, and any
// other stays within its segment. The zero pattern matches every path.
type pattern struct {
	text string
	// strict and loose have a glob for each segment.
	strict, loose []glob
	open          bool
}

// glob is the text between a segment's stars.
type glob []string

// star stands for * while a pattern is decoded, so that %2A stays a plain character.
const star = "\uffff"

func parsePattern(text string) (pattern, error) {
	if strings.HasSuffix(text, "/") {
		text += "*"
	}
	for strings.Contains(text, "**") || strings.Contains(text, "//") {
		text = strings.NewReplacer("**", "*", "//", "/").Replace(text)
	}
	if text == "" || text == "/*" {
		return pattern{}, nil
	}
	if slices.ContainsFunc(splitLoosely(text), func(s string) bool { return s == "." || s == ".." }) || strings.Contains(loosen(text), star) {
		return pattern{}, errors.New("a rule's path cannot have . or .. in it")
	}
	p := pattern{text: text, open: strings.HasSuffix(text, "*")}
	readings := readPath(strings.ReplaceAll(strings.TrimSuffix(text, "/*"), "*", star))
	for i, globs := range []*[]glob{&p.strict, &p.loose} {
		for _, segment := range readings[i].segments {
			*globs = append(*globs, strings.Split(segment, star))
		}
	}
	return p, nil
}

// matches ignores case in a rule that denies, since many servers do.
func (p pattern) matches(path path, deny bool) bool {
	if p.text == "" || path.murky {
		return p.text == "" || deny
	}
	globs := p.strict
	if path.loose {
		globs = p.loose
	}
	if len(path.segments) < len(globs) || len(path.segments) > len(globs) && !p.open {
		return false
	}
	for i, g := range globs {
		if !g.matches(path.segments[i], deny) {
			return false
		}
	}
	return true
}

func (g glob) matches(text string, fold bool) bool {
	piece := func(i int) string { return g[i] }
	if fold {
		text = strings.ToLower(text)
		piece = func(i int) string { return strings.ToLower(g[i]) }
	}
	text, ok := strings.CutPrefix(text, piece(0))
	if len(g) == 1 {
		return ok && text == ""
	}
	for i := 1; ok && i < len(g)-1; i++ {
		_, text, ok = strings.Cut(text, piece(i))
	}
	return ok && strings.HasSuffix(text, piece(len(g)-1))
}
