package inject

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	ourPlaceholder = PlaceholderPrefix + "abcdefghijklmnopqrstuvwxyz"
	ownKey         = "ghp_0123456789abcdefghij"
)

// findForeignIn runs FindForeign on a request that is written as "?query" or as header lines.
func findForeignIn(text, secretHeader string) string {
	req := &http.Request{URL: &url.URL{Path: "/"}, Header: http.Header{}}
	for line := range strings.Lines(text) {
		if query, ok := strings.CutPrefix(line, "?"); ok {
			req.URL.RawQuery = query
			continue
		}
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		req.Header.Add(name, strings.TrimSpace(value))
	}
	credentials := []*Credential{{Value: "real", Placeholder: ourPlaceholder, Header: secretHeader}}
	wasIssued := func(_, value string) bool { return value == "issued" }
	return FindForeign(req, credentials, Plan(credentials, req), wasIssued)
}

func TestForeignCredentialsAreFound(t *testing.T) {
	for _, text := range []string{
		"Authorization: Bearer mine", "Authorization: mine",
		"Authorization: " + basicAuth("me:mine"), "Authorization: " + basicAuth("mine:"),
		"Authorization: Bearer mine, Bearer " + ourPlaceholder,
		"Authorization: Bearer\nAuthorization: Bearer mine",
		"Authorization: " + basicAuth(ownKey+":"+ourPlaceholder),
		"Authorization: " + basicAuth(ourPlaceholder+":"+ownKey),
		"Authorization: Token token=mine, other=" + ourPlaceholder,
		"Authorization: Bearer " + ourPlaceholder + "\nX-Api-Key: mine",
		"X-Goog-Api-Key: mine", "X_api_key: mine", "Ocp-Apim-Subscription-Key: mine",
		"X-Vault-Token: mine", "Job-Token: mine",
		"X-Anything: " + ownKey, "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.sk-0123456789abcdefghij",
		"Cookie: session=mine", "Cookie: a=issued; b=mi\"ne", "Cookie: mine", "Cookie: a=issued\nCookie: b=mine",
		"?key=mine", "?a=1&api_key=mine", "?a=1;apiKey=mine", "?%61ccess_token=mine", "?$key=mine", "?token[]=mine",
		"?key=" + ourPlaceholder + "&key=mine", "?X-Amz-Signature=mine", "?q=" + ownKey,
	} {
		location := findForeignIn(text, "")
		require.NotEmpty(t, location, text)
		require.NotContains(t, location, "mine")
	}
	require.NotEmpty(t, findForeignIn("X-Tenant: mine, yours, "+ourPlaceholder, "X-Tenant"))
}

func TestOrdinaryRequestsHaveNoForeignCredential(t *testing.T) {
	for _, text := range []string{
		"Authorization: Bearer " + ourPlaceholder,
		"Authorization: token " + ourPlaceholder,
		`Authorization: Token token="` + ourPlaceholder + `"`,
		"Authorization: SSWS " + ourPlaceholder,
		"Authorization: ApiKey me:" + ourPlaceholder,
		"X-Api-Key: " + ourPlaceholder + "\nAuthorization: Bearer",
		"Authorization: " + basicAuth("x-access-token:"+ourPlaceholder),
		"Authorization: " + basicAuth(ourPlaceholder+":x-oauth-basic"),
		"Authorization: " + basicAuth("me@example.com:"+ourPlaceholder),
		"Authorization: " + basicAuth(":"), "X-Other-Key: " + ourPlaceholder,
		"Idempotency-Key: 123abc\nSec-WebSocket-Key: abc\nMcp-Session-Id: abc\nSession_id: abc\nX-Stainless-Lang: js",
		"Cookie: __cf_bm=abc; a=issued",
		"?key=" + ourPlaceholder, "?token=issued",
		"?pageToken=abc&next_token=abc&max_tokens=9&author=me&issueKey=A-1&secret_type=a&alt=sse",
	} {
		require.Empty(t, findForeignIn(text, ""), text)
	}
	require.Empty(t, findForeignIn("X-Service-Key: mine", "X-Service-Key"), "the gateway overwrites it")
}
