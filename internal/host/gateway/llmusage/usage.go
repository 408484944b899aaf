package llmusage

// most is far above any real call, and so low that sums of counts cannot overflow.
const most = 1_000_000_000

// The values of gen_ai.provider.name.
const (
	openAI    = "openai"
	anthropic = "anthropic"
	gemini    = "gcp.gemini"
)

// figure is one of the numbers in a usage object.
type figure int

const (
	noFigure figure = iota
	promptTokens
	completionTokens
	totalTokens
	cachedTokens
	inputTokens
	outputTokens
	cacheReads
	cacheWrites
	geminiPrompt
	geminiToolPrompt
	geminiCached
	geminiCandidates
	geminiThoughts
	figureCount
)

var figures = map[string]figure{
	"prompt_tokens":               promptTokens,
	"completion_tokens":           completionTokens,
	"total_tokens":                totalTokens,
	"cached_tokens":               cachedTokens,
	"prompt_cache_hit_tokens":     cachedTokens,
	"input_tokens":                inputTokens,
	"output_tokens":               outputTokens,
	"cache_read_input_tokens":     cacheReads,
	"cache_creation_input_tokens": cacheWrites,
	"promptTokenCount":            geminiPrompt,
	"toolUsePromptTokenCount":     geminiToolPrompt,
	"cachedContentTokenCount":     geminiCached,
	"candidatesTokenCount":        geminiCandidates,
	"thoughtsTokenCount":          geminiThoughts,
}

// usage has the highest value of each figure, so that nothing in a reply can lower a count.
type usage struct {
	highest [figureCount]int64
	seen    uint32 // a bit for each figure
}

func (u *usage) record(f figure, n float64) {
	u.seen |= 1 << f
	if n > 0 {
		u.highest[f] = max(u.highest[f], int64(min(n, most)))
	}
}

func (u *usage) has(anyOf ...figure) bool {
	for _, f := range anyOf {
		if u.seen&(1<<f) != 0 {
			return true
		}
	}
	return false
}

func (u *usage) provider() string {
	switch {
	case u.has(geminiPrompt, geminiCandidates, geminiThoughts):
		return gemini
	case u.has(promptTokens, completionTokens):
		return openAI
	case u.has(cacheReads, cacheWrites):
		return anthropic
	case u.has(totalTokens, cachedTokens): // all that tells OpenAI Responses from Anthropic
		return openAI
	case u.has(inputTokens, outputTokens):
		return anthropic
	}
	return ""
}

// totals takes the highest of the protocols' sums, since some proxies give a count under two names.
func (u *usage) totals() (input, cached, output int64) {
	h := &u.highest
	cached = max(h[cachedTokens], h[cacheReads], h[geminiCached])
	input = max(h[promptTokens], h[inputTokens]+h[cacheReads]+h[cacheWrites], h[geminiPrompt]+h[geminiToolPrompt], cached)
	output = max(h[completionTokens], h[outputTokens], h[geminiCandidates]+h[geminiThoughts])
	if input == 0 { // some servers of embeddings give only a total
		input = max(h[totalTokens]-output, 0)
	}
	// Some compatible servers have reasoning only in the total.
	output = max(output, h[totalTokens]-input)
	return min(input, most), cached, min(output, most)
}
