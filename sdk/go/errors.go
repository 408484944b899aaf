package paddock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Error is an error that the server returned, in the format of RFC 9457. Use [ErrorCode] to tell errors apart.
type Error struct {
	Status int    `json:"status" doc:"The HTTP status code"`
	Title  string `json:"title"`
	Code   string `json:"code" example:"sandbox_not_found" doc:"A stable identifier of the kind of error, for programs to check"`
	Detail string `json:"detail" doc:"What went wrong"`
	Hint   string `json:"hint,omitempty" doc:"What to do about the error"`
	// RetryAfter is how long to wait before trying again. It is zero unless the same request may succeed later.
	RetryAfter time.Duration `json:"-"`
}

// Error returns the cause of the error, followed by the hint if there is one.
func (e *Error) Error() string {
	if e.Hint == "" {
		return e.Detail
	}
	return e.Detail + "; " + e.Hint
}

// ErrorCode returns the code of the [Error] in err's chain, or "" if there is none.
func ErrorCode(err error) string {
	var e *Error
	if errors.As(err, &e) {
		return e.Code
	}
	return ""
}

// maxErrorBody is the most of an error response that is read.
const maxErrorBody = 64 << 10

// readError converts an unsuccessful response to an Error.
func readError(res *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody))
	var e Error
	if json.Unmarshal(body, &e) != nil || e.Code == "" {
		// The response came from a proxy, or from a server that is not Paddock.
		text := strings.TrimSpace(string(body))
		e = Error{Detail: fmt.Sprintf("%s answered %s: %.200q", res.Request.URL.Host, res.Status, text)}
	}
	e.Status = res.StatusCode

	seconds, _ := strconv.Atoi(res.Header.Get("Retry-After"))
	e.RetryAfter = time.Duration(seconds) * time.Second
	return &e
}

// ConnectionError means that the server could not be reached, or that the connection to it broke.
type ConnectionError struct {
	URL string
	Err error
}

// Error describes the failure and names the server.
func (e *ConnectionError) Error() string {
	return fmt.Sprintf("no connection to the Paddock server at %s: %v; check that it is running", e.URL, e.Err)
}

// Unwrap returns the underlying network error.
func (e *ConnectionError) Unwrap() error { return e.Err }
