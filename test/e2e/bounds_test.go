package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// documentedLimits returns each limit in docs/limits.md whose row says "Refused". The keys have the form
// "HEADING: FIRST CELL".
func documentedLimits(t *testing.T) map[string]int {
	t.Helper()
	page := readLocal(t, filepath.Join(harness.Root(), "docs", "limits.md"))
	refusedRow := regexp.MustCompile(`^\| (.+) \| (.+) \| Refused \|$`)

	limits := map[string]int{}
	section := ""
	for line := range strings.SplitSeq(page, "\n") {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			section = heading
		}
		if row := refusedRow.FindStringSubmatch(line); row != nil {
			limits[section+": "+row[1]] = parseLimit(t, row[2])
		}
	}
	return limits
}

// parseLimit reads the number at the start of a table cell, as in "1,024 bytes" or "16 MiB for each stream".
func parseLimit(t *testing.T, cell string) int {
	t.Helper()
	words := strings.Fields(strings.ReplaceAll(cell, ",", ""))
	limit, err := strconv.Atoi(words[0])
	require.NoError(t, err, "the limit %q must start with a number", cell)
	if len(words) == 1 {
		return limit
	}

	switch words[1] {
	case "KiB":
		return limit << 10
	case "MiB":
		return limit << 20
	case "GiB":
		return limit << 30
	default:
		return limit
	}
}

// sizedRequest builds a request in which the value under test has the size n.
type sizedRequest func(n int) (route string, body any, headers []string)

func sizedPost(path string, body func(n int) any) sizedRequest {
	return func(n int) (string, any, []string) { return "POST /v1/" + path, body(n), nil }
}

func sizedGet(path func(n int) string) sizedRequest {
	return func(n int) (string, any, []string) { return "GET /v1/" + path(n), json.RawMessage(nil), nil }
}

// letters returns a string of n letters.
func letters(n int) string { return strings.Repeat("a", n) }

// listOf returns n items, each made from its index.
func listOf[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// numbered returns n different strings, each formatted with its index.
func numbered(format string, n int) []string {
	return listOf(n, func(i int) string { return fmt.Sprintf(format, i) })
}

// pairs returns a map of n different four-byte keys that all have the same value.
func pairs(n int, value string) map[string]string {
	all := map[string]string{}
	for _, name := range numbered("k%03d", n) {
		all[name] = value
	}
	return all
}

// sizedRequests returns a request builder for each key of documentedLimits. A request at the limit could be expensive
// to carry out, so many have a second mistake that the server finds after the size check, such as a missing sandbox.
func sizedRequests(sandboxID string) map[string]sizedRequest {
	existing := "sandboxes/" + sandboxID + "/"
	absent := "sandboxes/absent/"
	task := func(i int) object { return object{"id": fmt.Sprint(i), "command": "true"} }
	misnamedBatch := func(fields object) any {
		fields["name"] = "not a name"
		return fields
	}

	return map[string]sizedRequest{
		"Sandboxes: Name": sizedPost("sandboxes", func(n int) any {
			return object{"name": letters(n)}
		}),
		"Sandboxes: Labels": sizedPost("sandboxes", func(n int) any {
			return object{"labels": pairs(n, "")}
		}),
		"Sandboxes: Label key": sizedPost("sandboxes", func(n int) any {
			return object{"labels": object{letters(n): ""}}
		}),
		"Sandboxes: Label value": sizedPost("sandboxes", func(n int) any {
			return object{"labels": pairs(1, letters(n))}
		}),
		"Sandboxes: One environment variable": sizedPost("sandboxes", func(n int) any {
			return object{"env": object{"A": letters(n - len("A=\x00"))}}
		}),
		"Sandboxes: All environment variables": sizedPost("sandboxes", func(n int) any {
			return object{"env": pairs((n+1023)/1024, letters(1024-len("k000=\x00")))}
		}),
		"Sandboxes: Mounted volumes": sizedPost("sandboxes", func(n int) any {
			mount := func(i int) object {
				return object{"volume": "volume", "read_only": true, "path": fmt.Sprint("/v", i)}
			}
			return object{"volumes": listOf(n, mount)}
		}),
		"Sandboxes: Copies made by one fork": sizedPost(absent+"fork", func(n int) any {
			return object{"count": n}
		}),

		"API requests: JSON body": sizedPost(absent+"commands", func(n int) any {
			return object{"script": letters(n - len(`{"script":""}`))}
		}),
		"API requests: Values in a JSON body": sizedPost(absent+"tools/run_code", func(n int) any {
			return object{"code": make([]int, n-2)}
		}),
		"API requests: Nesting depth of a JSON body": sizedPost(absent+"tools/run_code", func(n int) any {
			return object{"code": json.RawMessage(strings.Repeat("[", n-1) + strings.Repeat("]", n-1))}
		}),
		"API requests: Idempotency key": func(n int) (string, any, []string) {
			return "POST /v1/" + absent + "pause", object{}, []string{"Idempotency-Key", letters(n)}
		},
		"API requests: Page of a list": sizedGet(func(n int) string {
			return fmt.Sprint("sandboxes?limit=", n)
		}),
		"API requests: Search text": sizedGet(func(n int) string {
			return "sandboxes?search=" + letters(n)
		}),
		"API requests: Sandboxes in one measurements request": sizedGet(func(n int) string {
			return "measurements?" + strings.Join(numbered("sandbox=s%d", n), "&")
		}),

		"Commands: One argument": sizedPost(existing+"commands", func(n int) any {
			return object{"argv": []string{"true", letters(n - len("\x00"))}}
		}),
		"Commands: Stdin in one request": sizedPost(existing+"commands", func(n int) any {
			return object{"script": "true", "stdin": letters(n)}
		}),
		"Commands: Output in a result (`max_output`)": sizedPost(existing+"commands", func(n int) any {
			return object{"script": "true", "max_output": n}
		}),
		"Files: Path": sizedGet(func(n int) string {
			return absent + "files/stat?path=" + letters(n)
		}),
		"Cells: Code": sizedPost(absent+"code", func(n int) any {
			return object{"code": letters(n)}
		}),

		"Network: Rules in a sandbox or ceiling": sizedPost("sandboxes", func(n int) any {
			return object{"allow": numbered("h%d.test", n)}
		}),
		"Network: One rule": sizedPost("sandboxes", func(n int) any {
			return object{"allow": []string{"a.test/" + letters(n-len("a.test/"))}}
		}),
		"Secrets: Value": sizedPost("secrets", func(n int) any {
			return object{"name": "a", "value": letters(n), "scope": []string{"a.test"}}
		}),
		"Secrets: Rules in a scope": sizedPost("secrets", func(n int) any {
			return object{"name": "b", "value": "value", "scope": numbered("h%d.test", n)}
		}),
		"Audit log: Webhook URL": sizedPost("webhooks", func(n int) any {
			const prefix = "https://a.mock.test/"
			return object{"url": prefix + letters(n-len(prefix)), "events": []string{"audit.gap"}}
		}),
		"Audit log: Event types in a webhook": sizedPost("webhooks", func(n int) any {
			return object{"url": "https://a.mock.test", "events": listOf(n, func(int) string { return "audit.gap" })}
		}),

		"Templates: Dockerfile instructions": sizedPost("builds", func(n int) any {
			dockerfile := "FROM scratch\n" + strings.Repeat("ENV A=1\n", n-1)
			return object{"name": "a", "dockerfile": dockerfile, "target": "absent"}
		}),
		"Templates: Extra tags": sizedPost("builds", func(n int) any {
			return object{"name": "a", "tags": numbered("t%d", n), "sandbox": "absent"}
		}),
		"Templates: Description": sizedPost("builds", func(n int) any {
			return object{"name": "a", "description": letters(n), "dockerfile": "FROM scratch"}
		}),
		"Volumes: Size": sizedPost("volumes", func(n int) any {
			return object{"name": "a", "size": n}
		}),

		"Agent turns: Prompt": sizedPost(absent+"turns", func(n int) any {
			return object{"prompt": letters(n)}
		}),
		"Agent turns: Your own turn ID": sizedPost(absent+"turns", func(n int) any {
			return object{"prompt": "a", "turn": letters(n)}
		}),
		"Agent turns: MCP servers": sizedPost("sandboxes", func(n int) any {
			server := func(i int) object { return object{"name": fmt.Sprint("s", i), "command": "true"} }
			return object{"harness": scriptedHarness, "mcp_servers": listOf(n, server)}
		}),
		"Batches: Tasks": sizedPost("batches", func(n int) any {
			return misnamedBatch(object{"tasks": listOf(n, task)})
		}),
		"Batches: Runs (tasks times repeats)": sizedPost("batches", func(n int) any {
			return misnamedBatch(object{"tasks": listOf(1, task), "repeat": n})
		}),
		"Batches: Runs at once": sizedPost("batches", func(n int) any {
			return misnamedBatch(object{"tasks": listOf(1, task), "concurrency": n})
		}),
		"GPU leases: `--out` paths": sizedPost(existing+"gpu-leases", func(n int) any {
			return object{"script": "true", "outputs": numbered("o%d", n)}
		}),
	}
}

func TestInputPastALimitInTheManualIsRefused(t *testing.T) {
	t.Parallel()
	u := newGPUUser(t)
	must(u.Client.CreateVolume(t.Context(), paddock.VolumeRequest{Name: "volume"}))(t)
	requests := sizedRequests(createOn(t, u.Client, paddock.CreateRequest{}).ID)
	limits := documentedLimits(t)
	require.Len(t, limits, len(requests))

	send := func(what string, n int) response {
		route, body, headers := requests[what](n)
		encoded := string(must(json.Marshal(body))(t))
		return callOn(t, u.Client.Endpoint(), route, strings.TrimPrefix(encoded, "null"), headers...)
	}

	before := len(events(t, u.Client, ""))
	refusals := []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}
	hints := map[string]string{}
	for what, limit := range limits {
		require.Contains(t, requests, what)
		past := send(what, limit+1)
		require.Contains(t, refusals, past.StatusCode, "%s: %.300s", what, past.body)
		hints[what] = past.problem(t).Hint
	}
	for _, e := range events(t, u.Client, "")[before:] {
		assert.Equal(t, "api.request", e.Type, "nothing has changed")
	}

	// A request at the limit may fail for another reason, but not for its size. The hints tell the two errors apart,
	// because a message may include the size.
	for what, limit := range limits {
		var within paddock.Error
		_ = json.Unmarshal([]byte(send(what, limit).body), &within)
		assert.NotEqual(t, hints[what], within.Hint, "%s is refused at its limit: %s", what, within.Detail)
	}
}

func TestEveryJSONRouteLimitsItsBody(t *testing.T) {
	t.Parallel()
	var document struct {
		Paths map[string]map[string]struct {
			RequestBody struct{ Content map[string]any }
		}
	}
	call(t, "GET /openapi.json", "").decode(t, &document)
	client := newTeam(t)
	deep := strings.Repeat("[", 101)
	tried := 0
	for path, methods := range document.Paths {
		for method, operation := range methods {
			if operation.RequestBody.Content["application/json"] == nil {
				continue
			}
			tried++
			route := strings.ToUpper(method) + " " + placeholder.ReplaceAllString(path, "1")
			assert.Equal(t, "too_large", callOn(t, client.Endpoint(), route, deep).problem(t).Code, route)
		}
	}
	require.Greater(t, tried, 25)
}

func TestAChainOfKeysHasAtMostSixteenCeilings(t *testing.T) {
	t.Parallel()
	client := newTeam(t, "admin")
	narrower := paddock.KeyRequest{Scopes: []string{"admin"}, Ceiling: []string{"a.test"}}
	for range 16 {
		key := must(client.CreateKey(t.Context(), narrower))(t)
		client = must(paddock.NewClient(paddock.Options{URL: client.Endpoint().URL, APIKey: key.Secret}))(t)
	}
	requireCode(t, "invalid_request", errOf(client.CreateKey(t.Context(), narrower)))
}
