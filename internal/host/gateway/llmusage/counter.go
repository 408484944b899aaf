// Package llmusage counts the tokens that a call to a language model has used, by reading the response as it streams
// through the gateway. It understands the formats of OpenAI, Anthropic and Gemini, and needs constant memory.
//
// Each byte passes through three stages. A framer separates JSON from the framing of server-sent events, a scanner
// splits the JSON into tokens, and a parser collects the model's name, its reported usage and the amount of text.
//
// The package runs in every sandbox's runner, so it depends only on the standard library.
package llmusage

// BytesPerToken is the usual rule of thumb for English and for code. Estimates are based on it.
const BytesPerToken = 4

// Counter is an io.Writer for the uncompressed body of one response, which may be written in pieces of any size. The
// zero value is ready for use. It is not safe for concurrent use.
type Counter struct {
	framer  framer
	scanner scanner
	parser  parser
}

// Count is the token usage of one call to a model.
type Count struct {
	Model string
	// Provider is a value of OpenTelemetry's gen_ai.provider.name, inferred from the format of the usage, or "".
	Provider string
	// Input includes Cached, which counts the tokens that were read from a cache. Output includes reasoning tokens.
	Input, Cached, Output int64
	// Estimated is set if the response did not contain the provider's own final figures.
	Estimated bool
}

// Write implements io.Writer. It never fails.
func (c *Counter) Write(p []byte) (int, error) {
	for _, b := range p {
		switch c.framer.classify(b) {
		case payloadByte:
			c.scanner.next(b, &c.parser)
		case eventEnd:
			// Start afresh, so that a malformed event cannot hide the events after it.
			c.scanner.reset()
			c.parser.endEvent()
		case framingByte:
		}
	}
	return len(p), nil
}

// Count returns the usage so far, or false if the response has neither a model's name nor usage figures.
// requestSize is the size of the request's body, and complete says whether the response was read to its end.
func (c *Counter) Count(requestSize int64, complete bool) (Count, bool) {
	p := &c.parser
	if p.model == "" && p.usage.seen == 0 {
		return Count{}, false
	}
	count := p.usage.totals()
	count.Model = p.model
	count.Provider = p.usage.provider()

	// A zero is treated as missing, because some compatible servers report zero for whatever they do not count.
	if count.Input == 0 {
		count.Input = min(max(requestSize, 0)/BytesPerToken, maxTokens)
		count.Estimated = true
	}
	estimate := p.estimateOutput()
	isFinal := p.hasFinalUsage(complete, c.framer.format == formatEvents)
	if !isFinal || (count.Output == 0 && estimate > 0) {
		count.Output = max(count.Output, estimate)
		count.Estimated = true
	}
	return count, true
}
