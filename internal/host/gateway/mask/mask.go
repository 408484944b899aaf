// Package mask hides secrets in what a server sends back. It overwrites them
// with stars, so every length and offset in a reply stays true.
package mask

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// MinSecret is the shortest text that is masked. It is also how much of the
// start of a secret makes a stream wait for more: with less, any message that
// happened to end in its first letter would stall.
const MinSecret = 4

// Mask is some secrets, in each form that servers echo them in.
type Mask struct {
	filter

	// byFirst has the forms that can start with each character.
	byFirst [utf8.RuneSelf + 1][]form
}

// New returns the mask of some secrets.
func New(secrets ...string) *Mask {
	m := &Mask{}
	for _, secret := range secrets {
		forms := formsOf(secret)
		// The password of USER:PASSWORD and the token of "Bearer TOKEN" may come back alone.
		part := secret[strings.LastIndexAny(secret, ": ")+1:]
		if len(part) >= 2*MinSecret {
			forms = append(forms, formsOf(part)...)
		}
		for _, f := range forms {
			m.addForm(f)
		}
	}
	return m
}

func (m *Mask) addForm(f form) {
	if len(f.text) < MinSecret {
		return
	}
	first := firstByte(rune(f.text[0]))
	if slices.Contains(m.byFirst[first], f) {
		return
	}
	m.add(f)
	for c := range m.byFirst {
		if f.encoding.canonical(rune(c)) == first {
			m.byFirst[c] = append(m.byFirst[c], f)
		}
	}
}

// Reply masks one reply, and counts what it hid.
type Reply struct {
	Hidden atomic.Int64
	mask   atomic.Pointer[Mask]
}

// NewReply returns the masking of one reply.
func NewReply(m *Mask) *Reply {
	r := &Reply{}
	r.Use(m)
	return r
}

// Use changes the mask for the rest of the reply.
func (r *Reply) Use(m *Mask) { r.mask.Store(m) }

// Text masks a string.
func (r *Reply) Text(text string) string {
	out := []byte(text)
	var s search
	s.cover(r.mask.Load(), out, []byte(text))
	r.Hidden.Add(s.count)
	return string(out)
}

// Header masks the values of a header in place.
func (r *Reply) Header(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = r.Text(value)
		}
	}
}
