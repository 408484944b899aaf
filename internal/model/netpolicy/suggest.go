package netpolicy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Suggest returns a rule that would allow req, or "" if no rule can. It prefers a preset. If the policy already has
// an HTTP rule for the host, the suggestion is limited to the request's method and path.
func (p *Policy) Suggest(req Request) string {
	for _, candidate := range p.candidateRules(req) {
		rule, err := Parse(candidate)
		if err == nil && p.Covers([]Rule{rule}, req) {
			return rule.String()
		}
	}
	return ""
}

// candidateRules lists the rules that might allow req, best first.
func (p *Policy) candidateRules(req Request) []string {
	switch req.Protocol {
	case TCP:
		return []string{"tcp://" + req.Destination()}
	case UDP, ICMP:
		return []string{req.Addr.String()}
	case HTTP:
		return p.candidateHTTPRules(req)
	}
	return nil
}

func (p *Policy) candidateHTTPRules(req Request) []string {
	host := req.Host
	if !IsWebPort(req.Port) || !strings.Contains(host, ".") {
		host = req.Destination()
	}

	candidates := slices.Clone(Presets)
	if p.HasHTTPRule(req.Host, req.Port) {
		segments := readPath(req.Path)[0].segments
		for i, segment := range segments {
			segments[i] = url.PathEscape(segment)
		}
		exact := fmt.Sprintf("%s %s/%s", strings.Join(req.Methods, ","), host, strings.Join(segments, "/"))
		candidates = append(candidates, exact)
	}
	return append(candidates, host)
}

// ReadOnlyRule returns the rule that lets a package manager download from the host of a registry's URL.
func ReadOnlyRule(registry string) (Rule, error) {
	parsed, err := url.Parse(registry)
	if err != nil || parsed.Host == "" || parsed.User != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return Rule{}, fmt.Errorf("%.120q is not an http or https URL with no password in it", registry)
	}
	return Parse("GET,HEAD " + parsed.Scheme + "://" + parsed.Host)
}
