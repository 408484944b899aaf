package netpolicy

import (
	"math/rand/v2"
	"net/url"
	stdpath "path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// randomText joins one to eight randomly chosen pieces.
func randomText(random *rand.Rand, pieces []string) string {
	var text strings.Builder
	for range 1 + random.IntN(8) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

var (
	rulePieces = strings.Split("GET |post,PUT |https://|tcp://|github:|github|*|*.|a|B.example|ü|.|:|"+
		"443|/|/x|%2f|%2A|?|203.0.113.9|/24|[::1]|pypi|;", "|")
	pathPieces = strings.Split(`/|/|/api|/api|/admin|/..|/.|..|%2e|%2E%2e|%2f|%252f|%252e|`+
		`\|%5c|;|;x|#|%3f|%00|%20|x|*|%`, "|")
)

// checkRoundTrip checks that a rule parses back from its canonical form. It reports whether text is a valid rule.
func checkRoundTrip(t testing.TB, text string) bool {
	rule, err := Parse(text)
	if err != nil {
		require.ErrorContains(t, err, "at column")
		return false
	}
	again, err := Parse(rule.String())
	require.NoError(t, err, "%q", text)
	require.Equal(t, rule, again, "%q", text)
	return true
}

func TestRandomRulesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	valid := 0
	rounds := 20_000
	if testing.Short() {
		rounds = 2000
	}
	for range rounds {
		if checkRoundTrip(t, randomText(random, rulePieces)) {
			valid++
		}
	}
	require.Greater(t, valid, rounds/40)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"GET,HEAD example.com/api/*", "tcp://[::1]:1", "https://bücher.example/?x", "10.0.0.0/8", "github:a/b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkRoundTrip(t, text) })
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// serverInterpretations lists the paths to which several kinds of server would resolve a raw path.
func serverInterpretations(raw string) []string {
	unescape := func(s string) string {
		return percentEscape.ReplaceAllStringFunc(s, func(code string) string {
			plain, _ := url.PathUnescape(code)
			return plain
		})
	}
	var noParameters []string
	for segment := range strings.SplitSeq(raw, "/") {
		name, _, _ := strings.Cut(segment, ";")
		noParameters = append(noParameters, name)
	}
	targets := []string{
		unescape(raw),
		unescape(unescape(raw)),
		strings.ReplaceAll(unescape(raw), `\`, "/"),
		unescape(strings.Join(noParameters, "/")),
	}
	for i, target := range targets {
		targets[i] = stdpath.Clean(target) + "/"
	}
	return targets
}

// checkPathStaysWithinRule checks that no server would resolve an allowed path to a forbidden one. It reports whether
// a rule for /api/* allows the path.
func checkPathStaysWithinRule(t testing.TB, raw string) bool {
	req := Request{Protocol: HTTP, Host: "a.example", Port: 443, Methods: []string{"GET"}, Path: "/" + raw}
	only := policyOf(t, "a.example/api/*")
	except := policyOf(t, "!a.example/admin/*|a.example")
	allowed := only.Decide(req).Allowed
	for _, target := range serverInterpretations(req.Path) {
		leavesAPI := allowed && !strings.HasPrefix(target, "/api/")
		reachesAdmin := except.Decide(req).Allowed && strings.HasPrefix(target, "/admin/")
		require.False(t, leavesAPI || reachesAdmin, "%q was allowed, and leads to %q", req.Path, target)
	}
	require.False(t, allowed && strings.HasPrefix(req.Path, "/admin/"),
		"%q was allowed, and some servers take it as it is", req.Path)
	only.Entries = append(AllowEntries(rules(t, only.Suggest(req))), only.Entries...)
	require.True(t, only.Decide(req).Allowed, "the suggestion for %q must allow it", req.Path)
	return allowed
}

func TestRandomPathsStayWithinTheirRule(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	allowed := 0
	rounds := 10_000
	if testing.Short() {
		rounds = 600
	}
	for range rounds {
		if checkPathStaysWithinRule(t, randomText(random, pathPieces)) {
			allowed++
		}
	}
	require.Greater(t, allowed, rounds/100)
}

func FuzzMatch(f *testing.F) {
	for _, seed := range []string{"api/x", "api/..%2fadmin", "x/../admin;y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) { checkPathStaysWithinRule(t, raw) })
}

func TestCeilingNeverWidensAPolicy(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	texts := strings.Split("*|*.example|a.example|GET a.example/api/*|b.example:8080|tcp://*:22|203.0.113.0/24|pypi", "|")
	requests := []string{
		"GET a.example/api/x", "POST a.example", "GET b.example:8080",
		"tcp a.example:22", "udp 203.0.113.9:1", "GET index.example",
	}
	pick := func() Rule { return rules(t, texts[random.IntN(len(texts))])[0] }
	rounds := 2000
	if testing.Short() {
		rounds = 300
	}
	for range rounds {
		p := policyOf(t, "!c.example")
		limit := []Rule{pick(), pick()}
		for range 3 {
			p.Entries = append(p.Entries, Entry{Deny: random.IntN(3) == 0, Rule: pick()})
		}
		req := requestOf(requests[random.IntN(len(requests))])
		withoutCeiling := p.Decide(req)
		p.Ceilings = []Ceiling{{"key", limit}}
		allowed := p.Decide(req).Allowed
		require.Equal(t, withoutCeiling.Allowed && p.Covers(limit, req), allowed)
		require.False(t, allowed && p.ExcludingCeiling(withoutCeiling.Entry.Rule) != nil)
	}
}
