// Package mask hides secrets in what a server sends back. It overwrites them
// with stars, so every length and offset in a reply stays true.
package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// MinSecret is the shortest text that is masked. It is also how much of the
// start of a secret makes a stream wait for more: with less, any message that
// happened to end in its first letter would stall.
const MinSecret = 4

// Mask is some secrets, in each form that servers echo them in.
type Mask struct {
	forms [][]byte
	// words has every four bytes of every form. Each form has one at a multiple of stride, wherever it lies.
	words  map[uint32]bool
	stride int
}

// New returns the mask of some secrets.
func New(secrets ...string) *Mask {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, formsOf(secret)...)
		// The password of USER:PASSWORD and the token of "Bearer TOKEN" may come back alone.
		if part := secret[strings.LastIndexAny(secret, ": ")+1:]; len(part) >= 2*MinSecret {
			forms = append(forms, formsOf(part)...)
		}
	}
	slices.Sort(forms)
	m := &Mask{words: map[uint32]bool{}, stride: 256}
	for _, text := range slices.Compact(forms) {
		if form := []byte(text); len(form) >= MinSecret {
			m.forms, m.stride = append(m.forms, form), min(m.stride, len(form)-3)
			for i := range len(form) - 3 {
				m.words[binary.LittleEndian.Uint32(form[i:])] = true
			}
		}
	}
	return m
}

// suspect rules out most data at a glance, which is many times faster than a search for each form.
func (m *Mask) suspect(raw []byte) bool {
	for i := 0; i+4 <= len(raw); i += m.stride {
		if m.words[binary.LittleEndian.Uint32(raw[i:])] {
			return true
		}
	}
	return false
}

func formsOf(secret string) []string {
	quoted, _ := json.Marshal(secret) //nolint:errchkjson // a string cannot fail
	inJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	forms := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
		string(quoted[1 : len(quoted)-1]), inJSON, strings.ReplaceAll(inJSON, "/", `\/`), hex.EncodeToString([]byte(secret)),
	}
	// In base64 a secret has three spellings, by where it starts. Its neighbours share the outer characters.
	for shift := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			encoded := encoding.EncodeToString(append(make([]byte, shift), secret...))
			if from, to := (shift*8+5)/6, (shift+len(secret))*8/6; to-from >= 2*MinSecret {
				forms = append(forms, encoded[from:to])
			}
		}
	}
	return forms
}

// cover overwrites in out what matches in raw, and counts the places that it changed.
func (m *Mask) cover(out, raw []byte) (count int64) {
	if !m.suspect(raw) {
		return 0
	}
	for _, form := range m.forms {
		for at := 0; ; at++ {
			i := bytes.Index(raw[at:], form)
			if i < 0 {
				break
			}
			at += i
			if out[at+len(form)-1] != '*' {
				count++
			}
			for j := range form {
				out[at+j] = '*'
			}
		}
	}
	return count
}

// partial is the length of the longest end of raw with which a secret starts.
func (m *Mask) partial(raw []byte) (longest int) {
	for _, form := range m.forms {
		for n := min(len(form)-1, len(raw)); n > longest; n-- {
			if raw[len(raw)-n] == form[0] && bytes.HasPrefix(form, raw[len(raw)-n:]) {
				longest = n
			}
		}
	}
	return longest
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
	r.Hidden.Add(r.mask.Load().cover(out, []byte(text)))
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

// Stream masks what is read from source, and holds back only what may be the start of a secret.
func (r *Reply) Stream(source io.Reader) io.Reader { return &stream{reply: r, source: source} }

type stream struct {
	reply  *Reply
	source io.Reader
	err    error
	// raw is the latest bytes, and out the same after masking. The last keep of
	// them may start a secret. Those before sent have been returned, and those before ready may be.
	raw, out          []byte
	sent, ready, keep int
}

func (s *stream) Read(p []byte) (int, error) {
	for s.sent == s.ready && s.err == nil && len(p) > 0 {
		s.fill(p)
	}
	n := copy(p, s.out[s.sent:s.ready])
	if s.sent += n; s.sent < s.ready {
		return n, nil
	}
	return n, s.err
}

func (s *stream) fill(scratch []byte) {
	var n int
	n, s.err = s.source.Read(scratch)
	done := len(s.raw) - s.keep
	s.raw, s.out = append(append(s.raw[:0], s.raw[done:]...), scratch[:n]...), append(append(s.out[:0], s.out[done:]...), scratch[:n]...)
	s.sent -= done
	m := s.reply.mask.Load()
	s.reply.Hidden.Add(m.cover(s.out, s.raw))
	s.keep, s.ready = m.partial(s.raw), len(s.raw)
	// After a failure, what was held back stays so.
	if s.keep >= MinSecret && s.err != io.EOF { //nolint:errorlint // a reader's end is never wrapped
		s.ready = max(len(s.raw)-s.keep, s.sent)
	}
}
