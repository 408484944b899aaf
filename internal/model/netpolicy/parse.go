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

// Limits on a policy.
const (
	MaxRules  = 1000
	MaxLength = 2048
)

var (
	methodList     = regexp.MustCompile(`^[A-Za-z]+(\s*,\s*[A-Za-z]+)*\s+`)
	repositoryName = regexp.MustCompile(`^[A-Za-z0-9][\w-]*/[\w.-]*\w[\w.-]*$`)
	knownMethods   = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS QUERY PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT PURGE")
)

// Parse reads a rule as people type it. Its error names the column of the fault.
func Parse(text string) (Rule, error) {
	p := parser{rest: strings.TrimRightFunc(text, unicode.IsSpace)}
	end := len(p.rest)
	rule, err := p.rule()
	// A stored rule that could not be read back would make its whole record unreadable.
	if stored := rule.String(); err == nil && stored != text {
		if again, againErr := (&parser{rest: stored}).rule(); againErr != nil || again.String() != stored {
			p.rest = text[:end]
			err = fmt.Errorf("it would be stored as %.80q, which is not the same rule", stored)
		}
	}
	if err != nil {
		return Rule{}, errdefs.New(errdefs.Invalid, "the rule %.120q is wrong at column %d: %v", text, utf8.RuneCountInString(text[:end-len(p.rest)])+1, err).
			WithHint(`write it like example.com, *.example.com, "GET,HEAD example.com/api/*", tcp://db.example.com:5432, 203.0.113.0/24 or one of %s`,
				strings.Join(Presets, ", "))
	}
	return rule, nil
}

// ParseAll reads the rules of a field, and names the one that is wrong.
func ParseAll(field string, texts []string) ([]Rule, error) {
	if len(texts) > MaxRules {
		return nil, errdefs.New(errdefs.Invalid, "%s has %d rules", field, len(texts)).WithHint("give at most %d", MaxRules)
	}
	rules := make([]Rule, len(texts))
	for i, text := range texts {
		var err error
		if rules[i], err = Parse(text); err != nil {
			return nil, ErrorAtIndex(field, i, err)
		}
	}
	return rules, nil
}

// ErrorAtIndex says which item of a field an error is about.
func ErrorAtIndex(field string, index int, err error) error {
	f := *errdefs.From(err)
	f.Message = fmt.Sprintf("%s[%d]: %s", field, index, f.Message)
	return &f
}

// parser consumes rest. At an error, rest starts at the part that is wrong.
type parser struct{ rest string }

// skip consumes a prefix, in either case.
func (p *parser) skip(prefix string) bool {
	found := len(p.rest) >= len(prefix) && strings.EqualFold(p.rest[:len(prefix)], prefix)
	if found {
		p.rest = p.rest[len(prefix):]
	}
	return found
}

// until returns what comes before the first of the characters.
func (p *parser) until(characters string) string {
	if end := strings.IndexAny(p.rest, characters); end >= 0 {
		return p.rest[:end]
	}
	return p.rest
}

func (p *parser) rule() (r Rule, err error) {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	switch {
	case p.rest == "":
		return r, errors.New("it is empty")
	case len(p.rest) > MaxLength:
		return r, fmt.Errorf("it is over %d bytes", MaxLength)
	}
	if r.methods, err = p.methods(); err != nil {
		return r, err
	}
	if i := strings.IndexFunc(p.rest, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) || c == utf8.RuneError }); i >= 0 {
		p.rest = p.rest[i:]
		return r, errors.New("a space or control character cannot stand here; give each rule by itself")
	}
	start := p.rest
	if err := p.target(&r); err != nil {
		return r, err
	}
	if r.kind != web && len(r.methods) > 0 {
		p.rest = start
		return r, errors.New("methods go only with a host name")
	}
	return r, nil
}

func (p *parser) methods() ([]string, error) {
	var methods []string
	for word := range strings.FieldsFuncSeq(methodList.FindString(p.rest), func(c rune) bool { return !unicode.IsLetter(c) }) {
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

func (p *parser) target(r *Rule) (err error) {
	if name := strings.ToLower(p.rest); slices.Contains(Presets, name) {
		r.kind = preset
		r.host = name
		return nil
	}
	if strings.ToLower(p.rest) == ProviderTools {
		r.kind = providerTools
		r.host = ProviderTools
		return nil
	}
	if p.skip("github:") {
		return p.repository(r)
	}
	if address, err := netip.ParseAddr(p.until("/")); err == nil {
		return p.addresses(r, address)
	}
	r.kind = web
	pasted := p.skip("https://") || p.skip("http://") || p.skip("wss://") || p.skip("ws://")
	if !pasted && p.skip("tcp://") {
		r.kind = tunnel
	}
	if strings.HasPrefix(p.rest[len(p.until(":/")):], "://") {
		return errors.New("the scheme must be https, http, wss, ws or tcp")
	}
	if strings.Contains(p.until("/?#"), "@") {
		return errors.New("a rule cannot hold a user or password; store those with `paddock secret set`")
	}
	start := p.rest
	if err := p.host(r); err != nil {
		return err
	}
	if err := p.port(r); err != nil {
		return err
	}
	if r.kind == web && r.port == 0 && !pasted && r.host != "*" && !strings.Contains(r.host, ".") {
		p.rest = start
		return errors.New("there is no such preset; for a host whose name has no dot, add its port")
	}
	return p.path(r, pasted)
}

func (p *parser) host(r *Rule) (err error) {
	text := p.until(":/?#")
	if strings.HasPrefix(text, "[") {
		text = p.rest[:strings.IndexByte(p.rest, ']')+1]
	}
	if address, notAddress := netip.ParseAddr(strings.Trim(text, "[]")); notAddress == nil {
		address = address.Unmap().WithZone("")
		r.prefix = netip.PrefixFrom(address, address.BitLen())
	} else if r.host, err = ParseHostPattern(text); err != nil {
		return err
	}
	p.rest = p.rest[len(text):]
	return nil
}

func (p *parser) port(r *Rule) error {
	if !p.skip(":") {
		if r.kind == tunnel {
			return errors.New("a tcp:// rule needs a port, or * for all")
		}
		return nil
	}
	text := p.until("/?#")
	port, err := strconv.ParseUint(text, 10, 16)
	r.port = int(port)
	if text == "*" {
		r.port = anyPort
	} else if err != nil || port == 0 {
		return errors.New("the port must be from 1 to 65535, or *")
	}
	p.rest = p.rest[len(text):]
	return nil
}

func (p *parser) path(r *Rule, pasted bool) (err error) {
	text := p.until("?#")
	switch {
	case text != p.rest && !pasted:
		p.rest = p.rest[len(text):]
		return errors.New("a rule cannot look at a query")
	case text != "" && text[0] != '/':
		return errors.New("a port or a path must follow the host")
	}
	if r.path, err = parsePattern(text); err != nil {
		return err
	}
	switch {
	case r.path.text != "" && (r.kind == tunnel || r.prefix.IsValid()):
		return errors.New("a tunnel or an address has no paths")
	case r.prefix.IsValid() && r.port == 0:
		r.kind = addresses
	case r.prefix.IsValid():
		r.kind = tunnel
	case r.port == 0 && r.host != "*" && !strings.Contains(r.host, "."):
		r.port = anyPort // so that it is not read back as a preset
	}
	return nil
}

func (p *parser) addresses(r *Rule, address netip.Addr) (err error) {
	r.kind = addresses
	r.prefix = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	if text := p.rest; strings.Contains(text, "/") {
		p.rest = text[strings.IndexByte(text, '/'):]
		if r.prefix, err = netip.ParsePrefix(text); err != nil || address.Is4In6() {
			return errors.New("after an address and a slash comes the length of the range, as in /24")
		}
	}
	r.prefix = r.prefix.Masked()
	return nil
}

func (p *parser) repository(r *Rule) (err error) {
	name := strings.TrimSuffix(p.rest, "/")
	for strings.HasSuffix(name, ".git") {
		name = strings.TrimSuffix(name, ".git")
	}
	if !repositoryName.MatchString(name) || len(name) > 200 {
		return errors.New("after github: comes OWNER/REPOSITORY")
	}
	r.kind = repository
	r.host = name
	git := "github.com/" + name
	r.parts, err = ParseAll("github", []string{
		git + ".git/*", git + "/info/*", git + "/git-upload-pack", git + "/git-receive-pack",
		"api.github.com/repos/" + name + "/*", "uploads.github.com/repos/" + name + "/*",
	})
	return err
}
