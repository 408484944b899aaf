package model

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The tests with real harnesses cover streaming. This test covers whole replies, and checks that the latest prompt
// decides the reply.
func TestEachProtocolFollowsTheLastPrompt(t *testing.T) {
	for path, form := range map[string]struct{ request, user, result string }{
		"/a/v1/chat/completions": {
			`{"model":"m","tools":[{"function":{"name":"bash"}}],"messages":[LIST]}`,
			`{"role":"user","content":TEXT}`, `{"role":"tool","content":"out"}`,
		},
		"/v1/responses": {
			`{"model":"m","tools":[{"name":"exec_command"}],"input":[LIST]}`,
			`{"role":"user","content":[{"text":TEXT}]}`, `{"type":"function_call_output","output":"out"}`,
		},
		"/v1/messages": {
			`{"model":"m","tools":[{"name":"Bash"}],"messages":[LIST]}`,
			`{"role":"user","content":TEXT}`, `{"role":"user","content":[{"type":"tool_result","content":[{"text":"out"}]}]}`,
		},
		"/v1beta/models/m:generateContent": {
			`{"tools":[{"functionDeclarations":[{"name":"run_shell_command"}]}],"contents":[LIST]}`,
			`{"role":"user","parts":[{"text":TEXT}]}`, `{"parts":[{"functionResponse":{"response":{"output":"out"}}}]}`,
		},
	} {
		user := func(text string) string { return strings.Replace(form.user, "TEXT", encode(text), 1) }
		const script = "[ -e @x ] || echo \"café 100%\" >x\ncat x"
		for _, step := range []struct {
			messages     []string
			script, says string
		}{
			{[]string{user("Hello")}, "", smallTalk},
			{[]string{user(Prompt("true")), form.result}, "", "Result: out"},
			{[]string{user(Prompt("true")), form.result, user("<a>" + Prompt(script) + "</a>")}, script, thought},
		} {
			m := New()
			w := httptest.NewRecorder()
			body := strings.Replace(form.request, "LIST", strings.Join(step.messages, ","), 1)
			r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
			r.Header.Set("Authorization", "Bearer key")
			m.ServeHTTP(w, r)
			want := Request{Path: path, Key: "key", Model: "m", Body: body, Main: true, Script: step.script}
			if got := m.Requests()[0]; got != want {
				t.Errorf("recorded %+v, want %+v", got, want)
			}
			if !json.Valid(w.Body.Bytes()) || !strings.Contains(w.Body.String(), step.says) {
				t.Errorf("%s replied %s, want %q in it", path, w.Body, step.says)
			}
		}
	}
}
