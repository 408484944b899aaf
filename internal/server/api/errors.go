package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// problem is an error response in the format of RFC 9457. It implements huma.StatusError.
type problem paddock.Error

func (p *problem) Error() string           { return p.Detail }
func (p *problem) GetStatus() int          { return p.Status }
func (*problem) ContentType(string) string { return problemType }

func (p *problem) headers() http.Header {
	header := http.Header{}
	if p.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(p.RetryAfter.Seconds())))
	}
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	return header
}

func newProblem(err *errdefs.Error) *problem {
	status := middleware.Status(err.Code)
	return &problem{
		Status:     status,
		Title:      http.StatusText(status),
		Code:       string(err.Code),
		Detail:     err.Message,
		Hint:       err.Hint,
		RetryAfter: err.RetryAfter,
	}
}

// problemOf returns the response for a request that failed with err.
func problemOf(ctx context.Context, err error) *problem {
	return newProblem(middleware.PublicError(ctx, err))
}

func writeProblem(w http.ResponseWriter, r *http.Request, err error) {
	failure := problemOf(r.Context(), err)
	maps.Copy(w.Header(), failure.headers())
	writeJSON(w, failure.Status, problemType, failure)
}

//nolint:gochecknoinits // this global variable is huma's only hook for the format of its own errors
func init() { huma.NewError = newValidationProblem }

// maxValidationErrors is how many of a request's mistakes its response lists.
const maxValidationErrors = 5

// newValidationProblem converts an error that huma itself reports, which is usually a failed validation.
func newValidationProblem(status int, message string, errs ...error) huma.StatusError {
	if status >= http.StatusInternalServerError {
		return newProblem(errdefs.New(errdefs.Internal, "%s", message))
	}
	causes := convertAll(errs[:min(len(errs), maxValidationErrors)], describeValidationError)
	detail := rpc.Sanitize(cmp.Or(strings.Join(causes, "; "), message))
	return newProblem(errdefs.New(errdefs.Invalid, "%s", detail).WithHint("see /openapi.json"))
}

// describeValidationError rewords the messages of huma that are written in the terms of JSON Schema.
func describeValidationError(err error) string {
	detail, ok := errors.AsType[*huma.ErrorDetail](err)
	if !ok {
		return err.Error()
	}
	field := strings.TrimPrefix(detail.Location, "body.")
	if detail.Message == "unexpected property" {
		return fmt.Sprintf("there is no field %.80q", field)
	}
	// Only sizes and durations have a choice of schemas.
	if strings.Contains(detail.Message, "exactly one schema") {
		return field + ": expected a number, or text such as 512m or 90s"
	}
	return field + ": " + detail.Message
}
