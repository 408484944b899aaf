package llmusage

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOperation(t *testing.T) {
	for path, want := range map[string]string{
		"/v1/chat/completions":                    "chat",
		"/openai/deployments/x/Chat/Completions/": "chat",
		"/v1/chat//./completions":                 "chat",
		"/v1/x/%2e%2e/%6dessages":                 "chat",
		"/100%/v1/responses":                      "chat",
		"/v1/completions":                         "text_completion",
		"/v1/embeddings":                          "embeddings",
		"/v1beta/models/g:generateContent":        "generate_content",
		"/v1/models/g%3AstreamGenerateContent":    "generate_content",
		"/v1/models/claude:rawPredict":            "chat",
		"/v1/models/claude:streamRawPredict":      "chat",
		"/v1/models/count-tokens:rawPredict":      "",
		"/v1/messages/count_tokens":               "",
		"/v1beta/models/g:countTokens":            "",
		"/v1/messages/..":                         "",
		"/v1/mymessages":                          "",
		"":                                        "",
	} {
		require.Equal(t, want, Operation("POST", path), path)
		require.Empty(t, Operation("GET", path), path)
	}
}
