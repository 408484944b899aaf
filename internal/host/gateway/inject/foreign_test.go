package inject

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	lent   = PlaceholderPrefix + "abcdefghijklmnopqrstuvwxyz"
	ownKey = "ghp_0123456789abcdefghij"
)

// foreign judges a request that is written as a query or as lines of headers.
func foreign(text, secretsHeader string) string {
	req := &http.Request{URL: &url.URL{Path: "/"}, Header: http.Header{}}
	for line := range strings.Lines(text) {
		if query, ok := strings.CutPrefix(line, "?"); ok {
			req.URL.RawQuery = query
			continue
		}
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		req.Header.Add(name, strings.TrimSpace(value))
	}
	credentials := []*Credential{{Value: "real", Placeholder: lent, Header: secretsHeader}}
	return Foreign(req, credentials, Apply(credentials, req), func(_, value string) bool { return value == "issued" })
}

func TestASandboxsOwnCredentialsAreFound(t *testing.T) {
	for _, text := range []string{
		"Authorization: Bearer mine", "Authorization: mine",
		"Authorization: " + basic("me:mine"), "Authorization: " + basic("mine:"),
		"Authorization: Bearer mine, Bearer " + lent, "Authorization: Bearer\nAuthorization: Bearer mine",
		"Authorization: " + basic(ownKey+":"+lent), "Authorization: " + basic(lent+":"+ownKey),
		"Authorization: Token token=mine, other=" + lent, "Authorization: Bearer " + lent + "\nX-Api-Key: mine",
		"X-Goog-Api-Key: mine", "X_api_key: mine", "Ocp-Apim-Subscription-Key: mine",
		"X-Vault-Token: mine", "Job-Token: mine",
		"X-Anything: " + ownKey, "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.sk-0123456789abcdefghij",
		"Cookie: session=mine", "Cookie: a=issued; b=mi\"ne", "Cookie: mine", "Cookie: a=issued\nCookie: b=mine",
		"?key=mine", "?a=1&api_key=mine", "?a=1;apiKey=mine", "?%61ccess_token=mine", "?$key=mine", "?token[]=mine",
		"?key=" + lent + "&key=mine", "?X-Amz-Signature=mine", "?q=" + ownKey,
	} {
		where := foreign(text, "")
		require.NotEmpty(t, where, text)
		require.NotContains(t, where, "mine")
	}
	require.NotEmpty(t, foreign("X-Tenant: mine, yours, "+lent, "X-Tenant"))
}

func TestOrdinaryRequestsHaveNoCredentialOfTheirOwn(t *testing.T) {
	for _, text := range []string{
		"Authorization: Bearer " + lent, "Authorization: token " + lent,
		`Authorization: Token token="` + lent + `"`,
		"Authorization: SSWS " + lent, "Authorization: ApiKey me:" + lent, "X-Api-Key: " + lent + "\nAuthorization: Bearer",
		"Authorization: " + basic("x-access-token:"+lent), "Authorization: " + basic(lent+":x-oauth-basic"),
		"Authorization: " + basic("me@example.com:"+lent), "Authorization: " + basic(":"), "X-Other-Key: " + lent,
		"Idempotency-Key: 123abc\nSec-WebSocket-Key: abc\nMcp-Session-Id: abc\nSession_id: abc\nX-Stainless-Lang: js",
		"Cookie: __cf_bm=abc; a=issued",
		"?key=" + lent, "?token=issued",
		"?pageToken=abc&next_token=abc&max_tokens=9&author=me&issueKey=A-1&secret_type=a&alt=sse",
	} {
		require.Empty(t, foreign(text, ""), text)
	}
	require.Empty(t, foreign("X-Service-Key: mine", "X-Service-Key"), "the gateway overwrites it")
}
