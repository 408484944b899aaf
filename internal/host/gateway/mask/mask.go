// Package mask hides a sandbox's secrets in the responses that servers send to it. It runs in the runner's gateway.
//
// A server may echo a secret in an encoding (hex or base64), with any of its characters escaped (for URLs, JSON or
// HTML), and split across reads, frames or compressed blocks. The package finds all of these and overwrites them with
// asterisks, so every length and offset in the response stays valid.
package mask

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// MinSecretLength is the length of the shortest text that is masked.
//
// It is also how much of a secret's beginning makes a stream wait for more data. With a lower value, any message that
// happened to end in the secret's first letter would stall.
const MinSecretLength = 4

// Patterns holds a set of secrets in each form in which a server might echo them. It is immutable.
type Patterns struct {
	prefilter prefilter
	// byFirstChar lists the forms that can start with each character. Its index is firstCharIndex.
	byFirstChar [utf8.RuneSelf + 1][]form
}

// Compile returns the patterns for some secrets.
func Compile(secrets ...string) *Patterns {
	p := &Patterns{}
	for _, secret := range secrets {
		forms := formsOf(secret)
		// The password in USER:PASSWORD, and the token in "Bearer TOKEN", may be echoed without the first part.
		lastPart := secret[strings.LastIndexAny(secret, ": ")+1:]
		if len(lastPart) >= 2*MinSecretLength {
			forms = append(forms, formsOf(lastPart)...)
		}
		for _, f := range forms {
			p.addForm(f)
		}
	}
	return p
}

func (p *Patterns) addForm(f form) {
	if len(f.text) < MinSecretLength {
		return
	}
	first := firstCharIndex(rune(f.text[0]))
	if slices.Contains(p.byFirstChar[first], f) {
		return
	}

	p.prefilter.add(f)
	for char := range p.byFirstChar {
		if f.encoding.canonical(rune(char)) == first {
			p.byFirstChar[char] = append(p.byFirstChar[char], f)
		}
	}
}

// firstCharIndex maps a character to its index in Patterns.byFirstChar. All non-ASCII characters share one index.
func firstCharIndex(char rune) rune { return min(char, utf8.RuneSelf) }

// Masker masks one response, and counts the secrets that it finds. It is safe for concurrent use.
type Masker struct {
	patterns atomic.Pointer[Patterns]
	count    atomic.Int64
}

// NewMasker returns a Masker for one response.
func NewMasker(patterns *Patterns) *Masker {
	m := &Masker{}
	m.SetPatterns(patterns)
	return m
}

// SetPatterns replaces the patterns for the rest of the response.
func (m *Masker) SetPatterns(patterns *Patterns) { m.patterns.Store(patterns) }

// Count returns the number of secrets that have been masked so far.
func (m *Masker) Count() int64 { return m.count.Load() }

// MaskText returns text with its secrets masked.
func (m *Masker) MaskText(text string) string {
	masked := []byte(text)
	var s search
	s.run(m.patterns.Load(), masked, []byte(text))
	m.count.Add(s.count)
	return string(masked)
}

// MaskHeader masks the values of a header in place.
func (m *Masker) MaskHeader(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = m.MaskText(value)
		}
	}
}
