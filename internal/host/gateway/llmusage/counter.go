// Package llmusage counts a model's tokens from its reply as that streams by, in constant memory.
// Every sandbox's runner links it, so it uses only the standard library.
package llmusage

// bytesPerToken is the usual rule of thumb for English and code.
const bytesPerToken = 4

// Counter is given the uncompressed body of one reply, in pieces of any size.
// The zero value is ready. It is not safe for concurrent use.
type Counter struct {
	frames  frames
	scanner scanner
	reply   reply
}

// Count is what one call to a model used.
type Count struct {
	Model string
	// Provider is OpenTelemetry's gen_ai.provider.name, by the shape of the usage, or "".
	Provider string
	// Input includes Cached, which is what was read from a cache. Output includes reasoning.
	Input, Cached, Output int64
	// Estimated says that the provider's own final figures were not seen.
	Estimated bool
}

// Write never fails.
func (c *Counter) Write(p []byte) (int, error) {
	for _, b := range p {
		switch c.frames.next(b) {
		case payload:
			c.scanner.next(b, &c.reply)
		case eventEnd:
			// A broken event must not hide the ones after it.
			c.scanner.reset()
			c.reply.endEvent()
		case framing:
		}
	}
	return len(p), nil
}

// Count returns the count so far, or false if the reply names no model and has no usage.
// Sent is the size of the request's body, and whole says that the reply was read to its end.
func (c *Counter) Count(sent int64, whole bool) (Count, bool) {
	r := &c.reply
	if r.model == "" && r.usage.seen == 0 {
		return Count{}, false
	}
	n := Count{Model: r.model, Provider: r.usage.provider()}
	n.Input, n.Cached, n.Output = r.usage.totals()
	// Some compatible servers fill in zeros for what they do not count.
	if n.Input == 0 {
		n.Input = min(max(sent, 0)/bytesPerToken, most)
		n.Estimated = true
	}
	if guess := r.guessOutput(); !r.settled(whole, c.frames.events) || n.Output == 0 && guess > 0 {
		n.Output = max(n.Output, guess)
		n.Estimated = true
	}
	return n, true
}
