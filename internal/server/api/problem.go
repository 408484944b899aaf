package api

import (
	"bytes"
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

const problemType = "application/problem+json"

// problem is an RFC 9457 problem.
type problem paddock.Error

func (p *problem) Error() string           { return p.Detail }
func (p *problem) GetStatus() int          { return p.Status }
func (*problem) ContentType(string) string { return problemType }

func newProblem(f *errdefs.Error) *problem {
	status := middleware.Status(f.Code)
	return &problem{
		Status: status, Title: http.StatusText(status), Code: string(f.Code), Detail: f.Message, Hint: f.Hint, RetryAfter: f.RetryAfter,
	}
}

func problemOf(ctx context.Context, err error) *problem {
	return newProblem(middleware.Explain(ctx, err))
}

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

func withHeaders(p *problem) error { return huma.ErrorWithHeaders(p, p.headers()) }

func writeProblem(w http.ResponseWriter, r *http.Request, err error) {
	p := problemOf(r.Context(), err)
	maps.Copy(w.Header(), p.headers())
	writeJSON(w, p.Status, problemType, p)
}

func writeJSON(w http.ResponseWriter, status int, mediaType string, body any) {
	var encoded bytes.Buffer
	middleware.AbortOn(jsonFormat.Marshal(&encoded, body))
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(encoded.Len()))
	w.WriteHeader(status)
	_, _ = encoded.WriteTo(w) // it fails only when the client has gone
}

// huma offers no other way to word its own refusals.
func init() { huma.NewError = invalidRequest } //nolint:gochecknoinits // see above

func invalidRequest(status int, message string, errs ...error) huma.StatusError {
	if status >= http.StatusInternalServerError {
		return newProblem(errdefs.New(errdefs.Internal, "%s", message))
	}
	var causes []string
	for _, err := range errs[:min(len(errs), 5)] {
		detail, ok := errors.AsType[*huma.ErrorDetail](err)
		if !ok {
			causes = append(causes, err.Error())
			continue
		}
		switch place := strings.TrimPrefix(detail.Location, "body."); {
		case detail.Message == "unexpected property":
			causes = append(causes, fmt.Sprintf("there is no field %.80q", place))
		case strings.Contains(detail.Message, "exactly one schema"):
			causes = append(causes, place+": expected a number, or text such as 512m or 90s")
		default:
			causes = append(causes, place+": "+detail.Message)
		}
	}
	return newProblem(errdefs.New(errdefs.Invalid, "%s", rpc.Sanitize(cmp.Or(strings.Join(causes, "; "), message))).WithHint("see /openapi.json"))
}
