package llmusage

import (
	"net/url"
	"path"
	"strings"
)

// operations is searched in order, since some endings end in others.
var operations = []struct{ ending, name string }{
	{"/count-tokens:rawpredict", ""}, // Vertex AI's count_tokens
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

// Operation returns OpenTelemetry's gen_ai.operation.name for a request that calls a model, or "".
// The path has no query. It is judged as a lenient server would, so that no spelling of it goes uncounted.
func Operation(method, urlPath string) string {
	if !strings.EqualFold(method, "POST") {
		return ""
	}
	if decoded, err := url.PathUnescape(urlPath); err == nil {
		urlPath = decoded
	}
	urlPath = strings.ToLower(path.Clean("/" + urlPath))
	for _, op := range operations {
		if strings.HasSuffix(urlPath, op.ending) {
			return op.name
		}
	}
	return ""
}
