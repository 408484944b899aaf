package llmusage

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxModel = 128

// meaning is what a key says of its value.
type meaning int

const (
	// noKey is for an item of an array, which is what its array is.
	noKey meaning = iota
	unknown
	modelName
	usageObject
	finishReason
	modelText
	// deltaText is OpenAI Responses' text, which its later events repeat under other keys.
	deltaText
	// An envelope may hold the model's name and the usage.
	envelope
	// startEnvelope is that of Anthropic's message_start, whose usage is not the last.
	startEnvelope
)

var meanings = map[string]meaning{
	"model": modelName, "modelVersion": modelName,
	"usage": usageObject, "usageMetadata": usageObject,
	"finish_reason": finishReason, "finishReason": finishReason,
	"content": modelText, "text": modelText, "refusal": modelText, "arguments": modelText, "partial_json": modelText,
	"thinking": modelText, "reasoning": modelText, "reasoning_content": modelText,
	"delta":    deltaText,
	"response": envelope, "choices": envelope, "candidates": envelope, "x_groq": envelope,
	"message": startEnvelope,
}

// reply gathers what a scanner finds.
type reply struct {
	model string
	usage usage
	event event

	reported bool // a usage that may be the last has been read in full
	stale    bool // a later event has had text
	finished bool // the model has said why it stopped
	closing  bool // a usage has come with that, or after it

	text, deltas int64 // in bytes
	textEvents   int64
}

// event is the place in one outermost object.
type event struct {
	depth int // in objects and arrays
	// These are the depths at which such a part began, or 0. The arguments of a tool call are
	// foreign: the model writes their keys, and must not name itself or settle its own usage.
	foreignAt, usageAt, startAt int

	key    meaning
	figure figure

	hasText, hasFigure, hasUsage bool
}

func (r *reply) endEvent() { r.event = event{} }

func (r *reply) onKey(name []byte) {
	e := &r.event
	e.key = unknown
	e.figure = noFigure
	if e.usageAt == 0 {
		e.key = cmp.Or(meanings[string(name)], unknown)
	} else if f := figures[string(name)]; e.depth == e.usageAt || f == cachedTokens && e.depth == e.usageAt+1 {
		e.figure = f
	}
}

func (r *reply) onOpen(object bool) {
	e := &r.event
	if e.depth == 0 && !object { // Gemini's stream is an array of events
		return
	}
	e.depth++
	switch {
	case e.foreignAt > 0 || e.usageAt > 0 || e.key == noKey || e.key == envelope:
	case e.key == usageObject && object:
		e.usageAt = e.depth
	case e.key == startEnvelope && e.startAt == 0:
		e.startAt = e.depth
	default:
		e.foreignAt = e.depth
	}
	e.key = noKey
	e.figure = noFigure
}

func (r *reply) onClose() {
	e := &r.event
	switch e.depth {
	case 0, 1:
		r.endEvent()
		return
	case e.foreignAt:
		e.foreignAt = 0
	case e.startAt:
		e.startAt = 0
	case e.usageAt:
		e.usageAt = 0
		if e.hasFigure && e.startAt == 0 {
			e.hasUsage = true
			r.reported = true
			r.stale = false
			r.closing = r.finished
		}
	}
	e.depth--
}

// onScalar ends a member or an item. The literal is its number, or whatever else was not in quotes.
func (r *reply) onScalar(literal []byte) {
	e := &r.event
	if e.figure != noFigure {
		// One that is out of range comes with an error, and as an infinity.
		if n, err := strconv.ParseFloat(string(literal), 64); err == nil || n != 0 {
			r.usage.record(e.figure, n)
			e.hasFigure = true
		}
	}
	e.key = noKey
	e.figure = noFigure
}

func (r *reply) onString(raw []byte) {
	switch e := &r.event; {
	case e.foreignAt > 0:
	case e.key == modelName && r.model == "":
		r.model = printable(raw)
	case e.key == finishReason && len(raw) > 0:
		r.finished = true
		r.closing = r.closing || e.hasUsage
	}
}

func (r *reply) onStringByte() {
	e := &r.event
	switch e.key {
	case modelText:
		r.text++
	case deltaText:
		r.deltas++
	default:
		return
	}
	if !e.hasText {
		e.hasText = true
		r.stale = !e.hasUsage
		r.textEvents++
	}
}

// settled reports whether the usage is the provider's last word.
func (r *reply) settled(whole, stream bool) bool {
	if !r.reported || r.stale {
		return false
	}
	// Gemini, and some servers of chat completions, give a running total in every event.
	running := r.usage.provider() == gemini || stream && r.usage.has(promptTokens)
	return whole || r.closing || !running
}

// guessOutput goes by the text, of which no event has less than a token.
func (r *reply) guessOutput() int64 {
	text := r.text
	if r.deltas > 0 {
		text = r.deltas
	}
	return min(max((text+bytesPerToken-1)/bytesPerToken, r.textEvents), most)
}

// printable makes the start of a JSON string fit for logs and labels.
func printable(raw []byte) string {
	var name string
	// It may have been clipped within an escape.
	for end := len(raw); end > max(0, len(raw)-len(`\u0000`)); end-- {
		if json.Unmarshal([]byte(`"`+string(raw[:end])+`"`), &name) == nil {
			break
		}
	}
	var clipped strings.Builder
	for _, c := range name {
		if !unicode.IsPrint(c) || c == utf8.RuneError {
			continue
		}
		if clipped.Len()+utf8.RuneLen(c) > maxModel {
			break
		}
		clipped.WriteRune(c)
	}
	return clipped.String()
}
