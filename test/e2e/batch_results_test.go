package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/model"
)

func TestAPromptWithNoCheckHasNoScore(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("agent.py", model.Agent)
	const unchecked = `{"id": "unchecked", "prompt": "say done", "files": ["agent.py"]}
		{"id": "late", "prompt": "run sleep 600", "files": ["agent.py"], "timeout": 1}` + "\n"
	u.write("alone.jsonl", unchecked)
	u.write("mixed.jsonl", unchecked+
		`{"id": "checked", "prompt": "say done", "files": ["agent.py"], "check": "echo score: 0.5"}`)
	for name, score := range map[string]string{"alone": "none", "mixed": "0.50"} {
		result := u.CLI("batch", "run", name+".jsonl", "--harness", scriptedHarness, "--name", name)
		require.Zero(t, result.Status, result.Stderr)
		require.Subset(t, outcomes(parseResults(t, result.Stdout)),
			[]string{"late#1 timed_out 1", "unchecked#1 passed 1"})
		require.Contains(t, result.Stderr, "Score "+score+";")
	}
	require.Contains(t, u.ok("batch", "show", "alone", "--json"), `"score": null`)
	require.Contains(t, u.ok("batch", "compare", "alone", "mixed"), "3 unpaired. Score none to 0.50")
}

// requireExcerpt checks that text has the start and the end of an output of size bytes, and says how much was cut.
func requireExcerpt(t *testing.T, text string, size int) {
	t.Helper()
	parts := regexp.MustCompile(`^(first\nx+)\n\[paddock: (\d+) bytes cut\]\n(x+\nlast\n)$`).FindStringSubmatch(text)
	require.NotNil(t, parts, "%.40q … %q", text, text[max(len(text)-40, 0):])
	cut, err := strconv.Atoi(parts[2])
	require.NoError(t, err)
	require.Equal(t, size+len("first\n\nlast\n"), len(parts[1])+cut+len(parts[3]))
	require.LessOrEqual(t, len(text), 64<<10)
}

func TestALongOutputKeepsItsStartAndItsEnd(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	printing := func(size int) string {
		return fmt.Sprintf(`python3 -c "print('first', 'x' * %d, 'last', sep='\n')"`, size)
	}
	const beyondTheLog = 70 << 20
	u.write("agent.py", model.Agent)
	u.write("tasks.jsonl", fmt.Sprintf(`{"id": "long", "command": %q, "check": %q}
		{"id": "flood", "command": %q}
		{"id": "whole", "command": "head -c 65536 /dev/zero | tr '\\0' x"}
		{"id": "agent", "prompt": %q, "files": ["agent.py"]}`,
		printing(100_000)+"; "+printing(200_000)+" >&2; exit 1", printing(50_000), printing(beyondTheLog),
		"say first\nsay "+strings.Repeat("x", 100_000)+"\nsay last"))
	results := parseResults(t, u.ok("batch", "run", "tasks.jsonl", "--harness", scriptedHarness))
	requireExcerpt(t, results["long#1"].Stdout, 100_000)
	requireExcerpt(t, results["long#1"].Stderr, 200_000)
	requireExcerpt(t, results["long#1"].CheckOutput, 50_000)
	requireExcerpt(t, results["flood#1"].Stdout, beyondTheLog)
	requireExcerpt(t, results["agent#1"].Reply, 100_000)
	require.True(t, results["long#1"].Truncated)
	require.False(t, results["whole#1"].Truncated)
	require.Len(t, results["whole#1"].Stdout, 64<<10)
}
