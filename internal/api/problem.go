package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const problemType = "application/problem+json"

var statuses = map[fault.Code]int{
	fault.Invalid:              http.StatusBadRequest,
	fault.Unauthenticated:      http.StatusUnauthorized,
	fault.Forbidden:            http.StatusForbidden,
	fault.PermissionDenied:     http.StatusForbidden,
	fault.NotFound:             http.StatusNotFound,
	fault.TemplateNotFound:     http.StatusNotFound,
	fault.SandboxNotFound:      http.StatusNotFound,
	fault.CommandNotFound:      http.StatusNotFound,
	fault.FileNotFound:         http.StatusNotFound,
	fault.WatchNotFound:        http.StatusNotFound,
	fault.SecretNotFound:       http.StatusNotFound,
	fault.ContextNotFound:      http.StatusNotFound,
	fault.CellNotFound:         http.StatusNotFound,
	fault.VolumeNotFound:       http.StatusNotFound,
	fault.VolumeInUse:          http.StatusConflict,
	fault.KernelUnavailable:    http.StatusUnprocessableEntity,
	fault.TemplateFailed:       http.StatusUnprocessableEntity,
	fault.CloneFailed:          http.StatusUnprocessableEntity,
	fault.IsolationUnavailable: http.StatusUnprocessableEntity,
	fault.PortClosed:           http.StatusBadGateway,
	fault.Conflict:             http.StatusConflict,
	fault.IdempotencyConflict:  http.StatusConflict,
	fault.SandboxFailed:        http.StatusConflict,
	fault.CommandEnded:         http.StatusConflict,
	fault.FileExists:           http.StatusConflict,
	fault.OutputExpired:        http.StatusGone,
	fault.TooLarge:             http.StatusRequestEntityTooLarge,
	fault.HostFull:             http.StatusTooManyRequests,
	fault.LimitReached:         http.StatusTooManyRequests,
	fault.Unavailable:          http.StatusServiceUnavailable,
	fault.Timeout:              http.StatusGatewayTimeout,
	fault.SnapshotNotFound:     http.StatusNotFound,
	fault.SandboxPaused:        http.StatusConflict,
	fault.SandboxRestarted:     http.StatusConflict,
	fault.Incompatible:         http.StatusConflict,
	fault.SnapshotDamaged:      http.StatusUnprocessableEntity,
	fault.KeyUnavailable:       http.StatusLocked,
	fault.LegalHold:            http.StatusLocked,
	fault.StorageUnavailable:   http.StatusServiceUnavailable,
	fault.StorageFull:          http.StatusInsufficientStorage,
	fault.DiskFull:             http.StatusInsufficientStorage,
}

// problem is an RFC 9457 problem.
type problem paddock.Error

func (p *problem) Error() string           { return p.Detail }
func (p *problem) GetStatus() int          { return p.Status }
func (*problem) ContentType(string) string { return problemType }

func newProblem(f *fault.Error) *problem {
	status := cmp.Or(statuses[f.Code], http.StatusInternalServerError)
	return &problem{
		Status: status, Title: http.StatusText(status), Code: string(f.Code), Detail: f.Message, Hint: f.Hint, RetryAfter: f.RetryAfter,
	}
}

func problemOf(ctx context.Context, err error) *problem {
	if ctx.Err() != nil {
		// With no fault as the cause, the server is stopping or nobody is listening.
		if err = context.Cause(ctx); fault.Of(err).Code == fault.Internal {
			err = fault.New(fault.Unavailable, "the server is stopping").Next("try again")
		}
	}
	f := fault.Of(err)
	p := newProblem(f)
	if f.Code == fault.Internal {
		slog.Error("a request failed", "error", err)
		p.Hint = cmp.Or(p.Hint, "see the server's log")
	}
	return p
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
	abortOn(jsonFormat.Marshal(&encoded, body))
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(encoded.Len()))
	w.WriteHeader(status)
	_, _ = encoded.WriteTo(w) // it fails only when the client has gone
}

// huma offers no other way to word its own refusals.
func init() { huma.NewError = invalidRequest } //nolint:gochecknoinits // see above

func invalidRequest(status int, message string, errs ...error) huma.StatusError {
	if status >= http.StatusInternalServerError {
		return newProblem(fault.New(fault.Internal, "%s", message))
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
	return newProblem(fault.New(fault.Invalid, "%s", rpc.Text(cmp.Or(strings.Join(causes, "; "), message))).Next("see /openapi.json"))
}
