package ingress

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzCookies(f *testing.F) {
	for _, seed := range []string{"a=1; DOMAIN = localhost; Path=/", " paddock_token=x", "paddock_token =x", "domain=1;;domain=b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cookie string) {
		res := &http.Response{Header: http.Header{"Set-Cookie": {cookie}}}
		require.NoError(t, confineCookies(res))
		for _, c := range res.Cookies() {
			require.Empty(t, c.Domain)
			require.NotEqual(t, tokenCookie, c.Name)
		}
	})
}
