package netpolicy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Suggest returns a rule that would allow a request, or "" if none can. It is a
// preset if one fits, and as narrow as the host's other rules are.
func (p *Policy) Suggest(req Request) string {
	host := req.Host
	if req.Port != 80 && req.Port != 443 || !strings.Contains(host, ".") {
		host = req.Destination()
	}
	var candidates []string
	switch req.Protocol {
	case TCP:
		candidates = []string{"tcp://" + req.Destination()}
	case UDP, ICMP:
		candidates = []string{req.Addr.String()}
	case HTTP:
		candidates = slices.Clone(Presets)
		if p.Serves(req.Host, req.Port) {
			segments := readPath(req.Path)[0].segments
			for i, segment := range segments {
				segments[i] = url.PathEscape(segment)
			}
			candidates = append(candidates, fmt.Sprintf("%s %s/%s", strings.Join(req.Methods, ","), host, strings.Join(segments, "/")))
		}
		candidates = append(candidates, host)
	}
	for _, text := range candidates {
		if rule, err := Parse(text); err == nil && p.Covers([]Rule{rule}, req) {
			return rule.String()
		}
	}
	return ""
}

// ReadOnlyRule returns the rule that lets a package tool read from the host of a URL.
func ReadOnlyRule(registry string) (Rule, error) {
	u, err := url.Parse(registry)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return Rule{}, fmt.Errorf("%.120q is not an http or https URL with no password in it", registry)
	}
	return Parse("GET,HEAD " + u.Scheme + "://" + u.Host)
}
