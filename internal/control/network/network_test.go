package network_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// fixture is a plane and a sandbox's record. The record is never stored, and no traffic is sent.
type fixture struct {
	*controltest.Plane

	t   *testing.T
	box *sandbox.Sandbox
}

func newFixture(t *testing.T, opts ...controltest.Option) *fixture {
	t.Helper()
	plane := controltest.New(t, opts...)
	box := &sandbox.Sandbox{ID: "box", Lineage: "lineage", Team: plane.Caller.Team, Env: map[string]string{"TAKEN": "1"}}
	return &fixture{Plane: plane, t: t, box: box}
}

func (f *fixture) apply(change network.Change) {
	f.t.Helper()
	require.NoError(f.t, f.Planner.Apply(f.t.Context(), f.Caller, f.box, change))
}

// requireRefused tries a change on a copy of the record, since a failed change spoils the record.
func (f *fixture) requireRefused(change network.Change, code errdefs.Code, message string) {
	f.t.Helper()
	box := *f.box
	err := f.Planner.Apply(f.t.Context(), f.Caller, &box, change)
	controltest.RequireCode(f.t, code, err)
	require.ErrorContains(f.t, err, message)
}

// setSecret stores a secret whose value is "value-of-" and its name.
func (f *fixture) setSecret(name string, scope ...string) {
	f.t.Helper()
	var err error
	value := "value-of-" + name
	if len(scope) == 0 {
		_, err = f.Secrets.SetUnscoped(f.t.Context(), f.Caller, secrets.UnscopedRequest{Name: name, Value: value})
	} else {
		_, err = f.Secrets.Set(f.t.Context(), f.Caller, secrets.Request{Name: name, Value: value, Scope: scope})
	}
	require.NoError(f.t, err)
}

func (f *fixture) configure() (config egress.Config, env map[string]string) {
	f.t.Helper()
	encoded, env, err := f.Planner.Configure(f.t.Context(), f.box)
	require.NoError(f.t, err)
	require.NoError(f.t, json.Unmarshal(encoded, &config))
	return config, env
}

// describe lists entries in order, with "!" before each deny rule.
func describe(entries []netpolicy.Entry) string {
	var texts []string
	for _, entry := range entries {
		text := entry.Rule.String()
		if entry.Deny {
			text = "!" + text
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", ")
}

func TestTheNewestRuleComesFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, step := range []struct {
		change network.Change
		want   string
	}{
		{network.Change{Allow: []string{"a.test", "b.test"}}, "a.test, b.test"},
		{network.Change{Allow: []string{"c.test"}, Deny: []string{"b.test"}}, "!b.test, c.test, a.test"},
		{network.Change{}, "!b.test, c.test, a.test"},
		{network.Change{Remove: []string{"b.test"}}, "c.test, a.test"},
		{network.Change{Rules: []network.Entry{{Rule: "d.test"}, {Rule: "d.test", Deny: true}}}, "d.test"},
		{network.Change{Rules: []network.Entry{}}, ""},
	} {
		f.apply(step.change)
		require.Equal(t, step.want, describe(f.box.Network.Rules))
	}
}

func TestInvalidRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.requireRefused(network.Change{Deny: []string{"a.test", "a b c"}}, errdefs.Invalid, "deny[1]")
	f.requireRefused(network.Change{Remove: []string{"a.test"}}, errdefs.NotFound, "has no rule")
	f.requireRefused(network.Change{Allow: []string{"10.0.0.0/8"}}, errdefs.Forbidden, "no public address")

	var hosts []string
	for i := range netpolicy.MaxRules + 1 {
		hosts = append(hosts, fmt.Sprintf("host%d.test", i))
	}
	f.requireRefused(network.Change{Allow: hosts}, errdefs.Invalid, "allow has")
	f.requireRefused(network.Change{Allow: hosts[1:], Deny: hosts[:1]}, errdefs.Invalid, "would have")
}

func TestCeilings(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.Auth.UpdateTeam(t.Context(), f.Caller, "", auth.TeamChange{Ceiling: []string{"a.test"}})
	require.NoError(t, err)
	f.setSecret("FAR", "b.test")

	f.requireRefused(network.Change{Allow: []string{"b.test"}}, errdefs.Forbidden, "beyond the ceiling")
	f.requireRefused(network.Change{Allow: []string{"pypi"}}, errdefs.Forbidden, "beyond the ceiling")
	f.requireRefused(network.Change{Grant: []string{"FAR"}}, errdefs.Forbidden, "beyond the ceiling")

	f.apply(network.Change{Rules: []network.Entry{
		{Rule: "b.test", IfAllowed: true},
		{Rule: "c.test", Deny: true},
		{Rule: "*"},
	}})
	require.Equal(t, "!c.test, *", describe(f.box.Network.Rules))
}

func TestAKeyWithACeilingEditsOnlySandboxesUnderIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	limited, _, err := f.Auth.CreateKey(t.Context(), f.Caller, auth.KeyRequest{Ceiling: []string{"a.test"}})
	require.NoError(t, err)
	change := network.Change{Allow: []string{"a.test"}}

	controltest.RequireCode(t, errdefs.Forbidden, f.Planner.Apply(t.Context(), limited, f.box, change))
	f.box.Network.Ceilings = limited.Ceilings
	require.NoError(t, f.Planner.Apply(t.Context(), limited, f.box, change))
}

func TestAGrantGivesTheGuestOnlyAPlaceholder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setSecret("HUB", "api.github.com")
	f.apply(network.Change{Grant: []string{"HUB", "HUB", "ALIAS=HUB"}, Deny: []string{"*"}})

	config, env := f.configure()
	require.Len(t, config.Credentials, 2)
	require.Equal(t, "value-of-HUB", config.Credentials[0].Value)
	require.Equal(t, map[string]string{
		"TAKEN":    "1",
		"HUB":      config.Credentials[0].Placeholder,
		"GH_TOKEN": config.Credentials[0].Placeholder,
		"ALIAS":    config.Credentials[1].Placeholder,
	}, env)
	require.Equal(t, "!*, api.github.com, api.github.com", describe(config.Policy.Entries), "scopes follow the rules")

	// Processes remember a placeholder, so a new grant of the same secret must give the same placeholder.
	f.apply(network.Change{Revoke: []string{"HUB"}})
	require.Empty(t, f.box.Network.Grants)
	f.apply(network.Change{Grant: []string{"HUB"}})
	require.Equal(t, env["HUB"], f.box.Network.Grants[0].Placeholder)

	require.NoError(t, f.Secrets.Delete(t.Context(), f.Caller, "HUB"))
	config, env = f.configure()
	require.Empty(t, config.Credentials)
	require.NotContains(t, env, "HUB")
}

func TestInvalidGrants(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setSecret("A", "a.test")
	f.setSecret("B", "b.test")
	f.setSecret("UNSCOPED")
	grant := func(specs ...string) network.Change { return network.Change{Grant: specs} }

	f.requireRefused(grant("TAKEN=A"), errdefs.Conflict, "TAKEN is already set")
	f.requireRefused(grant("A", "A=B"), errdefs.Conflict, "secrets[1]: the variable A")
	f.requireRefused(grant("UNSCOPED"), errdefs.Invalid, "has no scope")
	f.requireRefused(grant("=A"), errdefs.Invalid, "secrets[0]")
	f.requireRefused(grant("A=a-value-that-was-given-by-mistake"), errdefs.SecretNotFound, `"a-value-that-was-giv";`)
	f.requireRefused(network.Change{Revoke: []string{"A"}}, errdefs.NotFound, "has not been granted")
}

func TestHeaderRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setSecret("USER")
	f.setSecret("PASS", "*.a.test")
	f.apply(network.Change{Headers: []network.Header{
		{Host: "*.a.test", Name: "x-login", Text: []string{"Plain ", ":", "."}, Secrets: []string{"USER", "PASS"}},
		{Host: "open.a.test"},
		{Host: "b.test", Name: "X-Fixed", Text: []string{"constant"}},
	}})

	config, _ := f.configure()
	require.Empty(t, config.Policy.Entries, "header rules allow no traffic")
	require.Len(t, config.Credentials, 3)
	login := config.Credentials[0]
	require.Equal(t, "X-Login", login.Header)
	require.Equal(t, "Plain value-of-USER:value-of-PASS.", login.Fixed.Value)
	require.Equal(t, []string{"open.a.test"}, netpolicy.Strings(login.Fixed.Except))
	require.Len(t, login.Fixed.Within, 1)
	require.Equal(t, "value-of-PASS", config.Credentials[1].Value)
	require.Equal(t, "constant", config.Credentials[2].Fixed.Value)

	logged := fmt.Sprint(network.AuditDetails(f.box.Network))
	require.Contains(t, logged, "b.test X-Fixed")
	require.NotContains(t, logged, "constant")

	require.NoError(t, f.Secrets.Delete(t.Context(), f.Caller, "PASS"))
	config, _ = f.configure()
	require.Len(t, config.Credentials, 1, "a header is dropped with any of its secrets")

	// A header that has been moved to another host in the database cannot be decrypted.
	f.box.Network.Headers[2].Host = f.box.Network.Headers[1].Host
	_, _, err := f.Planner.Configure(t.Context(), f.box)
	require.ErrorContains(t, err, "decrypt the header X-Fixed")
}

func TestInvalidHeaderRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setSecret("A", "a.test")
	header := func(host, name string, text []string, secretNames ...string) network.Change {
		return network.Change{Headers: []network.Header{{Host: host, Name: name, Text: text, Secrets: secretNames}}}
	}

	for _, host := range []string{"*", "a.test:8443", "a.test/path", "GET a.test"} {
		f.requireRefused(header(host, "X-A", []string{"a"}), errdefs.Invalid, "headers cannot be set for")
	}
	f.requireRefused(header("a.test", "Host", []string{"a"}), errdefs.Invalid, "cannot be set")
	f.requireRefused(header("a.test", "X-A", []string{"a\nb"}), errdefs.Invalid, "not valid")
	f.requireRefused(header("b.test", "X-A", []string{"", ""}, "A"), errdefs.Forbidden, "outside the scope")
	f.requireRefused(network.Change{Headers: make([]network.Header, 257)}, errdefs.Invalid, "257 headers")
}

func TestAMirrorReplacesAPresetsRegistry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, controltest.WithConfig(func(config *control.Config) {
		config.Network.Mirrors = map[string]string{"npm": "https://mirror.test/npm"}
	}))

	config, env := f.configure()
	require.Equal(t, "https://mirror.test/npm", env["NPM_CONFIG_REGISTRY"])
	require.Len(t, config.Policy.Registries["npm"], 1)
	require.Contains(t, config.Policy.Registries["npm"][0].String(), "mirror.test")
	require.Contains(t, config.Policy.Registries["pypi"][0].String(), "pypi.example")
}

func TestABuildMayReadItsArchives(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	encoded, err := f.Planner.ConfigureBuild([]string{"https://archive.test/debian", "http://192.0.2.1:3142"})
	require.NoError(t, err)

	var config egress.Config
	require.NoError(t, json.Unmarshal(encoded, &config))
	require.Equal(t, "GET,HEAD *, tcp://192.0.2.1:3142", describe(config.Policy.Entries))
	require.Equal(t, []upstream.Override{{Host: "archive.test"}, {Host: "192.0.2.1"}}, config.Upstream.Overrides)
	require.Empty(t, f.Planner.Upstream.Overrides, "sandboxes do not get the build's overrides")
}
