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

// refusedPast reads the manual's table, and returns each limit past which it says that input is refused.
func refusedPast(t *testing.T) map[string]int {
	t.Helper()
	limits := map[string]int{}
	of := ""
	links := regexp.MustCompile(`\[(.*?)\]\(.*?\)`)
	for line := range strings.Lines(links.ReplaceAllString(readLocal(t, filepath.Join(harness.Root(), "docs", "limits.md")), "$1")) {
		cells := strings.Split(line, "|")
		if len(cells) != 6 {
			continue
		} else if subject := strings.TrimSpace(cells[1]); subject != "" {
			of = subject
		}
		if figure := strings.Fields(strings.ReplaceAll(cells[3], ",", "") + " each"); cells[4] == " Refused " {
			what, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(cells[2]), ";", ","), ",")
			limits[of+": "+what] = must(strconv.Atoi(figure[0]))(t) << map[string]int{"KiB": 10, "MiB": 20, "GiB": 30}[figure[1]]
		}
	}
	return limits
}

// ofSize is a request: its route, its body and its headers.
type ofSize func(n int) (route string, body any, headers []string)

func post(path string, body func(n int) any) ofSize {
	return func(n int) (string, any, []string) { return "POST /v1/" + path, body(n), nil }
}

func get(path func(n int) string) ofSize {
	return func(n int) (string, any, []string) { return "GET /v1/" + path(n), json.RawMessage(nil), nil }
}

func text(n int) string { return strings.Repeat("a", n) }

func list[T any](n int, item func(i int) T) (all []T) {
	for i := range n {
		all = append(all, item(i))
	}
	return all
}

func numbered(format string, n int) []string {
	return list(n, func(i int) string { return fmt.Sprintf(format, i) })
}

func pairs(n int, value string) map[string]string {
	all := map[string]string{}
	for _, name := range numbered("k%03d", n) {
		all[name] = value
	}
	return all
}

// Where a request of the largest size would be much work, it has another mistake, which is found later.
func requestsOfSize(box string) map[string]ofSize {
	in := "sandboxes/" + box + "/"
	absent := "sandboxes/absent/"
	task := func(i int) object { return object{"id": fmt.Sprint(i), "command": "true"} }
	batch := func(more object) any {
		more["name"] = "not a name"
		return more
	}
	return map[string]ofSize{
		"A sandbox: A name":             post("sandboxes", func(n int) any { return object{"name": text(n)} }),
		"A sandbox: Labels":             post("sandboxes", func(n int) any { return object{"labels": pairs(n, "")} }),
		"A sandbox: A label's key":      post("sandboxes", func(n int) any { return object{"labels": object{text(n): ""}} }),
		"A sandbox: A label's value":    post("sandboxes", func(n int) any { return object{"labels": pairs(1, text(n))} }),
		"A sandbox: One variable":       post("sandboxes", func(n int) any { return object{"env": object{"A": text(n - len("A=\x00"))}} }),
		"A sandbox: A set of variables": post("sandboxes", func(n int) any { return object{"env": pairs((n+1023)/1024, text(1024-len("k000=\x00")))} }),
		"A sandbox: Volumes": post("sandboxes", func(n int) any {
			return object{"volumes": list(n, func(i int) object { return object{"volume": "volume", "read_only": true, "path": fmt.Sprint("/v", i)} })}
		}),
		"A sandbox: Children of one fork": post(absent+"fork", func(n int) any { return object{"count": n} }),
		"A request: A JSON body":          post(absent+"commands", func(n int) any { return object{"script": text(n - len(`{"script":""}`))} }),
		"A request: Its values":           post(absent+"tools/run_code", func(n int) any { return object{"code": make([]int, n-2)} }),
		"A request: Their depth": post(absent+"tools/run_code", func(n int) any {
			return object{"code": json.RawMessage(strings.Repeat("[", n-1) + strings.Repeat("]", n-1))}
		}),
		"A request: An idempotency key": func(n int) (string, any, []string) {
			return "POST /v1/" + absent + "pause", object{}, []string{"Idempotency-Key", text(n)}
		},
		"A request: A page of a list":           get(func(n int) string { return fmt.Sprint("sandboxes?limit=", n) }),
		"A request: A search":                   get(func(n int) string { return "sandboxes?search=" + text(n) }),
		"A request: Sandboxes measured at once": get(func(n int) string { return "measurements?" + strings.Join(numbered("sandbox=s%d", n), "&") }),
		"A command: One argument":               post(in+"commands", func(n int) any { return object{"argv": []string{"true", text(n - len("\x00"))}} }),
		"A command: Stdin in one request":       post(in+"commands", func(n int) any { return object{"script": "true", "stdin": text(n)} }),
		"A command: `max_output`":               post(in+"commands", func(n int) any { return object{"script": "true", "max_output": n} }),
		"Files: A path":                         get(func(n int) string { return absent + "files/stat?path=" + text(n) }),
		"A cell: Its code":                      post(absent+"code", func(n int) any { return object{"code": text(n)} }),
		"The network: Rules":                    post("sandboxes", func(n int) any { return object{"allow": numbered("h%d.test", n)} }),
		"The network: A rule":                   post("sandboxes", func(n int) any { return object{"allow": []string{"a.test/" + text(n-len("a.test/"))}} }),
		"A secret: Its value":                   post("secrets", func(n int) any { return object{"name": "a", "value": text(n), "scope": []string{"a.test"}} }),
		"A secret: Rules in its scope":          post("secrets", func(n int) any { return object{"name": "b", "value": "value", "scope": numbered("h%d.test", n)} }),
		"The audit log: A webhook's URL": post("webhooks", func(n int) any {
			return object{"url": "https://a.mock.test/" + text(n-len("https://a.mock.test/")), "events": []string{"audit.gap"}}
		}),
		"The audit log: Its types of event": post("webhooks", func(n int) any {
			return object{"url": "https://a.mock.test", "events": list(n, func(int) string { return "audit.gap" })}
		}),
		"A template: Instructions": post("builds", func(n int) any {
			return object{"name": "a", "dockerfile": "FROM scratch\n" + strings.Repeat("ENV A=1\n", n-1), "target": "absent"}
		}),
		"A template: Further tags":  post("builds", func(n int) any { return object{"name": "a", "tags": numbered("t%d", n), "sandbox": "absent"} }),
		"A template: A description": post("builds", func(n int) any { return object{"name": "a", "description": text(n), "dockerfile": "FROM scratch"} }),
		"A volume: Its size":        post("volumes", func(n int) any { return object{"name": "a", "size": n} }),
		"A turn: Its prompt":        post(absent+"turns", func(n int) any { return object{"prompt": text(n)} }),
		"A turn: Its own ID":        post(absent+"turns", func(n int) any { return object{"prompt": "a", "turn": text(n)} }),
		"A turn: MCP servers": post("sandboxes", func(n int) any {
			return object{"harness": scripted, "mcp_servers": list(n, func(i int) object { return object{"name": fmt.Sprint("s", i), "command": "true"} })}
		}),
		"A batch: Tasks":             post("batches", func(n int) any { return batch(object{"tasks": list(n, task)}) }),
		"A batch: Runs":              post("batches", func(n int) any { return batch(object{"tasks": list(1, task), "repeat": n}) }),
		"A batch: Runs at once":      post("batches", func(n int) any { return batch(object{"tasks": list(1, task), "concurrency": n}) }),
		"A GPU lease: `--out` paths": post(in+"gpu-leases", func(n int) any { return object{"script": "true", "outputs": numbered("o%d", n)} }),
	}
}

func TestInputPastALimitInTheManualIsRefused(t *testing.T) {
	t.Parallel()
	u := gpuUser(t)
	must(u.Client.CreateVolume(t.Context(), paddock.VolumeRequest{Name: "volume"}))(t)
	requests := requestsOfSize(createOn(t, u.Client, paddock.CreateRequest{}).ID)
	limits := refusedPast(t)
	require.Len(t, limits, len(requests))
	send := func(what string, n int) response {
		route, body, headers := requests[what](n)
		return callOn(t, u.Client.Endpoint(), route, strings.TrimPrefix(string(must(json.Marshal(body))(t)), "null"), headers...)
	}
	before := len(events(t, u.Client, ""))
	hints := map[string]string{}
	for what, limit := range limits {
		require.Contains(t, requests, what)
		past := send(what, limit+1)
		require.Contains(t, []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, past.StatusCode, "%s: %.300s", what, past.body)
		hints[what] = past.problem(t).Hint
	}
	for _, e := range events(t, u.Client, "")[before:] {
		assert.Equal(t, "api.request", e.Type, "nothing has changed")
	}
	for what, limit := range limits {
		// By the hint, since the message may have the size in it.
		var within paddock.Error
		_ = json.Unmarshal([]byte(send(what, limit).body), &within)
		assert.NotEqual(t, hints[what], within.Hint, "%s is refused at its limit: %s", what, within.Detail)
	}
}

func TestEveryRouteThatTakesJSONBoundsIt(t *testing.T) {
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
			if route := strings.ToUpper(method) + " " + placeholder.ReplaceAllString(path, "1"); operation.RequestBody.Content["application/json"] != nil {
				tried++
				assert.Equal(t, "too_large", callOn(t, client.Endpoint(), route, deep).problem(t).Code, route)
			}
		}
	}
	require.Greater(t, tried, 25)
}

func TestALineOfKeysHasAtMostSixteenCeilings(t *testing.T) {
	t.Parallel()
	client := newTeam(t, "admin")
	narrower := paddock.KeyRequest{Scopes: []string{"admin"}, Ceiling: []string{"a.test"}}
	for range 16 {
		key := must(client.CreateKey(t.Context(), narrower))(t)
		client = must(paddock.NewClient(paddock.Options{URL: client.Endpoint().URL, APIKey: key.Secret}))(t)
	}
	requireCode(t, "invalid_request", errOf(client.CreateKey(t.Context(), narrower)))
}
