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

func apply(path, name, value string, credentials ...*Credential) map[string]string {
	set := map[string]string{}
	for _, use := range Apply(credentials, &http.Request{URL: &url.URL{Path: path}, Header: http.Header{name: {value}}}) {
		set[use.Header] = use.Value
	}
	return set
}

func TestGitIsSignedInItsOwnScheme(t *testing.T) {
	for want, c := range map[string]Credential{
		basic("x-access-token:token"): {Value: "token"}, basic("me:password"): {Value: "me:password"},
		basic("x-access-token:other"): {Value: "other", Header: "Authorization"}, "Bearer third": {Value: "third", Header: "Authorization: Bearer {secret}"},
	} {
		c.Placeholder = "placeholder"
		require.Equal(t, map[string]string{"Authorization": want}, apply("/o/r.git/info/refs", "Accept", "*", &c))
	}
	require.Empty(t, apply("/o/r.git/info/refs", "Authorization", "its own", &Credential{Value: "token", Placeholder: "placeholder"}))
}

func TestAPlaceholderChoosesAmongSecrets(t *testing.T) {
	a := &Credential{Value: "first", Placeholder: "<a>", Header: "Authorization"}
	b := &Credential{Value: "second", Placeholder: "<b>"}
	require.Equal(t, map[string]string{"Authorization": "token second"}, apply("/", "Authorization", "token <b>", a, b))
	require.Equal(t, map[string]string{"Authorization": "Bearer first", "X-Api-Key": "second"}, apply("/", "X-Api-Key", "<b>", a, b))
}

func FuzzApply(f *testing.F) {
	f.Add("/", "Authorization", basic("me:<p>"))
	f.Add("/info/refs", "Referer", "<p><p>")
	f.Fuzz(func(t *testing.T, path, name, value string) {
		for header, set := range apply(path, name, value, &Credential{Value: "\x01secret", Placeholder: "<p>"}) {
			require.True(t, slices.Contains(authorising, header), header)
			decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(set, "Basic "))
			require.Contains(t, set+string(decoded), "\x01secret")
			require.LessOrEqual(t, len(set), len(value)+64)
		}
	})
}
