package middleware

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// MaxJSON bounds a JSON request, and bodyTimeout the time that it may take to arrive.
const (
	MaxJSON     = 16 << 20
	bodyTimeout = 2 * time.Minute
)

// ReadJSON returns a body that is text, within the limit.
func ReadJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := ReadBody(w, r, MaxJSON)
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err == nil && !utf8.Valid(body) {
		return nil, errdefs.New(errdefs.Invalid, "the body is not UTF-8").WithHint("save it as UTF-8, and send bytes as a file or in a base64 field")
	}
	if err == nil {
		err = CheckJSON(body)
	}
	return body, err
}

// A value of two bytes takes hundreds to decode and to validate, so a body's size alone does not bound that work.
const maxValues, maxDepth = 500_000, 100

// CheckJSON refuses text that has too many values, or has them too deep. It leaves all else to the decoder.
func CheckJSON(text []byte) error {
	values := 1
	depth := 0
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ',':
			values++
		case c == '[' || c == '{':
			values = values + 1
			depth = depth + 1
		case c == ']' || c == '}':
			depth--
		}
		if values > maxValues || depth > maxDepth {
			return errdefs.New(errdefs.TooLarge, "the body has over %d values, or has them over %d deep", maxValues, maxDepth).WithHint("send it in parts, or as a file")
		}
	}
	return nil
}

// takeJSON reads a request's body within the limits, and leaves it there for its route to decode.
func takeJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := ReadJSON(w, r)
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json") // whatever `curl -d` says
	return body, err
}

// ReadBody returns a whole body, unless it is too large or too slow.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	tooLarge := errdefs.New(errdefs.TooLarge, "the body is over the limit of %s", sandbox.FormatBytes(limit)).WithHint("send large data as a file")
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	defer control.SetReadDeadline(time.Time{}) //nolint:errcheck // as above
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "the body did not arrive whole: %v", err).WithHint("send it again")
	}
	return body, nil
}

// Receive lets answer reply to a call whose body it reads, perhaps not to its end.
func Receive(w http.ResponseWriter, r *http.Request, answer func()) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	answer()
	// Closing on a client that is still sending would reset the connection and lose the answer.
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(5 * time.Second))
	_, _ = io.Copy(io.Discard, r.Body)
	_ = control.SetReadDeadline(time.Time{})
}

// AbortOn breaks the connection, so that a body that has begun cannot pass for a whole one.
func AbortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
