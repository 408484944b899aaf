package llmusage

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxModelLength = 128

// keyKind says what the value of a JSON key holds.
type keyKind int

const (
	// keyNone is for the items of an array, which have the same role as the array itself.
	keyNone keyKind = iota
	keyOther
	keyModel
	keyUsage
	keyFinishReason
	// keyText holds text that the model has generated.
	keyText
	// keyDelta holds the text in a stream of OpenAI's Responses API. Later events repeat that text under other keys.
	keyDelta
	// keyEnvelope holds an object or array that may contain the model's name and the usage.
	keyEnvelope
	// keyStartEnvelope is the envelope in Anthropic's message_start event, whose usage is not final.
	keyStartEnvelope
)

var keyKinds = map[string]keyKind{
	"model":             keyModel,
	"modelVersion":      keyModel,
	"usage":             keyUsage,
	"usageMetadata":     keyUsage,
	"finish_reason":     keyFinishReason,
	"finishReason":      keyFinishReason,
	"content":           keyText,
	"text":              keyText,
	"refusal":           keyText,
	"arguments":         keyText,
	"partial_json":      keyText,
	"thinking":          keyText,
	"reasoning":         keyText,
	"reasoning_content": keyText,
	"delta":             keyDelta,
	"response":          keyEnvelope,
	"choices":           keyEnvelope,
	"candidates":        keyEnvelope,
	"x_groq":            keyEnvelope,
	"message":           keyStartEnvelope,
}

// parser receives a scanner's tokens, and collects what they say about the response as a whole.
type parser struct {
	model string
	usage usage
	event eventState

	// sawUsage is set once a usage object that could be the final one has been read completely.
	sawUsage bool
	// usageIsStale is set if an event after that usage object has contained more text.
	usageIsStale bool
	// sawFinishReason is set once the response has said why the model stopped.
	sawFinishReason bool
	// sawUsageAtFinish is set if a usage object came in the same event as the finish reason, or after it.
	sawUsageAtFinish bool

	// These fields measure the generated text, for an estimate.
	textBytes, deltaBytes, eventsWithText int64
}

// eventState is the parser's position in one event, which is a top-level JSON object.
type eventState struct {
	// depth is the number of open objects and arrays.
	depth int
	// untrustedDepth is the depth of the outermost open value that is neither an envelope nor the usage, or 0. The
	// model writes the keys in such a value when it calls a tool, and must not get to report its own name or usage.
	untrustedDepth int
	// usageDepth and startDepth are the depths of the open usage object and start envelope, or 0.
	usageDepth, startDepth int

	// key and field describe the key whose value is being read. field is set only inside the usage object.
	key   keyKind
	field usageField

	hasText, hasUsageField, hasUsage bool
}

func (p *parser) endEvent() { p.event = eventState{} }

func (e *eventState) clearKey() {
	e.key = keyNone
	e.field = noField
}

func (p *parser) onKey(name []byte) {
	event := &p.event
	event.key = keyOther
	event.field = noField

	if event.usageDepth == 0 {
		if kind, known := keyKinds[string(name)]; known {
			event.key = kind
		}
		return
	}

	// Only the count of cached tokens is read from an object that is nested in the usage.
	field := usageFields[string(name)]
	if event.depth == event.usageDepth || (field == cachedTokens && event.depth == event.usageDepth+1) {
		event.field = field
	}
}

// onOpen handles the start of an object or an array.
func (p *parser) onOpen(isObject bool) {
	event := &p.event
	if event.depth == 0 && !isObject {
		return // Gemini streams its events as the items of one top-level array.
	}
	event.depth++

	inheritsRole := event.untrustedDepth > 0 || event.usageDepth > 0 || event.key == keyNone || event.key == keyEnvelope
	switch {
	case inheritsRole:
	case event.key == keyUsage && isObject:
		event.usageDepth = event.depth
	case event.key == keyStartEnvelope && event.startDepth == 0:
		event.startDepth = event.depth
	default:
		event.untrustedDepth = event.depth
	}
	event.clearKey()
}

// onClose handles the end of an object or an array.
func (p *parser) onClose() {
	event := &p.event
	switch event.depth {
	case 0, 1:
		p.endEvent()
		return
	case event.untrustedDepth:
		event.untrustedDepth = 0
	case event.startDepth:
		event.startDepth = 0
	case event.usageDepth:
		p.endUsage()
	}
	event.depth--
}

func (p *parser) endUsage() {
	event := &p.event
	event.usageDepth = 0
	if !event.hasUsageField || event.startDepth != 0 {
		return
	}
	event.hasUsage = true
	p.sawUsage = true
	p.usageIsStale = false
	p.sawUsageAtFinish = p.sawFinishReason
}

// onValueEnd handles the end of an object's member or an array's item. literal is the value if it was unquoted, as a
// number is.
func (p *parser) onValueEnd(literal []byte) {
	event := &p.event
	if event.field != noField {
		// A number that is out of range parses as an infinity, with an error. It still counts, as maxTokens.
		if value, err := strconv.ParseFloat(string(literal), 64); err == nil || value != 0 {
			p.usage.record(event.field, value)
			event.hasUsageField = true
		}
	}
	event.clearKey()
}

// onString handles a complete string value. raw is its beginning, still escaped.
func (p *parser) onString(raw []byte) {
	event := &p.event
	if event.untrustedDepth > 0 {
		return
	}
	if event.key == keyModel && p.model == "" {
		p.model = sanitizeModelName(raw)
	}
	if event.key == keyFinishReason && len(raw) > 0 {
		p.sawFinishReason = true
		p.sawUsageAtFinish = p.sawUsageAtFinish || event.hasUsage
	}
}

// onStringByte handles each byte inside a string.
func (p *parser) onStringByte() {
	event := &p.event
	switch event.key {
	case keyText:
		p.textBytes++
	case keyDelta:
		p.deltaBytes++
	default:
		return
	}

	if !event.hasText {
		event.hasText = true
		p.usageIsStale = !event.hasUsage
		p.eventsWithText++
	}
}

// hasFinalUsage reports whether the usage holds the provider's final figures.
func (p *parser) hasFinalUsage(complete, isEventStream bool) bool {
	if !p.sawUsage || p.usageIsStale {
		return false
	}
	// Gemini, and some servers of the chat completions API, report a running total in every event.
	mayBeRunningTotal := p.usage.provider() == providerGemini || (isEventStream && p.usage.hasAny(promptTokens))
	return complete || p.sawUsageAtFinish || !mayBeRunningTotal
}

// estimateOutput estimates the output tokens from the amount of text. Each event with text has at least one token.
func (p *parser) estimateOutput() int64 {
	size := p.textBytes
	if p.deltaBytes > 0 {
		size = p.deltaBytes
	}
	tokens := (size + BytesPerToken - 1) / BytesPerToken
	return min(max(tokens, p.eventsWithText), maxTokens)
}

// sanitizeModelName decodes the beginning of a JSON string, and makes it short and printable enough for logs and
// metric labels.
func sanitizeModelName(raw []byte) string {
	// raw may have been cut in the middle of an escape, so drop bytes from its end until it decodes.
	var name string
	for end := len(raw); end > max(0, len(raw)-maxEscapeLength); end-- {
		if err := json.Unmarshal([]byte(`"`+string(raw[:end])+`"`), &name); err == nil {
			break
		}
	}

	var sanitized strings.Builder
	for _, char := range name {
		if !unicode.IsPrint(char) || char == utf8.RuneError {
			continue
		}
		if sanitized.Len()+utf8.RuneLen(char) > maxModelLength {
			break
		}
		sanitized.WriteRune(char)
	}
	return sanitized.String()
}
