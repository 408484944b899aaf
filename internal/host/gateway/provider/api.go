// Package provider finds the requests that would have a model's provider reach the web for a sandbox.
// Such traffic leaves from the provider's network, where the gateway can neither refuse nor record it.
package provider

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/paddock-run/paddock/internal/host/gateway/llmusage"
)

// Reach is an error that says what in a request reaches the web, or why that cannot be told.
type Reach struct{ What string }

func (r *Reach) Error() string { return r.What }

// An API is known by the end of its path, on any host, since many servers copy those of the large providers.
var (
	// promptPaths take tools or URLs too, besides the calls whose tokens are counted.
	promptPaths = regexp.MustCompile(`(` + strings.Join([]string{
		`/messages/(count_tokens|batches)`,
		`/responses/(input_tokens|compact)`,
		`/v1/conversations(/[^/]+(/items|/restart)?)?`,
		`/v1/(agents|ocr|moderations|images/edits)`,
		`/v1\w*/interactions`,
		`/cachedcontents`,
		`:(counttokens|batchgeneratecontent|embedcontent|batchembedcontents|rawpredict)`,
	}, "|") + `)$`)
	// socketPaths take the same settings in WebSocket messages, which the gateway does not read.
	socketPaths = regexp.MustCompile(`(/v1/(responses|realtime)|[./]bidigeneratecontent\w*)$`)
	// toolPaths search or fetch by themselves: Codex's, Factory's and Kimi's.
	toolPaths = regexp.MustCompile(`(/alpha/search|` +
		`/api/tools/(web-search|get-url-contents)|/coding/v1/(search|fetch))$`)
)

// Check looks at a request's method and path. It returns a *Reach if those are enough to refuse it,
// and otherwise says whether its body must go through Screen.
func Check(method, rawPath string, isWebSocket bool) (screen bool, err error) {
	if !isWebSocket && !strings.EqualFold(method, http.MethodPost) {
		return false, nil
	}
	clean := cleanPath(rawPath)
	switch {
	case isWebSocket && socketPaths.MatchString(clean):
		return false, &Reach{"a WebSocket to a model can turn on the provider's web tools unseen"}
	case toolPaths.MatchString(clean):
		return false, &Reach{"it calls the provider's own web search or fetch"}
	}
	return llmusage.Operation(method, clean) != "" || promptPaths.MatchString(clean), nil
}

// pathParameters are what some servers ignore at the end of a segment.
var pathParameters = regexp.MustCompile(`[;?#\x00 ][^/]*`)

// cleanPath reads a path as the most lenient server would.
func cleanPath(raw string) string {
	for range 3 {
		decoded, err := url.PathUnescape(raw)
		if err != nil {
			break
		}
		raw = decoded
	}
	raw = pathParameters.ReplaceAllString(strings.ReplaceAll(raw, `\`, "/"), "")
	return strings.ToLower(path.Clean("/" + raw))
}
