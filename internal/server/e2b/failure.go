package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

// Clients know these two failures by their words.
const goneText, closedText = "The sandbox was not found", "The sandbox is running but port is not open"

// refusal writes a failure in the form that some routes have.
type refusal func(http.ResponseWriter, *http.Request, error)

type failure struct {
	// Code is the status again, or for a volume's content a name.
	Code    any    `json:"code"`
	Message string `json:"message"`
	Sandbox string `json:"sandboxId,omitempty"`
}

func unsupported(what, next string) error {
	return errdefs.New(errdefs.Invalid, "Paddock does not support %s", what).WithHint("%s", next)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	encoded, err := json.Marshal(body)
	middleware.AbortOn(err)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // it fails only when the client has gone
}

// refuse is the refusal of the routes that are about no guest.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	f := middleware.Explain(r.Context(), err)
	status := middleware.Status(f.Code)
	switch {
	case f.Code == errdefs.Unauthenticated:
		f.Hint = "`eval \"$(paddock env)\"` on the server's host sets E2B_API_KEY"
	case f.RetryAfter > 0:
		w.Header().Set("Retry-After", strconv.Itoa(int(f.RetryAfter.Seconds())))
	case f.Code == errdefs.Timeout: // it may have been done, and clients repeat even a POST
		w.Header().Set("Should-Retry", "false")
	}
	body := failure{Code: status, Message: f.Error()}
	if strings.HasPrefix(r.URL.Path, "/volumecontent/") {
		body.Code = f.Code
	}
	writeJSON(w, status, body)
}

// gone reports whether a sandbox is beyond its traffic's reach.
func gone(err error) bool {
	return errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxPaused, errdefs.SandboxFailed)
}

// guestStatus differs from the usual where E2B's agent does.
func guestStatus(f *errdefs.Error) int {
	switch {
	case gone(f):
		return http.StatusBadGateway
	case f.Code == errdefs.Invalid && strings.HasPrefix(f.Message, "the sandbox has no user "):
		return http.StatusUnauthorized
	}
	return middleware.Status(f.Code)
}

func guestText(f *errdefs.Error) string {
	if gone(f) {
		return goneText + ": " + f.Message
	}
	return f.Error()
}

// refuseGuest is the refusal of the routes that are about one.
func refuseGuest(w http.ResponseWriter, r *http.Request, err error) {
	f := middleware.Explain(r.Context(), err)
	writeJSON(w, guestStatus(f), failure{Code: guestStatus(f), Message: guestText(f)})
}

var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest:            connect.CodeInvalidArgument,
	http.StatusUnauthorized:          connect.CodeUnauthenticated,
	http.StatusForbidden:             connect.CodePermissionDenied,
	http.StatusNotFound:              connect.CodeNotFound,
	http.StatusConflict:              connect.CodeFailedPrecondition,
	http.StatusGone:                  connect.CodeDataLoss,
	http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
	http.StatusTooManyRequests:       connect.CodeResourceExhausted,
	http.StatusBadGateway:            connect.CodeUnavailable,
	http.StatusServiceUnavailable:    connect.CodeUnavailable,
	http.StatusGatewayTimeout:        connect.CodeDeadlineExceeded,
}

func rpcError(ctx context.Context, err error) error {
	if _, worded := errors.AsType[*connect.Error](err); err == nil || worded {
		return err
	} else if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < deadlineSlack {
		return errDeadline()
	}
	f := middleware.Explain(ctx, err)
	code, known := rpcCodes[guestStatus(f)]
	if f.Code == errdefs.FileExists {
		code = connect.CodeAlreadyExists
	} else if !known {
		code = connect.CodeInternal
	}
	return connect.NewError(code, errors.New(guestText(f)))
}

// deadlineSlack allows for a guest, which is told a call's deadline in whole milliseconds, giving up first.
const deadlineSlack = 5 * time.Millisecond

func errDeadline() error {
	return connect.NewError(connect.CodeDeadlineExceeded, errors.New("the call reached its timeout"))
}
