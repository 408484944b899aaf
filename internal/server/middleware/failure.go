package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

var statuses = map[errdefs.Code]int{
	errdefs.Invalid:              http.StatusBadRequest,
	errdefs.Unauthenticated:      http.StatusUnauthorized,
	errdefs.Forbidden:            http.StatusForbidden,
	errdefs.PermissionDenied:     http.StatusForbidden,
	errdefs.NotFound:             http.StatusNotFound,
	errdefs.TemplateNotFound:     http.StatusNotFound,
	errdefs.SandboxNotFound:      http.StatusNotFound,
	errdefs.CommandNotFound:      http.StatusNotFound,
	errdefs.FileNotFound:         http.StatusNotFound,
	errdefs.WatchNotFound:        http.StatusNotFound,
	errdefs.SecretNotFound:       http.StatusNotFound,
	errdefs.ContextNotFound:      http.StatusNotFound,
	errdefs.CellNotFound:         http.StatusNotFound,
	errdefs.VolumeNotFound:       http.StatusNotFound,
	errdefs.VolumeInUse:          http.StatusConflict,
	errdefs.KernelUnavailable:    http.StatusUnprocessableEntity,
	errdefs.TemplateFailed:       http.StatusUnprocessableEntity,
	errdefs.CloneFailed:          http.StatusUnprocessableEntity,
	errdefs.IsolationUnavailable: http.StatusUnprocessableEntity,
	errdefs.PortClosed:           http.StatusBadGateway,
	errdefs.Conflict:             http.StatusConflict,
	errdefs.IdempotencyConflict:  http.StatusConflict,
	errdefs.SandboxFailed:        http.StatusConflict,
	errdefs.CommandEnded:         http.StatusConflict,
	errdefs.FileExists:           http.StatusConflict,
	errdefs.OutputExpired:        http.StatusGone,
	errdefs.TooLarge:             http.StatusRequestEntityTooLarge,
	errdefs.HostFull:             http.StatusTooManyRequests,
	errdefs.LimitReached:         http.StatusTooManyRequests,
	errdefs.Unavailable:          http.StatusServiceUnavailable,
	errdefs.Timeout:              http.StatusGatewayTimeout,
	errdefs.SnapshotNotFound:     http.StatusNotFound,
	errdefs.SandboxPaused:        http.StatusConflict,
	errdefs.SandboxRestarted:     http.StatusConflict,
	errdefs.Incompatible:         http.StatusConflict,
	errdefs.SnapshotDamaged:      http.StatusUnprocessableEntity,
	errdefs.KeyUnavailable:       http.StatusLocked,
	errdefs.LegalHold:            http.StatusLocked,
	errdefs.StorageUnavailable:   http.StatusServiceUnavailable,
	errdefs.StorageFull:          http.StatusInsufficientStorage,
	errdefs.TurnNotFound:         http.StatusNotFound,
	errdefs.BatchNotFound:        http.StatusNotFound,
	errdefs.LeaseNotFound:        http.StatusNotFound,
	errdefs.GPUUnavailable:       http.StatusUnprocessableEntity,
	errdefs.QuotaExceeded:        http.StatusTooManyRequests,
	errdefs.SpendCap:             http.StatusPaymentRequired,
	errdefs.DiskFull:             http.StatusInsufficientStorage,
}

// Status is the HTTP status of a kind of failure.
func Status(code errdefs.Code) int { return cmp.Or(statuses[code], http.StatusInternalServerError) }

// Explain says why a call failed, and logs a failure that is the server's own.
func Explain(ctx context.Context, err error) *errdefs.Error {
	if ctx.Err() != nil {
		// With no fault as the cause, the server is stopping or nobody is listening.
		if err = context.Cause(ctx); errdefs.From(err).Code == errdefs.Internal {
			err = errdefs.New(errdefs.Unavailable, "the server is stopping").WithHint("try again")
		}
	}
	f := *errdefs.From(err)
	if f.Code == errdefs.Internal {
		slog.Error("a request failed", "error", err)
		if errdefs.IsOutOfSpace(err) { // any step may be the first to find that out
			return errdefs.New(errdefs.StorageFull, "the server's disk is full").WithHint("free some space in its home; its log names the file")
		}
		f.Hint = cmp.Or(f.Hint, "see the server's log")
	}
	return &f
}
