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

// Error is a refusal or failure that the server reported, as an RFC 9457 problem.
type Error struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Code   string `json:"code" doc:"Stable, for programs to act on" example:"sandbox_not_found"`
	Detail string `json:"detail" doc:"The cause"`
	Hint   string `json:"hint,omitempty" doc:"The next step"`
	// RetryAfter is set when the same call may succeed later.
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string {
	if e.Hint == "" {
		return e.Detail
	}
	return e.Detail + "; " + e.Hint
}

// ErrorCode returns the code of the Error in err's chain, or "" if there is none.
func ErrorCode(err error) string {
	var e *Error
	if errors.As(err, &e) {
		return e.Code
	}
	return ""
}

func readError(res *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(res.Body, 64<<10))
	var e Error
	if json.Unmarshal(body, &e) != nil || e.Code == "" {
		// From a proxy, or from something that is not Paddock.
		e = Error{Detail: fmt.Sprintf("%s answered %s: %.200q", res.Request.URL.Host, res.Status, strings.TrimSpace(string(body)))}
	}
	seconds, _ := strconv.Atoi(res.Header.Get("Retry-After"))
	e.Status = res.StatusCode
	e.RetryAfter = time.Duration(seconds) * time.Second
	return &e
}

// ConnectionError means that the server could not be reached, or the connection broke.
type ConnectionError struct {
	URL string
	Err error
}

func (e *ConnectionError) Error() string {
	return fmt.Sprintf("no connection to the Paddock server at %s: %v; check that it is running", e.URL, e.Err)
}

func (e *ConnectionError) Unwrap() error { return e.Err }
