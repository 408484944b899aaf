package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// languageSnippets holds, for one language, the code for each behaviour that all languages must share.
type languageSnippets struct {
	name string
	// set, get and increment work on the variable k. get fails if k is not set.
	set, get, increment string
	fail, spin, die     string
	// getenv prints the variable GREETING. random gives a number from the language's default generator.
	getenv, random string
	// talk prints "out" to stdout and "err" to stderr, and then waits for the file "go". It is empty for SQL.
	talk string
}

func javascript(name, declare string) languageSnippets {
	return languageSnippets{
		name:      name,
		set:       "let k" + declare + " = await Promise.resolve(0)",
		get:       "k",
		increment: "k += 1; k",
		fail:      `throw new RangeError("語 broke")`,
		spin:      "for (;;);",
		die:       `process.kill(process.pid, "SIGKILL")`,
		getenv:    `console.log(process.env.GREETING)`,
		random:    "Math.random()",
		talk: `console.log("out"); console.error("err"); ` +
			`while (!require("fs").existsSync("go")) await new Promise((r) => setTimeout(r, 20))`,
	}
}

var languages = []languageSnippets{
	{
		name:      "python",
		set:       "k = 0",
		get:       "k",
		increment: "k += 1; k",
		fail:      `raise ValueError("語 broke")`,
		spin:      "while True: pass",
		die:       "import os; os.kill(os.getpid(), 9)",
		getenv:    `import os; print(os.environ["GREETING"])`,
		random:    "import random; random.random()",
		talk: "import os, sys, time\nprint('out')\nprint('err', file=sys.stderr)\n" +
			"while not os.path.exists('go'): time.sleep(0.02)",
	},
	javascript("javascript", ""),
	javascript("typescript", ": number"),
	{
		name:      "sql",
		set:       "CREATE TABLE t AS SELECT 0 AS k",
		get:       "SELECT k FROM t",
		increment: "UPDATE t SET k = k + 1; SELECT k FROM t",
		fail:      "SELECT error('語 broke')",
		spin:      "SELECT count(*) FROM range(1000000000000) WHERE random() > 2",
		random:    "SELECT random()",
	},
	{
		name:      "bash",
		set:       "k=0",
		get:       `[ -n "$k" ] && echo $k`,
		increment: "k=$((k + 1)); echo $k",
		fail:      "echo '語 broke' >&2; false",
		spin:      "while :; do sleep 0.1; done",
		die:       "kill -9 $$",
		getenv:    "echo $GREETING",
		random:    "echo $RANDOM$RANDOM$RANDOM",
		talk:      "echo out; echo err >&2; until [ -e go ]; do sleep 0.02; done",
	},
}

func newCodeBox(t *testing.T) *paddock.Sandbox {
	t.Helper()
	return createOn(t, shared.Client, paddock.CreateRequest{Template: "code"})
}

func cell(t *testing.T, box *paddock.Sandbox, req paddock.CodeRequest) *paddock.CellInfo {
	t.Helper()
	info, err := box.Code(t.Context(), req)
	require.NoError(t, err)
	require.Equal(t, "ended", info.State)
	return info
}

// cellOutput returns the first value of a cell's table, or else the cell's value and stdout.
func cellOutput(t *testing.T, info *paddock.CellInfo) string {
	t.Helper()
	require.Nil(t, info.Error, info.Stderr)
	if table := info.Value().Table; table != nil {
		return fmt.Sprint(table.Rows[0][0])
	}
	return strings.TrimSpace(info.Value().Text + info.Stdout)
}

func eval(t *testing.T, box *paddock.Sandbox, language, code string) string {
	t.Helper()
	return cellOutput(t, cell(t, box, paddock.CodeRequest{Language: language, Code: code}))
}

// languageBox runs the cells of one language in one sandbox.
type languageBox struct {
	languageSnippets

	box *paddock.Sandbox
}

func (s languageBox) cell(t *testing.T, code string) *paddock.CellInfo {
	t.Helper()
	return cell(t, s.box, paddock.CodeRequest{Language: s.name, Code: code})
}

func (s languageBox) eval(t *testing.T, code string) string {
	t.Helper()
	return cellOutput(t, s.cell(t, code))
}

// Each step must leave k set to 1 in the default context, because the next step relies on that value.
func TestEveryLanguageKeepsTheContract(t *testing.T) {
	t.Parallel()
	for _, d := range languages {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			s := languageBox{
				d,
				createOn(t, shared.Client, paddock.CreateRequest{
					Template: "code",
					Env:      map[string]string{"GREETING": "the sandbox's"},
				}),
			}
			s.eval(t, s.set)
			require.Equal(t, "1", s.eval(t, s.increment))
			for _, step := range []struct {
				name string
				run  func(*testing.T)
			}{
				{"errors", s.testErrors},
				{"streams", s.testStreams},
				{"variables", s.testVariables},
				{"interrupts", s.testInterrupts},
				{"contexts", s.testContexts},
				{"order", s.testOrder},
				{"clones", s.testClones},
				{"death", s.testDeath},
			} {
				require.True(t, t.Run(step.name, step.run))
				require.Equal(t, "1", s.eval(t, s.get))
			}
		})
	}
}

func (s languageBox) testErrors(t *testing.T) {
	empty := s.cell(t, "")
	require.Nil(t, empty.Error)
	require.Empty(t, empty.Results)
	failed := s.cell(t, s.fail)
	require.NotEmpty(t, failed.Error.Name)
	require.Contains(t, failed.Error.Message+failed.Stderr, "語 broke")
	require.NotContains(t, failed.Error.Traceback, "paddock", "the kernel's own frames are left out")
	require.NotNil(t, s.cell(t, `( "unclosed`).Error)
}

func (s languageBox) testStreams(t *testing.T) {
	if s.talk == "" {
		require.Empty(t, s.cell(t, s.get).Stdout)
		return
	}
	running, err := s.box.StartCode(t.Context(), paddock.CodeRequest{Language: s.name, Code: s.talk})
	require.NoError(t, err)
	var stdout, stderr string
	ended, err := running.Follow(t.Context(), func(out paddock.CellOutput) (err error) {
		stdout += out.Stdout
		stderr += out.Stderr
		if stdout == "out\n" && stderr == "err\n" {
			_, err = s.box.Files.Write(t.Context(), "go", nil)
		}
		return err
	})
	require.NoError(t, err)
	require.Nil(t, ended.Error)
}

func (s languageBox) testVariables(t *testing.T) {
	own, err := s.box.CreateContext(t.Context(), paddock.ContextRequest{
		Language: s.name,
		Cwd:      "/tmp",
		Env:      map[string]string{"GREETING": "the context's"},
	})
	require.NoError(t, err)
	require.Equal(t, "/tmp", sh(t, s.box, fmt.Sprintf("readlink /proc/%d/cwd", own.PID)))
	if s.getenv != "" {
		require.Equal(t, "the context's", cellOutput(t, cell(t, s.box, paddock.CodeRequest{Context: own.ID, Code: s.getenv})))
		require.Equal(t, "it's $mine", cellOutput(t, cell(t, s.box, paddock.CodeRequest{
			Language: s.name,
			Code:     s.getenv,
			Env:      map[string]string{"GREETING": "it's $mine"},
		})))
		require.Equal(t, "the sandbox's", s.eval(t, s.getenv))
		first := paddock.CodeRequest{
			Language: s.name,
			Context:  "new",
			Code:     s.getenv,
			Env:      map[string]string{"GREETING": "the first cell's"},
		}
		require.Equal(t, "the first cell's", cellOutput(t, cell(t, s.box, first)))
	}
	require.NoError(t, s.box.DeleteContext(t.Context(), own.ID))
}

func (s languageBox) testInterrupts(t *testing.T) {
	late := cell(t, s.box, paddock.CodeRequest{
		Language: s.name,
		Code:     s.spin,
		Timeout:  paddock.Duration(500 * time.Millisecond),
	})
	require.True(t, late.TimedOut)
	require.Equal(t, "Timeout", late.Error.Name)
	require.False(t, late.Restarted)

	running, err := s.box.StartCode(t.Context(), paddock.CodeRequest{Language: s.name, Code: s.spin})
	require.NoError(t, err)
	queued, err := s.box.StartCode(t.Context(), paddock.CodeRequest{Language: s.name, Code: s.increment})
	require.NoError(t, err)
	for _, c := range []*paddock.Cell{queued, running} {
		ended, err := c.Interrupt(t.Context())
		require.NoError(t, err)
		require.Equal(t, "Interrupted", ended.Error.Name)
	}

	// An interrupt that arrives just as a cell starts or finishes must not hit the next cell.
	for i := range 30 {
		brief := cell(t, s.box, paddock.CodeRequest{
			Language: s.name,
			Code:     s.get,
			Timeout:  paddock.Duration(time.Millisecond + time.Duration(i)*200*time.Microsecond),
		})
		require.False(t, brief.Restarted, brief.Notice)
		require.Equal(t, "1",
			cellOutput(t, cell(t, s.box, paddock.CodeRequest{Language: s.name, Code: s.get, Timeout: 60 * paddock.Second})))
	}
}

func (s languageBox) testContexts(t *testing.T) {
	pids := map[int]bool{}
	rounds := 2
	if s.name == "javascript" {
		rounds = 30
	}
	for range rounds {
		fresh, err := s.box.CreateContext(t.Context(), paddock.ContextRequest{Name: "other", Language: s.name})
		require.NoError(t, err)
		require.False(t, pids[fresh.PID])
		pids[fresh.PID] = true
		require.NotNil(t, cell(t, s.box, paddock.CodeRequest{Context: "other", Code: s.get}).Error,
			"a new context has nothing of an old one")
		cellOutput(t, cell(t, s.box, paddock.CodeRequest{Context: "other", Code: s.set}))
		require.NoError(t, s.box.DeleteContext(t.Context(), "other"))
		await(t, "its kernel to end", func() bool {
			return sh(t, s.box, fmt.Sprintf("ls -d /proc/%d 2>/dev/null || true", fresh.PID)) == ""
		})
		requireCode(t, "context_not_found", errOf(s.box.Code(t.Context(), paddock.CodeRequest{Context: fresh.ID})))
	}
}

// Cells that are sent without waiting run in order, and each has exactly one end event and its own result.
func (s languageBox) testOrder(t *testing.T) {
	cellOutput(t, cell(t, s.box, paddock.CodeRequest{Context: "counter", Language: s.name, Code: s.set}))
	var cells []*paddock.Cell
	for range 20 {
		c, err := s.box.StartCode(t.Context(), paddock.CodeRequest{Context: "counter", Code: s.increment})
		require.NoError(t, err)
		cells = append(cells, c)
	}
	for i, c := range cells {
		ended, err := c.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(i+1), cellOutput(t, ended))
		require.Equal(t, 1,
			strings.Count(call(t, "GET /v1/sandboxes/"+s.box.ID+"/code/"+c.ID+"/events", "").body, "event: end\n"))
	}
	_, err := s.box.RestartContext(t.Context(), "counter")
	require.NoError(t, err)
	require.NotNil(t, cell(t, s.box, paddock.CodeRequest{Context: "counter", Code: s.get}).Error)
	require.NoError(t, s.box.DeleteContext(t.Context(), "counter"))
}

func (s languageBox) testClones(t *testing.T) {
	s.eval(t, s.random) // This seeds the generator.
	children, err := s.box.Fork(t.Context(), paddock.ForkRequest{Count: 2})
	require.NoError(t, err)
	drawn := map[string]bool{s.eval(t, s.random): true}
	for _, child := range children {
		drawn[eval(t, child, s.name, s.random)] = true
		require.Equal(t, "2", eval(t, child, s.name, s.increment))
		require.NoError(t, child.Delete(t.Context()))
	}
	require.Len(t, drawn, 3)
	require.NoError(t, errOf(s.box.Pause(t.Context())))
}

func (s languageBox) testDeath(t *testing.T) {
	if s.die != "" {
		died := s.cell(t, s.die)
		require.True(t, died.Restarted)
		require.NotNil(t, died.Error)
		require.NotNil(t, s.cell(t, s.get).Error)
	}
	// If the kernel dies between cells, the next cell reports the restart.
	contexts, err := s.box.ListContexts(t.Context())
	require.NoError(t, err)
	for _, c := range contexts {
		if c.Name == s.name {
			sh(t, s.box, fmt.Sprintf("kill -9 %d; while [ -e /proc/%[1]d ]; do sleep 0.01; done", c.PID))
		}
	}
	await(t, "the context to stop", func() bool {
		return strings.Contains(call(t, "GET /v1/sandboxes/"+s.box.ID+"/contexts", "").body, `"stopped"`)
	})
	next := s.cell(t, s.set)
	require.True(t, next.Restarted)
	require.NotEmpty(t, next.Notice)
	s.eval(t, s.increment)
}

func TestAShellCellReportsItsRealExitStatus(t *testing.T) {
	t.Parallel()
	s := languageBox{languageSnippets{name: "bash"}, newBox(t)}
	require.Equal(t, "1", s.eval(t, "wc -l <<END\none\nEND"))
	require.Equal(t, "finished", s.eval(t, "sort; echo finished"))
	require.Equal(t, "launched", s.eval(t, "sleep 600 & echo launched"))
	require.Equal(t, 127, *s.cell(t, "no_such_tool_42").ExitCode)
	s.eval(t, "touch kept; cd /tmp")
	require.Equal(t, "/tmp", s.eval(t, "pwd"))
	exited := s.cell(t, "exit 5")
	require.Equal(t, 5, *exited.ExitCode)
	require.True(t, exited.Restarted)
	require.Equal(t, "kept", s.eval(t, "ls kept"))
}

// Alpine's shell prints its prompts to stdout. This test makes bash do the same.
func TestShellPromptsAreNotCellOutput(t *testing.T) {
	t.Parallel()
	s := languageBox{languageSnippets{name: "bash"}, newBox(t)}
	require.Empty(t, s.eval(t, "PROMPT_COMMAND='echo prompt'"))
	require.True(t, cell(t, s.box, paddock.CodeRequest{
		Language: "bash",
		Code:     "while :; do :; done",
		Timeout:  paddock.Second,
	}).TimedOut)
	require.Equal(t, "mine", s.eval(t, "echo mine"))
}

func TestAShellKeepsItsStateAfterAnyInterrupt(t *testing.T) {
	t.Parallel()
	s := languageBox{languageSnippets{name: "bash"}, newBox(t)}
	s.eval(t, "k=kept; sleep 600 & bystander=$!; until grep -qx sleep /proc/$!/comm; do :; done")
	for i := range 100 {
		timeout := paddock.Duration(10*time.Millisecond + time.Duration(i)*200*time.Microsecond)
		require.True(t, cell(t, s.box, paddock.CodeRequest{
			Language: "bash",
			Code:     "while :; do /bin/true; done",
			Timeout:  timeout,
		}).TimedOut)
	}
	require.Equal(t, "kept", s.eval(t, "kill -0 $bystander && echo $k"))
	require.True(t, cell(t, s.box, paddock.CodeRequest{
		Language: "bash",
		Code:     "env --ignore-signal=INT sleep 600",
		Timeout:  paddock.Second,
	}).TimedOut)
	require.Equal(t, "kept", s.eval(t, "echo $k"))
}

func TestATemplateWithoutAKernelSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	require.Equal(t, "3", eval(t, box, "python", "import asyncio; x = await asyncio.sleep(0, 3)\nx"))
	for language, advice := range map[string]string{"sql": "pip install duckdb", "cobol": "Jupyter kernel"} {
		info := cell(t, box, paddock.CodeRequest{Language: language, Code: "1"})
		require.Equal(t, "KernelUnavailable", info.Error.Name)
		require.Contains(t, info.Error.Message, advice)
	}
}

func TestSandboxesOfAWarmTemplateShareNoRandomness(t *testing.T) {
	t.Parallel()
	const draw = "import random, numpy, uuid; print(random.random(), numpy.random.rand(), uuid.uuid4())"
	first := newCodeBox(t)
	second := newCodeBox(t)
	require.Equal(t, "True", eval(t, first, "python", "import sys; 'pandas' in sys.modules"))
	others := strings.Fields(eval(t, second, "python", draw))
	for i, number := range strings.Fields(eval(t, first, "python", draw)) {
		require.NotEqual(t, others[i], number)
	}
}
