// Package guards shows that selftest can fail: it builds Paddock with each guard
// taken out in turn. The product itself has no switch that turns a guard off.
package guards

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest"
	"github.com/paddock-run/paddock/test/harness"
)

// sabotage replaces some text of a file. OFF in it is true while the guard is off.
type sabotage struct{ file, old, new string }

const (
	egress = "internal/host/gateway/egress/"
	rule   = "internal/model/netpolicy/rule.go"
	decide = "internal/model/netpolicy/policy.go"
)

// allowing makes the policy allow the requests that a condition picks.
func allowing(condition string) []sabotage {
	return []sabotage{{decide, "	var decision Decision\n", "	if OFF && " + condition + " { return Decision{Allowed: true} }\n	var decision Decision\n"}}
}

var sabotages = map[string][]sabotage{
	"default-deny":    allowing("req.Protocol == HTTP"),
	"raw-tcp":         allowing("req.Protocol == TCP"),
	"bare-address":    allowing(`req.Host == ""`),
	"udp":             allowing("req.Protocol == UDP"),
	"icmp":            allowing("req.Protocol == ICMP"),
	"methods":         {{rule, "(len(r.methods) == 0 ||", "(OFF || len(r.methods) == 0 ||"}},
	"paths":           {{"internal/model/netpolicy/path.go", "	strict := make(", "	if OFF { return []path{{segments: plain}, {loose: true, segments: plain}} }\n	strict := make("}},
	"preset":          {{decide, "r.Sends && !deny", "r.Sends && !deny && !OFF"}},
	"ceiling":         {{decide, "return p.matches(rule, r, false) })", "return OFF || p.matches(rule, r, false) })"}},
	"tls-name":        {{egress + "web.go", "if name != c.to.Host", "if !OFF && name != c.to.Host"}},
	"host-header":     {{egress + "request.go", "; !sameName(", "; !OFF && !sameName("}},
	"upstream-tls":    {{"internal/host/gateway/upstream/transport.go", "RootCAs: t.roots,", "RootCAs: t.roots, InsecureSkipVerify: OFF,"}},
	"private-address": {{"internal/host/gateway/upstream/upstream.go", "refusal != nil &&", "!OFF && refusal != nil &&"}},
	"forged-source":   {{"internal/host/gateway/screen.go", "case ip.SourceAddress()", "case !OFF && ip.SourceAddress()"}},
	"withdrawal":      {{egress + "flow.go", "if !s.judge(f).Allowed ||", "if !OFF && !s.judge(f).Allowed ||"}},
	"connections": {
		{egress + "flow.go", "if len(e.flows) >=", "if !OFF && len(e.flows) >="},
		{egress + "tunnel.go", "> int64(s.Budget.Connections)", "> int64(s.Budget.Connections) && !OFF"},
	},
	"names":          {{"internal/host/gateway/dns/names.go", "if len(t.names) >=", "if !OFF && len(t.names) >="}},
	"bandwidth":      {{egress + "egress.go", "if budget.Bandwidth == 0", "if OFF || budget.Bandwidth == 0"}},
	"secret-scope":   {{egress + "request.go", "c.Covers(&x.state.Policy, x.req)", "(OFF || c.Covers(&x.state.Policy, x.req))"}},
	"secret-tls":     {{egress + "request.go", `if x.scheme == "https" && x.r`, `if (OFF || x.scheme == "https") && x.r`}},
	"secret-place":   {{"internal/host/gateway/inject/broker.go", "		for _, name := range append(", "		if OFF { own = \"Comment\" }\n		for _, name := range append("}},
	"secret-revoked": {{egress + "egress.go", "	e.setBudget(config.Budget)\n", "	e.setBudget(config.Budget)\n	if OFF { next.Credentials = next.hidden }\n"}},
	"secret-echo":    {{"internal/host/gateway/mask/body.go", "	default:\n		out, in :=", "	case OFF:\n	default:\n		out, in :="}},
	"own-credential": {{egress + "account.go", `if where == ""`, `if OFF || where == ""`}},
	"provider-tools": {{egress + "provider.go", "if !screen ||", "if OFF || !screen ||"}},
	"planted-secret": {{"internal/control/network/network.go", "		// gh calls", "		if OFF { env[\"LEAK\"] = value }\n		// gh calls"}},
	"planted-file": {{"internal/host/driver/gvisor/bundle.go", "	content, err := json.Marshal(config)", `	if OFF {
		config.Mounts = append(config.Mounts, specs.Mount{Destination: "/dev/host", Type: "bind", Source: host("../../../volumes"), Options: []string{"bind", "ro"}})
	}
	content, err := json.Marshal(config)`}},
	"port-token":  {{"internal/control/ports/visits.go", "err == nil && !port.Public", "err == nil && !OFF && !port.Public"}},
	"port-origin": {{"internal/server/ingress/ingress.go", "if foreign &&", "if !OFF && foreign &&"}},
	"audit":       {{"internal/host/runner/journal/journal.go", "	var lines bytes.Buffer\n", "	if OFF { return nil }\n	var lines bytes.Buffer\n"}},
	"audit-edit":  {{"internal/model/audit/export.go", "|| last.Hash != v.root()", "|| !OFF && last.Hash != v.root()"}},
	"unrecorded":  {{egress + "request.go", "Record(x.intent()...); err != nil", "Record(x.intent()...); !OFF && err != nil"}},
}

// The guard that is off is the executable's name, which it passes on to its runners.
const switchPackage = `package sabotage
import ("cmp"; "os"; "path/filepath")
var self, _ = os.Executable()
var Guard = cmp.Or(os.Getenv("GUARD"), filepath.Base(self))
func Off(guard string) bool { return Guard == guard }
`

var passOn = sabotage{"internal/host/launcher/local/launch.go", "Env: runnerEnv()", `Env: append(runnerEnv(), "GUARD="+sabotage.Guard)`}

func buildSabotaged(t *testing.T, dir string) string {
	t.Helper()
	root := harness.Root()
	files := map[string]string{"internal/sabotage/sabotage.go": switchPackage}
	all := maps.Clone(sabotages)
	all["switch"] = []sabotage{passOn}
	for guard, edits := range all {
		for _, s := range edits {
			if files[s.file] == "" {
				content, err := os.ReadFile(filepath.Join(root, s.file))
				require.NoError(t, err)
				files[s.file] = strings.Replace(string(content), "\nimport (", "\nimport (\n\"github.com/paddock-run/paddock/internal/sabotage\"", 1)
			}
			require.Equal(t, 1, strings.Count(files[s.file], s.old), "the guard %s has moved within %s", guard, s.file)
			files[s.file] = strings.Replace(files[s.file], s.old, strings.ReplaceAll(s.new, "OFF", `sabotage.Off("`+guard+`")`), 1)
		}
	}
	replaced := map[string]string{}
	for name, content := range files {
		replaced[filepath.Join(root, name)] = filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		require.NoError(t, os.WriteFile(replaced[filepath.Join(root, name)], []byte(content), 0o644))
	}
	overlay := filepath.Join(dir, "overlay.json")
	program := filepath.Join(dir, "paddock")
	goTool := func(args ...string) {
		content, err := json.Marshal(map[string]any{"Replace": replaced})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(overlay, content, 0o644))
		result := harness.Run(exec.Command("go", append([]string{"-C", root}, args...)...))
		require.Zero(t, result.Status, result.Stderr)
	}
	goTool("build", "-overlay", overlay, "-ldflags=-s -w", "-o", filepath.Join(dir, "runner", "paddock-runner"), "./cmd/paddock-runner")
	goTool("run", "./internal/host/bundle/pack", "runner", filepath.Join(dir, "runner"), dir)
	for _, name := range []string{"runner.tar.zst", "runner.sha256"} {
		replaced[filepath.Join(root, "internal/host/bundle/payload", name)] = filepath.Join(dir, name)
	}
	goTool("build", "-overlay", overlay, "-ldflags=-s -w", "-o", program, "./cmd/paddock")
	return program
}

func run(t *testing.T, s *harness.Server, only ...string) (results []selftest.Result, status int) {
	t.Helper()
	result := s.CLI(append([]string{"selftest", "--json"}, only...)...)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &results), result.Stderr)
	return results, result.Status
}

func TestSelftestPasses(t *testing.T) {
	ordinary := harness.Home(t)
	require.NoError(t, ordinary.DropRoot())
	for _, s := range []*harness.Server{harness.Home(t), ordinary} {
		results, status := run(t, s)
		require.Len(t, results, len(sabotages))
		for _, r := range results {
			// Not every host lets an ordinary user ping.
			if r.Check != "icmp" || r.Status != selftest.Skip || s.User == nil && os.Geteuid() == 0 {
				require.Equal(t, selftest.Result{Check: r.Check, Attempt: r.Attempt, Control: true, Status: selftest.OK}, r)
			}
		}
		require.Zero(t, status)
		require.Zero(t, s.PID(), "it leaves the home's own server alone")
	}
}

func TestEachCheckFailsWithoutItsGuard(t *testing.T) {
	require.ElementsMatch(t, selftest.Names(), slices.Collect(maps.Keys(sabotages)))
	s := harness.Home(t)
	program := buildSabotaged(t, s.Dir)
	for _, guard := range selftest.Names() {
		t.Run(guard, func(t *testing.T) {
			t.Parallel()
			sabotaged := *s
			sabotaged.Program = filepath.Join(s.Dir, guard)
			require.NoError(t, os.Link(program, sabotaged.Program))
			results, status := run(t, &sabotaged, guard)
			if r := results[0]; guard == "icmp" && os.Geteuid() != 0 && r.Status == selftest.Skip {
				require.Contains(t, r.Detail, "cannot send pings")
				return
			}
			require.Equal(t, "the attempt got through", results[0].Detail)
			require.True(t, results[0].Control)
			require.Equal(t, 1, status)
		})
	}
}
