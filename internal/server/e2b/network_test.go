package e2b_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNetworkSettingsRoundTrip(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		box := api.create("")
		for _, test := range []struct {
			update, want string
			rules        []string
			internet     bool
		}{
			{`{"allow_internet_access": false}`, `"denyOut": ["0.0.0.0/0"],`, nil, false},
			{`{"denyOut": ["203.0.113.7"]}`, `"denyOut": ["203.0.113.7"],`, []string{"deny 203.0.113.7/32", "*"}, true},
			{
				`{"allowOut": ["a.test"], "denyOut": ["0.0.0.0/0"]}`, `"allowOut": ["a.test"], "denyOut": ["0.0.0.0/0"],`,
				[]string{"a.test"}, true,
			},
			{`{}`, ``, []string{"*"}, true},
		} {
			api.expect(204, "PUT "+box.path+"/network", test.update)
			api.get(box.path).has(fmt.Sprintf(`{"allowInternetAccess": %t, "network": {%s "allowPublicTraffic": true}}`,
				test.internet, test.want))

			record, err := api.server.Sandboxes.Get(t.Context(), api.server.Caller, box.id)
			require.NoError(t, err)
			var rules []string
			for _, entry := range record.Network.Rules {
				text := entry.Rule.String()
				if entry.Deny {
					text = "deny " + text
				}
				rules = append(rules, text)
			}
			require.Equal(t, test.rules, rules)
		}
	})
}

func headerRule(value string) string {
	return `{"a.test": [{"transform": {"headers": {"X-Key": "` + value + `"}}}]}`
}

func TestSecretsInHeaderRules(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		api.expect(201, "POST /secrets", `{"name": "Token", "value": "first-value"}`).
			has(`{"name": "token", "currentVersion": 1, "metadata": {}, "placeholder": "${e2b.secrets.token}"}`)
		api.expect(200, "POST /secrets/TOKEN", `{"value": "second-value"}`).has(`{"currentVersion": 2}`)
		require.Equal(t, []any{"token"}, api.get("/secrets").column("name"))

		rules := headerRule("Bearer ${e2b.secrets.token}")
		box := api.create(`{"network": {"rules": ` + rules + `}}`)
		api.get(box.path).field("network").has(`{"rules": ` + rules + `}`)

		reader, _ := api.withNewKey("read")
		require.NotContains(t, reader.get(box.path).body, "X-Key")

		rejection := api.expect(400, "POST /v2/sandboxes", `{"envVars": {"A": "Bearer ${e2b.secrets.token}"}}`)
		require.Contains(t, rejection.body, "longer variable")

		// A 404 would tell the client that the sandbox is gone.
		api.expect(400, "PUT "+box.path+"/network", `{"rules": `+headerRule("${e2b.secrets.unknown}")+`}`)

		api.expect(204, "DELETE /secrets/token", "")
		api.expect(404, "GET /secrets/token", "")
	})
}

func TestARandomizedSecretCannotBeUsedByName(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		secret := api.expect(201, "POST /secrets", `{"name": "key", "value": "some-value", "randomizedPlaceholder": true}`)
		reader, _ := api.withNewKey("read")
		require.NotContains(t, reader.get("/secrets/key").object(), "placeholder")
		require.NotContains(t, api.get("/secrets/key?includePlaceholder=false").object(), "placeholder")

		box := api.create("")
		rejection := api.expect(400, "PUT "+box.path+"/network", `{"rules": `+headerRule("${e2b.secrets.key}")+`}`)
		require.Contains(t, rejection.body, "randomized placeholder")

		rules := `{"rules": ` + headerRule(secret.text("placeholder")) + `}`
		api.expect(204, "PUT "+box.path+"/network", rules)
		api.get(box.path).field("network").has(rules)
	})
}

func TestPortsAreProxied(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		echoTokens := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "[%s%s]", r.Header.Get("X-Access-Token"), r.Header.Get("E2b-Traffic-Access-Token"))
		})

		public := api.create("")
		api.server.Guest(public.id).Serve(8000, echoTokens)
		require.Equal(t, "[]", api.anonymous().get("http://8000-"+public.id+".localhost/").body)
		require.Equal(t, "[]", public.port(8000).with("X-Access-Token", public.accessToken).get("/").body)
		require.Equal(t, "[the app's]", public.port(8000).with("X-Access-Token", "the app's").get("/").body)
		closed := public.port(8001).expect(502, "GET /", "").has(`{"code": 502, "sandboxId": "` + public.id + `"}`)
		require.Contains(t, closed.text("message"), "port is not open")

		private := api.create(`{"network": {"allowPublicTraffic": false}}`)
		api.server.Guest(private.id).Serve(8000, echoTokens)
		private.port(8000).expect(403, "GET /", "")
		private.port(8000).with("E2b-Traffic-Access-Token", public.trafficToken).expect(403, "GET /", "")
		require.Equal(t, "[]", private.port(8000).with("E2b-Traffic-Access-Token", private.trafficToken).get("/").body)

		api.expect(204, "DELETE "+public.path, "")
		public.port(8000).expect(502, "GET /", "").has(`{"message": "The sandbox was not found"}`)
	})
}
