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

// MaxJSON is the size limit of a JSON request body.
const MaxJSON = 16 << 20

const (
	// bodyTimeout is how long a body that is read whole may take to arrive.
	bodyTimeout = 2 * time.Minute
	// drainTimeout is how long the rest of an upload is read and discarded after the response has been sent.
	drainTimeout = 5 * time.Second
)

// ReadJSON reads a JSON request body, and checks its encoding, size and complexity. It does not parse the body.
func ReadJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := ReadBody(w, r, MaxJSON)
	if err != nil {
		return nil, err
	}
	const byteOrderMark = "\ufeff"
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	if !utf8.Valid(body) {
		return nil, errdefs.New(errdefs.Invalid, "the request body is not UTF-8").
			WithHint("encode it as UTF-8, and send binary data as a file or in a base64 field")
	}
	if err := CheckJSONComplexity(body); err != nil {
		return nil, err
	}
	return body, nil
}

// A two-byte JSON value takes hundreds of bytes to decode and validate, so a size limit alone does not bound that work.
const (
	maxValues = 500_000
	maxDepth  = 100
)

// CheckJSONComplexity rejects JSON that has too many values or is nested too deeply. It only counts punctuation, so it
// allocates nothing and leaves syntax errors to the decoder.
func CheckJSONComplexity(text []byte) error {
	values := 1
	depth := 0
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++ // skip the escaped character
		case c == '"':
			inString = !inString
		case inString:
		case c == ',':
			values++
		case c == '[' || c == '{':
			values++
			depth++
		case c == ']' || c == '}':
			depth--
		}
		if values > maxValues || depth > maxDepth {
			const message = "the request body has over %d values, or is nested over %d levels deep"
			return errdefs.New(errdefs.TooLarge, message, maxValues, maxDepth).WithHint("send it in parts, or as a file")
		}
	}
	return nil
}

// bufferJSON reads a JSON body with ReadJSON, and puts it back in the request for the route to decode.
func bufferJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := ReadJSON(w, r)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json") // `curl -d` labels JSON as a form
	return body, nil
}

// ReadBody reads a whole request body. It fails if the body exceeds limit or takes too long to arrive.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, errBodyTooLarge(limit)
	}
	// Setting a deadline fails only if the ResponseWriter does not support deadlines.
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
	defer func() { _ = controller.SetReadDeadline(time.Time{}) }()

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errBodyTooLarge(limit)
	}
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "the request body is incomplete: %v", err).WithHint("send it again")
	}
	return body, nil
}

func errBodyTooLarge(limit int64) error {
	return errdefs.New(errdefs.TooLarge, "the request body is over the limit of %s", sandbox.FormatBytes(limit)).
		WithHint("send large data as a file")
}

// ServeUpload calls respond, which reads the request body and writes the response. It makes sure that the client gets
// the response even if respond stops reading early.
func ServeUpload(w http.ResponseWriter, r *http.Request, respond func()) {
	controller := http.NewResponseController(w)
	_ = controller.EnableFullDuplex()
	respond()

	// Closing a connection while the client is still sending resets it, and the client then loses the response.
	_ = controller.Flush()
	_ = controller.SetReadDeadline(time.Now().Add(drainTimeout))
	_, _ = io.Copy(io.Discard, r.Body)
	_ = controller.SetReadDeadline(time.Time{})
}

// AbortIfError aborts the response if err is not nil. Once a body has begun, breaking the connection is the only way to
// tell the client that the body is incomplete.
func AbortIfError(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
