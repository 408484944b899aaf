package netpolicy

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const (
	// MaxRules is the largest number of rules in one list.
	MaxRules = 1000

	maxRuleLength       = 2048
	maxRepositoryLength = 200
)

var (
	methodList     = regexp.MustCompile(`^[A-Za-z]+(\s*,\s*[A-Za-z]+)*\s+`)
	repositoryName = regexp.MustCompile(`^[A-Za-z0-9][\w-]*/[\w.-]*\w[\w.-]*$`)
	knownMethods   = []string{
		"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY",
		"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "PURGE",
	}
)

// Parse parses a rule as a user would type it. An error names the column at which the rule is wrong.
func Parse(text string) (Rule, error) {
	trimmed := strings.TrimRightFunc(text, unicode.IsSpace)
	p := parser{rest: trimmed}
	rule, err := p.parseRule()
	if err != nil {
		consumed := trimmed[:len(trimmed)-len(p.rest)]
		return Rule{}, syntaxError(text, utf8.RuneCountInString(consumed)+1, err)
	}

	// Rules are stored as text, and a stored rule that did not parse would make its whole record unreadable.
	if stored := rule.String(); stored != text && !isCanonical(stored) {
		return Rule{}, syntaxError(text, 1, fmt.Errorf("it would be stored as %.80q, which is not the same rule", stored))
	}
	return rule, nil
}

// isCanonical reports whether text parses to a rule that is written as the same text.
func isCanonical(text string) bool {
	p := parser{rest: text}
	rule, err := p.parseRule()
	return err == nil && rule.String() == text
}

func syntaxError(text string, column int, cause error) error {
	const examples = `example.com, *.example.com, "GET,HEAD example.com/api/*", tcp://db.example.com:5432, 203.0.113.0/24`
	return errdefs.New(errdefs.Invalid, "the rule %.120q is wrong at column %d: %v", text, column, cause).
		WithHint("write it like %s or one of %s", examples, strings.Join(Presets, ", "))
}

// ParseAll parses the list of rules in a request's field. An error names the field and the index of the bad rule.
func ParseAll(field string, texts []string) ([]Rule, error) {
	if len(texts) > MaxRules {
		return nil, errdefs.New(errdefs.Invalid, "%s has %d rules", field, len(texts)).WithHint("give at most %d", MaxRules)
	}

	rules := make([]Rule, len(texts))
	for i, text := range texts {
		rule, err := Parse(text)
		if err != nil {
			return nil, ErrorAtIndex(field, i, err)
		}
		rules[i] = rule
	}
	return rules, nil
}

// ErrorAtIndex returns a copy of err whose message starts with "field[index]: ".
func ErrorAtIndex(field string, index int, err error) error {
	prefixed := *errdefs.From(err)
	prefixed.Message = fmt.Sprintf("%s[%d]: %s", field, index, prefixed.Message)
	return &prefixed
}

// parser consumes the text of one rule. After an error, rest starts at the part that is wrong.
type parser struct{ rest string }

// accept consumes prefix, ignoring case, and reports whether it was there.
func (p *parser) accept(prefix string) bool {
	if len(p.rest) < len(prefix) || !strings.EqualFold(p.rest[:len(prefix)], prefix) {
		return false
	}
	p.rest = p.rest[len(prefix):]
	return true
}

// peekUntil returns the text before the first of the delimiters, without consuming it.
func (p *parser) peekUntil(delimiters string) string {
	if end := strings.IndexAny(p.rest, delimiters); end >= 0 {
		return p.rest[:end]
	}
	return p.rest
}

func (p *parser) parseRule() (Rule, error) {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	if p.rest == "" {
		return Rule{}, errors.New("it is empty")
	}
	if len(p.rest) > maxRuleLength {
		return Rule{}, fmt.Errorf("it is longer than %d bytes", maxRuleLength)
	}

	methods, err := p.parseMethods()
	if err != nil {
		return Rule{}, err
	}
	if i := strings.IndexFunc(p.rest, isInvalidInTarget); i >= 0 {
		p.rest = p.rest[i:]
		return Rule{}, errors.New("a space or control character is not allowed here; give each rule separately")
	}

	rule := Rule{methods: methods}
	target := p.rest
	if err := p.parseTarget(&rule); err != nil {
		return Rule{}, err
	}
	if rule.kind != kindHTTP && len(methods) > 0 {
		p.rest = target
		return Rule{}, errors.New("methods can only be used with a host name")
	}
	return rule, nil
}

func isInvalidInTarget(r rune) bool {
	return unicode.IsSpace(r) || unicode.IsControl(r) || r == utf8.RuneError
}

// parseMethods consumes an optional list such as "GET,HEAD " and returns its methods, sorted and distinct.
func (p *parser) parseMethods() ([]string, error) {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) }

	var methods []string
	for word := range strings.FieldsFuncSeq(methodList.FindString(p.rest), isSeparator) {
		method := strings.ToUpper(word)
		if !slices.Contains(knownMethods, method) {
			return nil, fmt.Errorf("%.20q is not an HTTP method", word)
		}
		methods = append(methods, method)
		p.rest = strings.TrimLeft(p.rest[len(word):], ", \t\r\n\f")
	}
	slices.Sort(methods)
	return slices.Compact(methods), nil
}

// parseTarget parses everything after the methods.
func (p *parser) parseTarget(rule *Rule) error {
	name := strings.ToLower(p.rest)
	if slices.Contains(Presets, name) {
		rule.kind = kindPreset
		rule.host = name
		return nil
	}
	if name == ProviderTools {
		rule.kind = kindProviderTools
		rule.host = name
		return nil
	}
	if p.accept("github:") {
		return p.parseRepository(rule)
	}
	if address, err := netip.ParseAddr(p.peekUntil("/")); err == nil {
		return p.parseRange(rule, address)
	}
	return p.parseEndpoint(rule)
}

// parseEndpoint parses [SCHEME://]HOST[:PORT][/PATH].
func (p *parser) parseEndpoint(rule *Rule) error {
	rule.kind = kindHTTP
	isURL := p.accept("https://") || p.accept("http://") || p.accept("wss://") || p.accept("ws://")
	if !isURL && p.accept("tcp://") {
		rule.kind = kindTunnel
	}
	if strings.HasPrefix(p.rest[len(p.peekUntil(":/")):], "://") {
		return errors.New("the scheme must be https, http, wss, ws or tcp")
	}
	if strings.Contains(p.peekUntil("/?#"), "@") {
		return errors.New("a rule cannot contain a user or password; store credentials with `paddock secret set`")
	}

	start := p.rest
	if err := p.parseHost(rule); err != nil {
		return err
	}
	if err := p.parsePort(rule); err != nil {
		return err
	}
	looksLikePreset := rule.port == defaultPorts && rule.host != "*" && !strings.Contains(rule.host, ".")
	if looksLikePreset && rule.kind == kindHTTP && !isURL {
		p.rest = start
		return errors.New("there is no such preset; for a host whose name has no dot, add its port")
	}
	if err := p.parsePath(rule, isURL); err != nil {
		return err
	}

	switch {
	case rule.prefix.IsValid() && rule.port == defaultPorts:
		rule.kind = kindRange
	case rule.prefix.IsValid():
		rule.kind = kindTunnel
	case looksLikePreset:
		rule.port = anyPort // Without a port, the stored rule would be read back as a preset.
	}
	return nil
}

func (p *parser) parseHost(rule *Rule) error {
	text := p.peekUntil(":/?#")
	if strings.HasPrefix(text, "[") {
		text = p.rest[:strings.IndexByte(p.rest, ']')+1]
	}

	if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		address = address.Unmap().WithZone("")
		rule.prefix = netip.PrefixFrom(address, address.BitLen())
	} else {
		host, err := ParseHostPattern(text)
		if err != nil {
			return err
		}
		rule.host = host
	}
	p.rest = p.rest[len(text):]
	return nil
}

func (p *parser) parsePort(rule *Rule) error {
	if !p.accept(":") {
		if rule.kind == kindTunnel {
			return errors.New("a tcp:// rule needs a port, or * for all")
		}
		return nil
	}

	text := p.peekUntil("/?#")
	if text == "*" {
		rule.port = anyPort
	} else {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return errors.New("the port must be from 1 to 65535, or *")
		}
		rule.port = int(port)
	}
	p.rest = p.rest[len(text):]
	return nil
}

// parsePath ignores the query and fragment of a URL, which the user has probably pasted from a browser.
func (p *parser) parsePath(rule *Rule, isURL bool) error {
	text := p.peekUntil("?#")
	if text != p.rest && !isURL {
		p.rest = p.rest[len(text):]
		return errors.New("a rule cannot match a query string")
	}
	if text != "" && text[0] != '/' {
		return errors.New("only a port or a path can follow the host")
	}

	pattern, err := parsePathPattern(text)
	if err != nil {
		return err
	}
	if !pattern.matchesAll() && (rule.kind == kindTunnel || rule.prefix.IsValid()) {
		return errors.New("a rule for a tunnel or an address cannot have a path")
	}
	rule.path = pattern
	return nil
}

// parseRange parses an IP address or a CIDR range that starts with address.
func (p *parser) parseRange(rule *Rule, address netip.Addr) error {
	prefix := netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	if slash := strings.IndexByte(p.rest, '/'); slash >= 0 {
		parsed, err := netip.ParsePrefix(p.rest)
		if err != nil || address.Is4In6() {
			p.rest = p.rest[slash:]
			return errors.New("the slash after an address must be followed by a prefix length, as in /24")
		}
		prefix = parsed
	}

	rule.kind = kindRange
	rule.prefix = prefix.Masked()
	return nil
}

// parseRepository parses what follows "github:".
func (p *parser) parseRepository(rule *Rule) error {
	name := strings.TrimSuffix(p.rest, "/")
	for strings.HasSuffix(name, ".git") {
		name = strings.TrimSuffix(name, ".git")
	}
	if !repositoryName.MatchString(name) || len(name) > maxRepositoryLength {
		return errors.New("github: must be followed by OWNER/REPOSITORY")
	}

	git := "github.com/" + name
	expansion, err := ParseAll("github", []string{
		git + ".git/*",
		git + "/info/*",
		git + "/git-upload-pack",
		git + "/git-receive-pack",
		"api.github.com/repos/" + name + "/*",
		"uploads.github.com/repos/" + name + "/*",
	})
	if err != nil {
		return err
	}

	rule.kind = kindRepository
	rule.host = name
	rule.expansion = expansion
	return nil
}
