package netpolicy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/net/idna"
)

const maxName, maxLabel = 253, 63

var (
	// Underscores and doubled dashes are in real names, so those checks are off.
	international = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	// number is a last label that some resolvers would read as an address.
	number = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// ParseHost reads a name as people type it, and returns it as DNS has it: in
// lower-case ASCII, with no final dot.
func ParseHost(text string) (string, error) {
	name := strings.ToLower(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		var err error
		if name, err = international.ToASCII(text); err != nil {
			return "", errors.New("it is not a valid international name")
		}
	}
	name = strings.TrimSuffix(name, ".")
	if i := strings.IndexFunc(name, func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_.", r) }); i >= 0 {
		return "", fmt.Errorf("a host name cannot hold %q", name[i])
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabel || len(name) > maxName {
			return "", errors.New("the host name, or a part between its dots, is empty or too long")
		}
	}
	if number.MatchString(name) {
		return "", errors.New("it is neither a host name nor an address")
	}
	return name, nil
}

// ParseHostPattern is ParseHost for a name, *.name or *.
func ParseHostPattern(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	rest, wild := strings.CutPrefix(text, "*.")
	if strings.Contains(rest, "*") {
		return "", errors.New("a * stands only at the start of a name, as in *.example.com")
	}
	name, err := ParseHost(rest)
	if wild {
		name = "*." + name
	}
	return name, err
}

// MatchHost reports whether a pattern covers a name. *.name covers every depth below name, and not name itself.
func MatchHost(pattern, name string) bool {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return name != "" && strings.HasSuffix(name, suffix)
	}
	return name != "" && pattern == name
}
