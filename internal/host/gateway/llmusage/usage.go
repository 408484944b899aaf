package llmusage

// maxTokens caps every count. It is far above any real call, and low enough that sums of counts cannot overflow.
const maxTokens = 1_000_000_000

// The values of OpenTelemetry's gen_ai.provider.name.
const (
	providerOpenAI    = "openai"
	providerAnthropic = "anthropic"
	providerGemini    = "gcp.gemini"
)

// usageField identifies one of the counts in a response's usage object.
type usageField int

const (
	noField usageField = iota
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
	usageFieldCount
)

var usageFields = map[string]usageField{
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

// usage keeps the highest value of each field, so that nothing in a response can lower a count.
type usage struct {
	highest [usageFieldCount]int64
	// seen has a bit for each field that has appeared, even with the value zero.
	seen uint32
}

func (u *usage) record(field usageField, value float64) {
	u.seen |= 1 << field
	if value > 0 {
		u.highest[field] = max(u.highest[field], int64(min(value, maxTokens)))
	}
}

func (u *usage) hasAny(fields ...usageField) bool {
	for _, field := range fields {
		if u.seen&(1<<field) != 0 {
			return true
		}
	}
	return false
}

// provider infers the API from the names of the fields.
func (u *usage) provider() string {
	switch {
	case u.hasAny(geminiPrompt, geminiCandidates, geminiThoughts):
		return providerGemini
	case u.hasAny(promptTokens, completionTokens):
		return providerOpenAI
	case u.hasAny(cacheReads, cacheWrites):
		return providerAnthropic
	case u.hasAny(totalTokens, cachedTokens): // Only these tell OpenAI's Responses API from Anthropic's API.
		return providerOpenAI
	case u.hasAny(inputTokens, outputTokens):
		return providerAnthropic
	}
	return ""
}

// totals returns the token counts. Each is the highest among the APIs' ways of counting, and not their sum, because
// some proxies report the same count under two names.
func (u *usage) totals() Count {
	highest := &u.highest
	cached := max(highest[cachedTokens], highest[cacheReads], highest[geminiCached])

	anthropicInput := highest[inputTokens] + highest[cacheReads] + highest[cacheWrites]
	geminiInput := highest[geminiPrompt] + highest[geminiToolPrompt]
	input := max(highest[promptTokens], anthropicInput, geminiInput, cached)

	geminiOutput := highest[geminiCandidates] + highest[geminiThoughts]
	output := max(highest[completionTokens], highest[outputTokens], geminiOutput)

	// Some embedding servers report only a total.
	if input == 0 {
		input = max(highest[totalTokens]-output, 0)
	}
	// Some compatible servers include reasoning tokens only in the total.
	output = max(output, highest[totalTokens]-input)

	return Count{Input: min(input, maxTokens), Cached: cached, Output: min(output, maxTokens)}
}
