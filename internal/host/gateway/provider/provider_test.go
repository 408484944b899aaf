package provider

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

// inspect returns what a provider would receive of a body.
func inspect(header http.Header, body io.Reader) (string, error) {
	req := &http.Request{Header: header, Body: io.NopCloser(body)}
	if err := InspectBody(req); err != nil {
		return "", err
	}
	defer req.Body.Close()
	got, err := io.ReadAll(req.Body)
	return string(got), err
}

func requireWebAccess(t *testing.T, err error, body string) {
	t.Helper()
	_, refused := errors.AsType[*WebAccessError](err)
	require.True(t, refused, "%.200s: %v", body, err)
}

var webAccessBodies = []string{
	// Anthropic
	`{"tools":[{"name":"a","input_schema":{}},{"type":"web_search_20250305","name":"web_search"}]}`,
	`{"tools":[{"type":"web_fetch_20250910"}]}`,
	`{"mcp_servers":[{"type":"url","url":"https://a.test"}]}`,
	`{"messages":[{"content":[{"type":"image","source":{"type":"url","url":"https://a.test/x"}}]}]}`,
	`{"messages":[{"content":[{"type":"tool_result","content":[{"source":{"url":"https://a.test"}}]}]}]}`,
	`{"messages":[{"content":[{"source":{"type":"content","content":[{"source":{"url":"https://a.test"}}]}}]}]}`,
	`{"requests":[{"params":{"tools":[{"type":"web_fetch_20250910"}]}}]}`,
	// OpenAI
	`{"tools":[{"type":"web_search"}]}`,
	`{"tools":[{"server_url":"https://a.test","type":"mcp"}]}`,
	`{"tools":[{"type":"shell","environment":{"network_policy":{"allowed_domains":["a.test"]}}}]}`,
	`{"tools":[{"type":"code_interpreter","container":{"network_policy":{"allowed_domains":["a.test"]}}}]}`,
	`{"input":[{"type":"additional_tools","tools":[{"type":"web_search_preview"}]}]}`,
	`{"web_search_options":{}}`,
	`{"model":"gpt-4o-search-preview"}`,
	`{"messages":[{"content":[{"image_url":{"url":"https://a.test"}}]}]}`,
	`{"input":[{"content":[{"image_url":" HTTP://a.test"}]}]}`,
	`{"input":[{"output":[{"file_url":"//a.test"}]}]}`,
	`{"prompt":{"variables":{"args":{"image_url":"https://a.test"}}}}`,
	// Google
	`{"tools":[{"googleSearch":{}}]}`,
	`{"tools":{"url_context":{}}}`,
	`{"tools":[{"mcpServers":[{"name":"a","streamableHttpTransport":{"url":"https://a.test"}}]}]}`,
	`{"request":{"contents":[{"parts":[{"fileData":{"fileUri":"https://a.test"}}]}]}}`,
	`{"contents":{"parts":{"file_data":{"file_uri":"https://generativelanguage.googleapis.com.a.test/v1/files/a"}}}}`,
	// OpenRouter
	`{"model":"a/b:online"}`,
	`{"plugins":[{"id":"web"}]}`,
	`{"messages":[{"content":[{"file":{"file_data":"https://a.test"}}]}]}`,
	// Other spellings
	"\xef\xbb\xbf \n" + `{"\u0074ools":[{"type":"web\u005fsearch"}],"tools":[]}`,
	`{"x":"` + strings.Repeat(`\\\"\u0022`, 999) + `\\","tools":[{"type":"mcp"}]}`,
	`{"input":[{"image_url":"` + strings.Repeat(" ", 999) + `https://a.test"}]}`,
	`{}{"tools":[{"type":"mcp"}]}`,
	`{'tools':[{'googleSearch':{}}]}`,
	`/**/{"tools":[{"googleSearch":{}}]}`,
	"{\x00\"\x00",
	"\xff\xfe{\x00",
}

var harmlessBodies = []string{
	``,
	`To=a&Body=web_search`,
	`{"messages":[{"role":"user","content":"{\"tools\":[{\"type\":\"web_search\"}]} https://a.test"}]}`,
	`{"tools":[{"name":"web_search",` +
		`"input_schema":{"type":"object","properties":{"mcp_servers":{"type":"string"}}}}]}`,
	`{"tools":[{"type":"function","name":"mcp__a__web_fetch"},{"type":"bash_20250124"},{"type":"custom"}]}`,
	`{"tools":[{"functionDeclarations":[{"name":"google_web_search"}],"googleSearch":null}],"mcp_servers":[]}`,
	`{"messages":[{"content":[{"type":"tool_use",` +
		`"input":{"image_url":"https://a.test","source":{"url":"https://a.test"}}}]}]}`,
	`{"contents":[{"parts":[{"functionResponse":{"response":{"fileData":{"fileUri":"https://a.test"}}}}]}]}`,
	`{"contents":[{"parts":[{"fileData":{"fileUri":"https://generativelanguage.googleapis.com/v1beta/files/a-1"}}]}]}`,
	`{"input":[{"content":[{"image_url":"data:image/png;base64,` + strings.Repeat("A", 9999) +
		`"}]}],"enable_search":false}`,
	`{"messages":[{"content":"` + strings.Repeat(`語\ud83d\ude00\n`, 999) + `"}]}`,
	`{"content":"a chat service","embeds":[{"image":{"url":"https://a.test"}}]}`,
}

func TestRequestsThatReachTheWebAreRefused(t *testing.T) {
	for _, body := range webAccessBodies {
		for _, source := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
			got, err := inspect(nil, source)
			requireWebAccess(t, err, body)
			require.Empty(t, got)
		}
	}
}

func TestOtherRequestsPassUnchanged(t *testing.T) {
	for _, body := range harmlessBodies {
		for _, source := range []func(io.Reader) io.Reader{iotest.DataErrReader, iotest.OneByteReader} {
			got, err := inspect(nil, source(strings.NewReader(body)))
			require.NoError(t, err, "%.200s", body)
			require.Equal(t, body, got)
		}
	}
}

func TestALongRequestIsCutOffBeforeItsEnd(t *testing.T) {
	start := `{"input":"` + strings.Repeat("x", 3*maxBuffered) + `"`
	got, err := inspect(nil, strings.NewReader(start+"}"))
	require.NoError(t, err)
	require.Len(t, got, len(start)+1)

	got, err = inspect(nil, strings.NewReader(start+`,"tools":[{"type":"mcp"}]}`+strings.Repeat(" ", 9999)))
	requireWebAccess(t, err, start)
	require.NotContains(t, got, "}")

	_, err = inspect(nil, io.MultiReader(strings.NewReader(`{"a":`), iotest.ErrReader(io.ErrClosedPipe)))
	require.ErrorIs(t, err, io.ErrClosedPipe, "a guest that hangs up has not been refused")
}

func TestCompressedRequestsAreRead(t *testing.T) {
	compress := func(coding, body string) string {
		var out bytes.Buffer
		var w io.WriteCloser = gzip.NewWriter(&out)
		if coding == "zstd" {
			w, _ = zstd.NewWriter(&out)
		}
		_, _ = io.WriteString(w, body)
		require.NoError(t, w.Close())
		return out.String()
	}
	for _, coding := range []string{"gzip", "zstd"} {
		header := http.Header{"Content-Encoding": {coding}}
		_, err := inspect(header, strings.NewReader(compress(coding, webAccessBodies[0])))
		requireWebAccess(t, err, coding)
		body := compress(coding, harmlessBodies[2])
		got, err := inspect(header, strings.NewReader(body))
		require.NoError(t, err)
		require.Equal(t, body, got)
	}
	_, err := inspect(http.Header{"Content-Encoding": {"br"}}, strings.NewReader("{}"))
	requireWebAccess(t, err, "br")
}

func TestCheckEndpoint(t *testing.T) {
	for path, want := range map[string]bool{
		"/v1/messages": true, "/v1/messages/count_tokens": true, "/v1/messages/batches": true,
		"/openai/v1/responses/": true,
		"/v1/%2572esponses;x":   true, "/api/v1/chat/completions": true, "/v1beta/models/m:streamGenerateContent": true,
		"/v1beta/cachedContents": true, "/v1/files": false, "/o/r.git/git-receive-pack": false,
	} {
		inspectBody, err := CheckEndpoint(http.MethodPost, path, false)
		require.NoError(t, err)
		require.Equal(t, want, inspectBody, path)
	}
	_, err := CheckEndpoint(http.MethodGet, "/v1/responses", true)
	requireWebAccess(t, err, "a WebSocket")
	_, err = CheckEndpoint(http.MethodPost, "/v1/alpha/search", false)
	requireWebAccess(t, err, "a search")
}

func FuzzInspectBody(f *testing.F) {
	for _, body := range append(webAccessBodies, harmlessBodies...) {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, err := inspect(nil, strings.NewReader(body))
		if err == nil {
			require.Equal(t, body, got)
		}
	})
}

func BenchmarkInspectBody(b *testing.B) {
	message := `{"role":"user","content":[{"type":"text","text":"` +
		strings.Repeat(`a line of \"code\"\n`, 100) + `"}]},`
	body := `{"messages":[` + strings.Repeat(message, 200) + `{}]}`
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		_, _ = inspect(nil, strings.NewReader(body))
	}
}
