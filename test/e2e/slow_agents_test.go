//go:build slow

package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/model"
)

// realAgent is a real coding agent in a clone of a repository that has a failing test. The scripted model answers at
// the provider's real host name, which the tests map to a mock.
type realAgent struct {
	agentBox

	s     *harness.Server
	model *model.Model
	key   string
}

// fixScript is the command that the model tells the agent to run. It cuts the output short, because Gemini CLI would
// mistake the line of dashes in the full output for a loop.
const fixScript = "sed -i 's/a - b/a + b/' calc.py && python3 -B -m unittest 2>&1 | tail -n 3"

func newRealAgent(t *testing.T, name, secret, host string, env ...string) realAgent {
	t.Helper()
	r := realAgent{s: harness.Home(t, append(env, "PADDOCK_POOL_SIZE=0")...), model: model.New(), key: "sk-" + rand.Text()}
	require.NoError(t, r.s.Reach(world, host))
	require.NoError(t, r.s.Start())
	// Parallel tests share one mock provider, which picks each test's model by its key.
	providers.Store(r.key, r.model)
	server, git := newGitServer(t, "owner", "")
	git(`cd work; printf 'def add(a, b):\n    return a - b\n' >calc.py
		printf 'import calc, unittest\nclass T(unittest.TestCase):\n` +
		`    def test(self): self.assertEqual(calc.add(2, 3), 5)\n' >test_calc.py
		git add .; git commit -qm calc; git push -q ../owner/demo.git main`)
	cli(t, r.s, r.key, "secret", "set", secret, "--scope", host)
	id := cli(t, r.s, "", "create", "--harness", name, "--git", "https://"+serve(server)+"/owner/demo.git")
	r.agentBox = agentBox{r.s.Client.Sandbox(id), t, r.s.Client}
	r.ID = id
	return r
}

var providers sync.Map

var serveProviders = sync.OnceFunc(func() {
	for _, host := range []string{"api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"} {
		world.Mux.HandleFunc(host+"/", func(w http.ResponseWriter, r *http.Request) {
			if m, known := providers.Load(model.KeyOf(r.Header)); known {
				m.(*model.Model).ServeHTTP(w, r) //nolint:errcheck // the map holds nothing else
			} else {
				http.Error(w, `{"error": {"message": "invalid key"}}`, http.StatusUnauthorized)
			}
		})
	}
})

// timesRan counts how often the model has told the agent to run a script.
func (r realAgent) timesRan(script string) (n int) {
	for _, request := range r.model.Requests() {
		if request.Script == script {
			n++
		}
	}
	return n
}

func (r realAgent) lastRequest() string {
	main := slices.DeleteFunc(r.model.Requests(), func(request model.Request) bool { return !request.Main })
	return main[len(main)-1].Body
}

func TestAgentsRealHarnesses(t *testing.T) {
	t.Parallel()
	serveProviders()
	for _, h := range [][3]string{
		{"opencode", "OPENAI_API_KEY", "api.openai.com"}, {"claude-code", "ANTHROPIC_API_KEY", "api.anthropic.com"},
		{"codex", "OPENAI_API_KEY", "api.openai.com"}, {"gemini", "GEMINI_API_KEY", "generativelanguage.googleapis.com"},
	} {
		t.Run(h[0], func(t *testing.T) {
			t.Parallel()
			r := newRealAgent(t, h[0], h[1], h[2])
			require.Equal(t, 4*paddock.GiB, info(t, r.Sandbox).Memory)
			first := r.fixThroughCrashes()
			r.requireKeyNotInGuest(h[1], first)
			// A checkpoint of a coding agent takes seconds, so with -short only the default harness is rewound.
			if h[0] == "opencode" || !testing.Short() {
				r.rewindToFirstTurn(first)
			}
			if !testing.Short() {
				r.askAndCancel()
			}
		})
	}
}

// fixThroughCrashes starts the same turn 20 times at once. In the middle of the turn, it kills first the client and
// then the server.
func (r realAgent) fixThroughCrashes() *paddock.Turn {
	t := r.t
	script := "echo once >>/tmp/runs; until [ -e /tmp/go ]; do sleep 0.1; done; " + fixScript
	ids := make([]string, 20)
	var all sync.WaitGroup
	for i := range ids {
		all.Go(func() {
			turn, err := r.Prompt(t.Context(), paddock.PromptRequest{Prompt: model.Prompt(script), Turn: "mend"})
			if assert.NoError(t, err) {
				ids[i] = turn.ID
			}
		})
	}
	all.Wait()
	require.Len(t, slices.Compact(ids), 1)
	turn := &paddock.Turn{ID: ids[0]}

	client := r.s.Command("agent", "attach", turn.ID, "--json")
	pipe, err := client.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, client.Start())
	var seen []paddock.TurnEvent
	for lines := bufio.NewScanner(pipe); (len(seen) == 0 || seen[len(seen)-1].Type != "tool") && lines.Scan(); {
		seen = append(seen, paddock.TurnEvent{})
		require.NoError(t, json.Unmarshal(lines.Bytes(), &seen[len(seen)-1]))
	}
	r.awaitTurn(turn, func(*paddock.Turn) bool {
		return run(t, r.Sandbox, paddock.CommandRequest{Script: "test -e /tmp/runs"}).OK()
	})
	require.NoError(t, client.Process.Kill())
	require.Error(t, client.Wait())
	// The coding agent finishes while the server is down.
	startBackground(t, r.Sandbox, "sleep 1; touch /tmp/go")
	require.NoError(t, r.s.Signal(syscall.SIGKILL))
	await(t, "the model to hear the result", func() bool { return strings.Contains(r.lastRequest(), "Ran 1 test") })
	require.NoError(t, r.s.Start())

	whole := cli(t, r.s, "", "agent", "attach", r.ID, "mend", "--json")
	var joined strings.Builder
	for _, e := range seen {
		out := json.NewEncoder(&joined)
		out.SetEscapeHTML(false)
		require.NoError(t, out.Encode(e))
	}
	require.Equal(t, whole,
		joined.String()+cli(t, r.s, "", "agent", "attach", turn.ID, "--json", "--after", fmt.Sprint(len(seen))))
	log := strings.Join(r.log(turn, 0), "\n")
	require.Regexp(t, `(?m)^tool completed .*Ran 1 test.* OK`, log)
	turn = r.awaitEnd(turn, "completed")
	require.Regexp(t, `(?s)Result: .*Ran 1 test.*OK`, turn.Reply)
	require.Equal(t, 1, strings.Count(turn.Reply, "Result: "))
	require.Equal(t, 1, r.timesRan(script))
	require.Equal(t, "once\n M calc.py", sh(t, r.Sandbox, "cat /tmp/runs; git -C demo status --short"))
	require.Equal(t, []string{"changed /home/user/demo/calc.py"}, changedFiles(turn))
	return turn
}

// requireKeyNotInGuest searches the guest's memory and disk, from the host, for the provider's key.
func (r realAgent) requireKeyNotInGuest(variable string, turn *paddock.Turn) {
	t := r.t
	calls := int64(0)
	for _, request := range r.model.Requests() {
		require.Equal(t, r.key, request.Key)
		if request.Model != "" {
			calls++
		}
	}
	require.Equal(t, paddock.Tokens{
		Input:  calls * model.InputTokens,
		Output: calls * model.OutputTokens,
	}, meteredUsage(t, r.client, paddock.UsageQuery{}).Total.Tokens)
	require.GreaterOrEqual(t, turn.Tokens.Input, int64(2*model.InputTokens))
	require.Empty(t, summarize(events(t, r.client, r.ID, "net.refusal")))
	require.NotRegexp(t, `"(name|type)": ?"(WebSearch|google_web_search|web_search)"`, r.lastRequest(),
		"the provider's web tools are off")
	placeholder := sh(t, r.Sandbox, "echo $"+variable)
	require.Regexp(t, "^paddock-placeholder-", placeholder)
	require.NotEmpty(t, guestFilesContaining(t, r.s, placeholder))
	require.Empty(t, guestFilesContaining(t, r.s, r.key))
}

func (r realAgent) rewindToFirstTurn(first *paddock.Turn) {
	t := r.t
	second := r.runTurn(model.Prompt("echo aardvark >second; rm calc.py"))
	require.Equal(t, []string{"removed /home/user/demo/calc.py", "added /home/user/demo/second"}, changedFiles(second))
	require.Contains(t, r.lastRequest(), "aardvark")
	variants := [][]string{{}}
	if !testing.Short() {
		variants = append(variants, []string{"--files-only"})
	}
	for _, flags := range variants {
		cli(t, r.s, "", append([]string{"rewind", r.ID, "--turn", "1"}, flags...)...)
		require.Equal(t, "M calc.py", sh(t, r.Sandbox, "git -C demo status --short"))
		before := len(r.model.Requests())
		third := r.runTurn(model.Prompt("echo zebra"))
		require.Equal(t, first.ID, third.Previous)
		require.Contains(t, third.Reply, "zebra")
		require.Contains(t, r.lastRequest(), "Ran 1 test")
		for _, request := range r.model.Requests()[before:] {
			require.NotContains(t, request.Body, "aardvark")
		}
	}
}

func (r realAgent) askAndCancel() {
	t := r.t
	turn := r.startTurn(paddock.PromptRequest{Prompt: model.Prompt("touch asked; sleep 600"), Permissions: "ask"})
	r.awaitTurn(turn, func(now *paddock.Turn) bool { return now.State == "waiting" })
	sh(t, r.Sandbox, "test ! -e demo/asked")
	pause(t, r.Sandbox)
	cli(t, r.s, "", "agent", "approve", turn.ID)
	r.awaitTurn(turn, func(*paddock.Turn) bool {
		return run(t, r.Sandbox, paddock.CommandRequest{Script: "test -e demo/asked"}).OK()
	})
	cli(t, r.s, "", "agent", "cancel", turn.ID)
	r.awaitEnd(turn, "cancelled")
}

func TestAgentsBatchThroughACrash(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	runs := map[string]int{}
	host := serve(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		runs[r.URL.Path]++
	})
	u := user{newWorldServer(t), t}
	rows := "id,command\n"
	for i := range 200 {
		rows += fmt.Sprintf("t%d,curl -sSf http://%s/$PADDOCK_TASK && echo $PADDOCK_TASK\n", i, host)
	}
	u.write("tasks.csv", rows)
	id := u.ok("batch", "run", "tasks.csv", "--allow", host, "--detach")
	for _, done := range []int{60, 120} {
		require.Nil(t, awaitBatch(t, u.Client, id, func(b *paddock.Batch) bool { return b.Done >= done }).EndedAt)
		require.NoError(t, u.Signal(syscall.SIGKILL))
		require.NoError(t, u.Start())
	}
	results := parseResults(t, u.ok("batch", "results", id, "--follow"))
	require.Len(t, results, 200)
	for _, r := range results {
		require.Equal(t, []any{"passed", r.ID + "\n", 1, 1}, []any{r.Status, r.Stdout, r.Attempts, runs["/"+r.ID]}, r.Error)
	}
	require.Empty(t, idsOf(t, u.Client, paddock.ListFilter{}))
}

// The reference comes from polling the sandbox's state: each start and stop lies between two polls. A slow machine only
// widens the bounds, so it cannot make this test fail.
func TestAgentsMeteredSeconds(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t)
	var box *paddock.Sandbox
	// flip runs a CLI command that starts or stops the sandbox, and returns the times between which the state changed.
	flip := func(running bool, args ...string) (before, after time.Time) {
		call := s.Command(args...)
		before = time.Now()
		require.NoError(t, call.Start())
		await(t, "the sandbox to start or stop", func() bool {
			asked := time.Now()
			now, _ := box.Info(t.Context())
			if (now != nil && now.State == "running") == running {
				return true
			}
			before = asked
			return false
		})
		after = time.Now()
		require.NoError(t, call.Wait())
		return before, after
	}
	var least, most time.Duration
	ran := func(earliest, latest, from, to time.Time) {
		least += from.Sub(latest)
		most += to.Sub(earliest)
	}
	check := func(slack time.Duration) {
		seconds := meteredUsage(t, s.Client, paddock.UsageQuery{Sandbox: info(t, box).ID}).Total.Seconds
		t.Logf("metered %.3f s, and it ran for between %.3f and %.3f", seconds, least.Seconds(), most.Seconds())
		require.GreaterOrEqual(t, seconds, (least - slack).Seconds())
		require.LessOrEqual(t, seconds, (most + slack).Seconds())
	}
	rest := func() { time.Sleep(2 * time.Second) }

	box = s.Client.Sandbox("kept")
	for _, start := range [][]string{{"create", "--name", "kept"}, {"resume", "kept"}} {
		earliest, latest := flip(true, start...)
		rest()
		require.NoError(t, s.Signal(syscall.SIGKILL))
		rest()
		require.NoError(t, s.Start())
		from, to := flip(false, "pause", "kept")
		ran(earliest, latest, from, to)
		cli(t, s, "", "shutdown")
		rest()
		require.NoError(t, s.Start())
	}
	check(time.Second)

	// A sandbox that dies while the server is down is charged until it died, not until the server noticed.
	box = s.Client.Sandbox("doomed")
	least = 0
	most = 0
	earliest, latest := flip(true, "create", "--name", "doomed", "--ephemeral")
	require.NoError(t, errOf(box.Start(t.Context(), paddock.CommandRequest{
		Script:     "while sleep 0.05; do :; done",
		Background: true,
	})))
	require.NoError(t, s.Signal(syscall.SIGKILL))
	rest()
	from := time.Now()
	killRunner(t, s.Runners()[0])
	ran(earliest, latest, from, time.Now())
	rest()
	rest()
	require.NoError(t, s.Start())
	awaitFailure(t, box)
	check(time.Second)
}

// guestFilesContaining returns those of gVisor's memory and disk files that contain a text.
func guestFilesContaining(t *testing.T, s *harness.Server, text string) (found []string) {
	t.Helper()
	for _, pid := range harness.Processes(s.Runners()[0]) {
		if harness.Status(pid, "Name") == "paddock-runner" {
			continue // The runner holds the key, to add it to outgoing requests.
		}
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, link := range links {
			name, _ := os.Readlink(link)
			if (strings.Contains(name, "runsc-memory") || strings.Contains(name, "filestore")) &&
				fileHas(link, text) {
				found = append(found, name)
			}
		}
	}
	return found
}
