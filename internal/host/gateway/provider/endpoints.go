// Package provider detects requests that would make a language model's provider access the web on a sandbox's
// behalf, for example through a web search tool or an image URL. It runs in the runner's gateway.
//
// Such traffic leaves from the provider's network, where the gateway can neither refuse nor record it, so it would
// be a way around the sandbox's policy.
package provider

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/paddock-run/paddock/internal/host/gateway/llmusage"
)

// WebAccessError reports that a request makes the provider access the web, or that this cannot be ruled out.
type WebAccessError struct {
	// Reason names the part of the request that is responsible.
	Reason string
}

func (e *WebAccessError) Error() string { return e.Reason }

// An endpoint is recognized by the end of its path, on any host, because many servers copy the large providers' APIs.
var (
	// promptPaths accept tools or URLs, in addition to the endpoints that package llmusage recognizes.
	promptPaths = regexp.MustCompile(`(` + strings.Join([]string{
		`/messages/(count_tokens|batches)`,
		`/responses/(input_tokens|compact)`,
		`/v1/conversations(/[^/]+(/items|/restart)?)?`,
		`/v1/(agents|ocr|moderations|images/edits)`,
		`/v1\w*/interactions`,
		`/cachedcontents`,
		`:(counttokens|batchgeneratecontent|embedcontent|batchembedcontents|rawpredict)`,
	}, "|") + `)$`)
	// webSocketPaths accept the same settings in WebSocket messages, which the gateway does not inspect.
	webSocketPaths = regexp.MustCompile(`(/v1/(responses|realtime)|[./]bidigeneratecontent\w*)$`)
	// webToolPaths are the endpoints of Codex, Factory and Kimi that search or fetch directly.
	webToolPaths = regexp.MustCompile(`(/alpha/search|/api/tools/(web-search|get-url-contents)|` +
		`/coding/v1/(search|fetch))$`)
)

// CheckEndpoint returns a *WebAccessError if a request's method and path alone are enough to refuse it. Otherwise it
// reports whether the request's body must go through InspectBody.
func CheckEndpoint(method, rawPath string, isWebSocket bool) (inspectBody bool, err error) {
	if !isWebSocket && !strings.EqualFold(method, http.MethodPost) {
		return false, nil
	}

	normalized := normalizePath(rawPath)
	if isWebSocket && webSocketPaths.MatchString(normalized) {
		return false, &WebAccessError{"a WebSocket to a model can turn on the provider's web tools unseen"}
	}
	if webToolPaths.MatchString(normalized) {
		return false, &WebAccessError{"it calls the provider's own web search or fetch"}
	}
	return llmusage.Operation(method, normalized) != "" || promptPaths.MatchString(normalized), nil
}

// ignoredSegmentSuffix matches what some servers ignore at the end of a path segment.
var ignoredSegmentSuffix = regexp.MustCompile(`[;?#\x00 ][^/]*`)

// normalizePath interprets a path as the most lenient chain of servers would.
func normalizePath(raw string) string {
	for range 3 {
		decoded, err := url.PathUnescape(raw)
		if err != nil {
			break
		}
		raw = decoded
	}
	raw = strings.ReplaceAll(raw, `\`, "/")
	raw = ignoredSegmentSuffix.ReplaceAllString(raw, "")
	return strings.ToLower(path.Clean("/" + raw))
}
