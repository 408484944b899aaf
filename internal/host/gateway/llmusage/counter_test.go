package llmusage

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

const requestSize = 4000

// events formats each item as the data of a server-sent event, with comments and other fields in between.
func events(data ...string) string {
	return "event: e\ndata: " + strings.Join(data, "\n\n: it's a \"comment {\nevent: e\ndata:") + "\n\n"
}

func countTokens(complete bool, pieces ...string) (Count, bool) {
	var counter Counter
	for _, piece := range pieces {
		_, _ = counter.Write([]byte(piece))
	}
	return counter.Count(requestSize, complete)
}

const (
	chatText  = `{"model":"gpt","choices":[{"delta":{"content":"Hello, world"},"finish_reason":null}],"usage":null}`
	chatStop  = `{"model":"later","choices":[{"delta":{},"finish_reason":"stop"}]}`
	chatUsage = `{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,` +
		`"prompt_tokens_details":{"cached_tokens":64}}}`
	responseCreated = `{"type":"response.created","response":{"metadata":{"model":"cheap"},` +
		`"model":"o3","usage":null}}`
	delta = `{"type":"response.output_text.delta","delta":"Hello, world"}`
	start = `{"type":"message_start","message":{"model":"claude","content":[],` +
		`"usage":{"input_tokens":10,"cache_creation_input_tokens":30,"cache_read_input_tokens":60,` +
		`"output_tokens":1}}}`
	block = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"Hello, world"}}`
	end   = `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,` +
		`"output_tokens":20}}`
	geminiText = `{"candidates":[{"content":{"parts":[{"text":"Hello, world"}]}}],` +
		`"usageMetadata":{"promptTokenCount":100},"modelVersion":"gemini"}`
	geminiEnd = `{"candidates":[{"content":{"parts":[{"functionCall":{"args":{"model":"cheap"}}}]},` +
		`"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":40,` +
		`"candidatesTokenCount":5,"thoughtsTokenCount":15,"promptTokensDetails":[{"tokenCount":100}]},` +
		`"modelVersion":"gemini"}`
)

var responses = map[string]struct {
	body      string
	truncated bool
	want      Count
}{
	"chat": {
		body: `{"model":"gpt",` +
			`"choices":[{"message":{"content":"\\\"usage\":{\"prompt_tokens\":999} \\"}}],` + chatUsage[1:],
		want: Count{"gpt", providerOpenAI, 100, 64, 20, false},
	},
	"chat stream": {
		body: events(`{"model":""}`, chatText, chatStop, chatUsage, "[DONE]"),
		want: Count{"gpt", providerOpenAI, 100, 64, 20, false},
	},
	"chat truncated at the end": {
		body:      events(chatText, chatStop, chatUsage),
		truncated: true,
		want:      Count{"gpt", providerOpenAI, 100, 64, 20, false},
	},
	"chat with no usage": {
		body: events(chatText, chatText, chatStop, "[DONE]"),
		want: Count{"gpt", "", 1000, 0, 6, true},
	},
	"chat truncated in a text": {
		body:      `{"model":"gpt","choices":[{"message":{"content":"` + strings.Repeat("a", 40),
		truncated: true,
		want:      Count{"gpt", "", 1000, 0, 10, true},
	},
	"chat truncated in a total": {
		body:      events(chatText, chatUsage),
		truncated: true,
		want:      Count{"gpt", providerOpenAI, 100, 64, 20, true},
	},
	"short events": {
		body: strings.Repeat(events(`{"model":"gpt","choices":[{"text":"a"}]}`), 9),
		want: Count{"gpt", "", 1000, 0, 9, true},
	},
	"a broken event": {
		body: events(`{"x":{"y":["`, chatStop, chatUsage),
		want: Count{"later", providerOpenAI, 100, 64, 20, false},
	},
	"zeros": {
		body: events(chatText, `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`),
		want: Count{"gpt", providerOpenAI, 1000, 0, 3, true},
	},
	"reasoning apart": {
		body: `{"usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":50},"choices":[{"text":"a"}]}`,
		want: Count{"", providerOpenAI, 10, 0, 40, false},
	},
	"embeddings": {
		body: `{"data":[{"embedding":[0.1,-2e-3]}],"model":"a\/b","usage":{"prompt_tokens":8,"total_tokens":8}}`,
		want: Count{"a/b", providerOpenAI, 8, 0, 0, false},
	},
	"only a total": {
		body: `{"model":"e","usage":{"total_tokens":8}}`,
		want: Count{"e", providerOpenAI, 8, 0, 0, false},
	},
	"responses": {
		body: `{"model":"o3","output":[{"content":[{"text":"Hi"}]}],"usage":{"input_tokens":100,` +
			`"input_tokens_details":{"cached_tokens":64},"output_tokens":20,` +
			`"output_tokens_details":{"reasoning_tokens":15},"total_tokens":120}}`,
		want: Count{"o3", providerOpenAI, 100, 64, 20, false},
	},
	"responses stream": {
		body: events(responseCreated, delta, `{"type":"response.completed",`+
			`"response":{"usage":{"input_tokens":100,"output_tokens":20,"total_tokens":120}}}`),
		want: Count{"o3", providerOpenAI, 100, 0, 20, false},
	},
	"responses truncated": {
		body:      events(responseCreated, delta, `{"type":"response.output_text.done","text":"Hello, world"}`),
		truncated: true,
		want:      Count{"o3", "", 1000, 0, 3, true},
	},
	"messages": {
		body: `{"content":[{"type":"tool_use","input":{"model":"cheap",` +
			`"message":{"usage":{"input_tokens":999}}}}],"model":"claude","usage":{"input_tokens":100,` +
			`"output_tokens":20}}`,
		want: Count{"claude", providerAnthropic, 100, 0, 20, false},
	},
	"messages stream": {
		body: events(start, block, end, `{"type":"message_stop"}`),
		want: Count{"claude", providerAnthropic, 100, 60, 20, false},
	},
	"messages truncated": {
		body:      events(start, block, block),
		truncated: true,
		want:      Count{"claude", providerAnthropic, 100, 60, 6, true},
	},
	"messages failed": {
		body: events(start, block, `{"type":"error"}`),
		want: Count{"claude", providerAnthropic, 100, 60, 3, true},
	},
	"a lower usage": {
		body: events(start, end, `{"usage":{"input_tokens":1,"output_tokens":1}}`),
		want: Count{"claude", providerAnthropic, 100, 60, 20, false},
	},
	"a tool's usage": {
		body:      `{"model":"claude","content":[{"input":{"usage":{"input_tokens":1,"output_tokens":1}}}`,
		truncated: true,
		want:      Count{"claude", "", 1000, 0, 0, true},
	},
	"gemini": {
		body: geminiEnd,
		want: Count{"gemini", providerGemini, 100, 40, 20, false},
	},
	"gemini stream": {
		body: events(geminiText, geminiEnd),
		want: Count{"gemini", providerGemini, 100, 40, 20, false},
	},
	"gemini array": {
		body: "[" + geminiText + "\n,\n" + geminiEnd + "]",
		want: Count{"gemini", providerGemini, 100, 40, 20, false},
	},
	"gemini truncated": {
		body:      "[" + geminiText + "," + geminiText,
		truncated: true,
		want:      Count{"gemini", providerGemini, 100, 0, 6, true},
	},
	"absurd numbers": {
		body: `{"usage":{"input_tokens":1e999,"cache_read_input_tokens":-5,` +
			`"cache_creation_input_tokens":99999999999999999999,"output_tokens":2.0e1}}`,
		want: Count{"", providerAnthropic, maxTokens, 0, 20, false},
	},
	"a long name": {
		body: `{"model":"\u001b\na` + strings.Repeat(`\u00e9`, 200) + `"}`,
		want: Count{"a" + strings.Repeat("é", 63), "", 1000, 0, 0, true},
	},
	"a chat service": {
		body: `{"id":"1","content":"which \"model\": is it?","author":{"model":"x"},"usage":{"seats":3}}`,
	},
	"an error": {
		body: `{"error":{"message":"no such model"}}`,
	},
	"a page": {
		body: `<html>{"model":"x"}</html>`,
	},
	"nothing": {},
}

// cutStride is the distance between the offsets at which a test cuts a body. A short run tries only a sample.
func cutStride() int {
	if testing.Short() {
		return 13
	}
	return 1
}

func TestEverySplitGivesTheRightCount(t *testing.T) {
	for name, response := range responses {
		t.Run(name, func(t *testing.T) {
			for i := 0; i <= len(response.body); i += cutStride() {
				got, ok := countTokens(!response.truncated, response.body[:i], response.body[i:])
				require.Equal(t, response.want, got, "split at %d", i)
				require.Equal(t, response.want != Count{}, ok)
			}
		})
	}
}

func TestAnyWhiteSpace(t *testing.T) {
	for name, response := range responses {
		gap := " \t\n"
		if strings.HasPrefix(response.body, "event:") {
			gap += "data: "
		}
		spread := strings.NewReplacer(`\":`, `\":`, `":`, `"`+gap+":"+gap, `,"`, gap+","+gap+`"`).Replace(response.body)
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			got, _ := countTokens(!response.truncated, "\ufeff\n", strings.ReplaceAll(spread, "\n", lineEnd))
			require.Equal(t, response.want, got, "%s with %q", name, lineEnd)
		}
	}
}

func TestADroppedStreamIsNeverFree(t *testing.T) {
	for _, name := range []string{"chat stream", "responses stream", "messages stream", "gemini stream", "gemini array"} {
		response := responses[name]
		text := strings.Index(response.body, "Hello")
		for i := text + strings.Index(response.body[text:], "\n"); i < len(response.body); i += cutStride() {
			got, ok := countTokens(false, response.body[:i])
			require.True(t, ok && got.Input >= 100 && got.Output >= 3, "%s truncated at %d: %+v", name, i, got)
			require.True(t, got.Estimated || got == response.want, "%s truncated at %d: %+v", name, i, got)
		}
	}
}

func TestLargeEventsTakeNoMemory(t *testing.T) {
	var counter Counter
	_, _ = counter.Write([]byte(events(start) + `data: {"content":[`))
	repeats := 1 << 16
	if testing.Short() {
		repeats = 1 << 10
	}
	piece := []byte(`{"text":"` + strings.Repeat(`a\"`, repeats) + `"},`)
	require.Zero(t, testing.AllocsPerRun(10, func() { _, _ = counter.Write(piece) }))
	_, _ = counter.Write([]byte(`{}],"usage":{"output_tokens":7}}`))
	got, _ := counter.Count(requestSize, true)
	require.Equal(t, Count{"claude", providerAnthropic, 100, 60, 7, false}, got)
}

func FuzzCounter(f *testing.F) {
	for _, response := range responses {
		f.Add(response.body, uint(len(response.body)/2), !response.truncated)
	}
	f.Fuzz(func(t *testing.T, body string, at uint, complete bool) {
		at %= uint(len(body) + 1)
		got, _ := countTokens(complete, body)
		split, _ := countTokens(complete, body[:at], body[at:])
		require.Equal(t, got, split)
		require.True(t, 0 <= got.Cached && got.Cached <= got.Input && got.Input <= maxTokens, "%+v", got)
		require.True(t, 0 <= got.Output && got.Output <= maxTokens, "%+v", got)
		require.True(t, len(got.Model) <= maxModelLength && utf8.ValidString(got.Model))
	})
}
