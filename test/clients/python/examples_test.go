//go:build slow

package python

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

const pngSignature = "\x89PNG"

func testExamples(t *testing.T, s *harness.Server) {
	checks := map[string]func(*testing.T, *exec.Cmd){
		"python/quickstart.py": func(t *testing.T, cmd *exec.Cmd) {
			printed := strings.ReplaceAll(mustRun(t, cmd), ",", "")
			require.Contains(t, printed, fmt.Sprintf("North: %.2f\n", revenues(t)["North"]))
			require.Contains(t, read(t, cmd.Dir, "units-by-product.png"), pngSignature)
		},
		"python/try_in_parallel.py": func(t *testing.T, cmd *exec.Cmd) {
			require.Regexp(t, `(?s)\[False, False, True\].*\+from statistics import median`, mustRun(t, cmd))
		},
		"csv-agent/agent.py": checkAgent,
	}
	for _, dir := range []string{"python", "csv-agent"} {
		files, err := filepath.Glob(repoPath("examples", dir, "*.py"))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			name := dir + "/" + filepath.Base(file)
			t.Run(name, func(t *testing.T) {
				require.Contains(t, checks, name, "every example needs a check here")
				cmd := command(t, s, toolsPython(), file)
				cmd.Env = append(cmd.Env, "PYTHONPATH="+repoPath("sdk", "python", "src"))
				checks[name](t, cmd)
			})
		}
	}
}

// revenues computes the expected revenue of each region from the sample file, without a sandbox.
func revenues(t *testing.T) map[string]float64 {
	t.Helper()
	sales := read(t, repoPath("examples", "sales-report", "sales.csv"))
	rows, err := csv.NewReader(strings.NewReader(sales)).ReadAll()
	require.NoError(t, err)
	sums := map[string]float64{}
	for _, row := range rows[1:] {
		units, _ := strconv.ParseFloat(row[3], 64)
		price, _ := strconv.ParseFloat(row[4], 64)
		sums[row[1]] += units * price
	}
	return sums
}

func checkAgent(t *testing.T, cmd *exec.Cmd) {
	model := httptest.NewServer(scriptedModel(t))
	defer model.Close()
	cmd.Args = append(cmd.Args, "--model", "scripted")
	cmd.Env = append(cmd.Env, "ANTHROPIC_BASE_URL="+model.URL, "ANTHROPIC_API_KEY=dummy")
	printed := mustRun(t, cmd)

	sums := revenues(t)
	best := ""
	for region, sum := range sums {
		if sum > sums[best] {
			best = region
		}
	}
	require.Equal(t, best+" leads.\nreport/report.md\n", printed)
	require.Contains(t, read(t, cmd.Dir, "report", "report.md"), fmt.Sprintf("%s brought in %.2f.", best, sums[best]))
	require.Contains(t, read(t, cmd.Dir, "report", "chart.png"), pngSignature)
}

type block struct {
	Type      string
	ID        string
	ToolUseID string `json:"tool_use_id"`
	IsError   bool   `json:"is_error"`
	Text      string
	Content   []block
	Source    struct{ Data string }
}

// scriptedModel imitates Anthropic's Messages API. It reads every column name and figure from the results of its tool
// calls, so the test passes only if those results reach the model.
func scriptedModel(t *testing.T) http.HandlerFunc {
	var leader string
	decide := func(turn int, result block) (tool string, input map[string]string) {
		var text, image string
		for _, part := range result.Content {
			text += part.Text
			image += part.Source.Data
		}
		assert.Equal(t, turn == 1, result.IsError, "turn %d: %s", turn, text)
		switch turn {
		case 0:
			// The last expression fails, because the file has no such column.
			code := "import pandas as pd; df = pd.read_csv('data.csv'); print(*df.columns, sep=';'); df.revenue"
			return "run_code", map[string]string{"code": code}
		case 1:
			columns := regexp.MustCompile(`\w+;(\w+);\w+;(\w+);(\w+)`).FindStringSubmatch(text)
			if assert.NotNil(t, columns, text) {
				code := fmt.Sprintf("sums = (df.%s * df.%s).groupby(df.%s).sum()\n", columns[2], columns[3], columns[1]) +
					"sums.plot.bar().figure.savefig('report/chart.png'); print(f'best={sums.idxmax()} {sums.max():.2f}')"
				return "run_code", map[string]string{"code": code}
			}
		case 2:
			assert.True(t, strings.HasPrefix(image, "iVBORw0KGgo"), "the chart did not come as an image")
			if best := regexp.MustCompile(`best=(\w+) ([\d.]+)`).FindStringSubmatch(text); assert.NotNil(t, best, text) {
				leader = best[1]
				report := leader + " brought in " + best[2] + ".\n\n![](chart.png)\n"
				return "write_file", map[string]string{"path": "report/report.md", "content": report}
			}
		}
		return "", nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		var req struct {
			Tools    []struct{ Name string }
			Messages []struct{ Content json.RawMessage }
		}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&req))
		turn := len(req.Messages) / 2
		results := []block{{}}
		if turn > 0 {
			assert.NoError(t, json.Unmarshal(req.Messages[2*turn].Content, &results))
			assert.Equal(t, fmt.Sprint("call_", turn-1), results[0].ToolUseID)
		}
		tool, input := decide(turn, results[0])
		stop := "end_turn"
		content := map[string]any{"type": "text", "text": leader + " leads."}
		if tool != "" {
			assert.Contains(t, req.Tools, struct{ Name string }{tool})
			stop = "tool_use"
			content = map[string]any{"type": "tool_use", "id": fmt.Sprint("call_", turn), "name": tool, "input": input}
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{
			"id":          "msg",
			"type":        "message",
			"role":        "assistant",
			"model":       "scripted",
			"stop_reason": stop,
			"content":     []any{content},
			"usage":       map[string]int{"input_tokens": 1, "output_tokens": 1},
		}))
	}
}
