package netpolicy

import (
	"encoding/hex"
	"slices"
	"strings"
)

// pathReading is one way in which a server might interpret a URL path.
//
// Servers disagree on what a path means, so a path is read in up to three ways: strictly, as RFC 3986 says; loosely,
// as the most lenient server does; and with ".." as an ordinary name, as object stores do. A request is allowed only
// if every reading is.
type pathReading struct {
	segments []string
	loose    bool
	// ambiguous is set when the path combines features that servers process in different orders, such as ".." and
	// "%2f". Such a path could lead anywhere.
	ambiguous bool
}

// segmentTerminators are the characters at which some servers truncate a path segment.
const segmentTerminators = ";?#\x00"

// readPath returns the readings of a raw path. The strict reading is first, and the loose reading second.
func readPath(raw string) []pathReading {
	literal := strings.Split(strings.Trim(raw, "/"), "/")
	strict := make([]string, len(literal))
	for i, segment := range literal {
		strict[i] = percentDecode(segment)
	}
	loose := splitLoosely(raw)

	decoded := decodeLoosely(raw)
	hasEncodedSlash := strings.Count(decoded, "/") > strings.Count(raw, "/")
	hasAmbiguousDots := slices.Contains(loose, "..") && !slices.Equal(loose, literal)
	ambiguous := hasAmbiguousDots || (hasEncodedSlash && strings.ContainsAny(decoded, segmentTerminators))

	readings := []pathReading{
		{segments: resolveDots(strict), ambiguous: ambiguous},
		{segments: resolveDots(loose), ambiguous: ambiguous, loose: true},
	}
	if slices.Contains(strict, "..") {
		readings = append(readings, pathReading{segments: strict, ambiguous: ambiguous})
	}
	return readings
}

// percentDecode removes one layer of percent-encoding. Unlike url.PathUnescape, it keeps invalid escapes as they are.
func percentDecode(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}

	var out []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if decoded, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				out = append(out, decoded...)
				i += 2
				continue
			}
		}
		out = append(out, text[i])
	}
	return string(out)
}

// decodeLoosely decodes a path three times, as a chain of proxies might, and treats backslashes as slashes.
func decodeLoosely(text string) string {
	for range 3 {
		text = percentDecode(text)
	}
	return strings.ReplaceAll(text, `\`, "/")
}

// splitLoosely returns the non-empty segments of a path as the most lenient server would see them.
func splitLoosely(raw string) []string {
	var segments []string
	for segment := range strings.SplitSeq(decodeLoosely(raw), "/") {
		if end := strings.IndexAny(segment, segmentTerminators); end >= 0 {
			segment = segment[:end]
		}
		segment = strings.TrimSpace(segment)
		if segment != "" {
			segments = append(segments, segment)
		}
	}
	return segments
}

// resolveDots drops empty and "." segments, and lets each ".." remove the segment before it.
func resolveDots(segments []string) []string {
	var resolved []string
	for _, segment := range segments {
		switch segment {
		case "", ".":
		case "..":
			resolved = resolved[:max(len(resolved)-1, 0)]
		default:
			resolved = append(resolved, segment)
		}
	}
	return resolved
}
