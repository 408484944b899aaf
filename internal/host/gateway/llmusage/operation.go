package llmusage

import (
	"net/url"
	"path"
	"strings"
)

// operations maps path suffixes to operation names. It is searched in order, because some suffixes end in others.
var operations = []struct{ suffix, name string }{
	{"/count-tokens:rawpredict", ""}, // This is Vertex AI's endpoint for counting tokens, which is not a model call.
	{"/chat/completions", "chat"},
	{"/completions", "text_completion"},
	{"/responses", "chat"},
	{"/messages", "chat"},
	{"/embeddings", "embeddings"},
	{":generatecontent", "generate_content"},
	{":streamgeneratecontent", "generate_content"},
	{":rawpredict", "chat"},
	{":streamrawpredict", "chat"},
}

// Operation returns OpenTelemetry's gen_ai.operation.name for a request that calls a model, and "" for any other.
// urlPath has no query. It is normalized as a lenient server would do, so that no spelling of it escapes counting.
func Operation(method, urlPath string) string {
	if !strings.EqualFold(method, "POST") {
		return ""
	}
	if decoded, err := url.PathUnescape(urlPath); err == nil {
		urlPath = decoded
	}
	urlPath = strings.ToLower(path.Clean("/" + urlPath))

	for _, operation := range operations {
		if strings.HasSuffix(urlPath, operation.suffix) {
			return operation.name
		}
	}
	return ""
}
