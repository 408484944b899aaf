package inject

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// plannedHeaders returns what Plan would set on a request that has one header.
func plannedHeaders(path, name, value string, credentials ...*Credential) map[string]string {
	planned := map[string]string{}
	req := &http.Request{URL: &url.URL{Path: path}, Header: http.Header{name: {value}}}
	for _, injection := range Plan(credentials, req) {
		planned[injection.HeaderName] = injection.HeaderValue
	}
	return planned
}

func TestGitRequestsUseBasicAuthentication(t *testing.T) {
	for want, c := range map[string]Credential{
		basicAuth("x-access-token:token"): {Value: "token"},
		basicAuth("me:password"):          {Value: "me:password"},
		basicAuth("x-access-token:other"): {Value: "other", Header: "Authorization"},
		"Bearer third":                    {Value: "third", Header: "Authorization: Bearer {secret}"},
	} {
		c.Placeholder = "placeholder"
		require.Equal(t, map[string]string{"Authorization": want}, plannedHeaders("/o/r.git/info/refs", "Accept", "*", &c))
	}
	token := &Credential{Value: "token", Placeholder: "placeholder"}
	require.Empty(t, plannedHeaders("/o/r.git/info/refs", "Authorization", "its own", token))
}

func TestAPlaceholderChoosesAmongSecrets(t *testing.T) {
	a := &Credential{Value: "first", Placeholder: "<a>", Header: "Authorization"}
	b := &Credential{Value: "second", Placeholder: "<b>"}
	require.Equal(t, map[string]string{"Authorization": "token second"},
		plannedHeaders("/", "Authorization", "token <b>", a, b))
	require.Equal(t, map[string]string{"Authorization": "Bearer first", "X-Api-Key": "second"},
		plannedHeaders("/", "X-Api-Key", "<b>", a, b))
}

func FuzzPlan(f *testing.F) {
	f.Add("/", "Authorization", basicAuth("me:<p>"))
	f.Add("/info/refs", "Referer", "<p><p>")
	f.Fuzz(func(t *testing.T, path, name, value string) {
		credential := &Credential{Value: "\x01secret", Placeholder: "<p>"}
		for header, planned := range plannedHeaders(path, name, value, credential) {
			require.True(t, slices.Contains(authHeaders, header), header)
			decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(planned, "Basic "))
			require.Contains(t, planned+string(decoded), "\x01secret")
			require.LessOrEqual(t, len(planned), len(value)+64)
		}
	})
}
