package netpolicy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/net/idna"
)

// The limits of DNS, in bytes.
const (
	maxNameLength  = 253
	maxLabelLength = 63
)

var (
	// idnaProfile accepts underscores and doubled hyphens, because real host names contain them.
	idnaProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	// numericLastLabel matches the names that some resolvers would parse as an IP address.
	numericLastLabel = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// ParseHost validates a host name and returns its canonical form: lower-case ASCII with no trailing dot.
func ParseHost(text string) (string, error) {
	name := strings.ToLower(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		ascii, err := idnaProfile.ToASCII(text)
		if err != nil {
			return "", errors.New("it is not a valid internationalized domain name")
		}
		name = ascii
	}
	name = strings.TrimSuffix(name, ".")

	if i := strings.IndexFunc(name, isInvalidInHost); i >= 0 {
		return "", fmt.Errorf("a host name cannot contain %q", name[i])
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength || len(name) > maxNameLength {
			return "", errors.New("the host name, or a part between its dots, is empty or too long")
		}
	}
	if numericLastLabel.MatchString(name) {
		return "", errors.New("it is neither a host name nor an address")
	}
	return name, nil
}

func isInvalidInHost(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_.", r)
}

// ParseHostPattern is like ParseHost, but also accepts the wildcards "*.name" and "*".
func ParseHostPattern(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	rest, hasWildcard := strings.CutPrefix(text, "*.")
	if strings.Contains(rest, "*") {
		return "", errors.New("a * is allowed only at the start of a name, as in *.example.com")
	}

	name, err := ParseHost(rest)
	if err != nil {
		return "", err
	}
	if hasWildcard {
		return "*." + name, nil
	}
	return name, nil
}

// MatchHost reports whether a host name matches a pattern. The pattern "*.example.com" matches subdomains at any
// depth, but not example.com itself. The empty name, which stands for a bare IP address, matches nothing.
func MatchHost(pattern, name string) bool {
	if name == "" {
		return false
	}
	if suffix, hasWildcard := strings.CutPrefix(pattern, "*"); hasWildcard {
		return strings.HasSuffix(name, suffix)
	}
	return pattern == name
}
