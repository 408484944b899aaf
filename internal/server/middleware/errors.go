package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

var statusByCode = map[errdefs.Code]int{
	errdefs.Invalid:              http.StatusBadRequest,
	errdefs.Unauthenticated:      http.StatusUnauthorized,
	errdefs.SpendCap:             http.StatusPaymentRequired,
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
	errdefs.SnapshotNotFound:     http.StatusNotFound,
	errdefs.TurnNotFound:         http.StatusNotFound,
	errdefs.BatchNotFound:        http.StatusNotFound,
	errdefs.LeaseNotFound:        http.StatusNotFound,
	errdefs.VolumeInUse:          http.StatusConflict,
	errdefs.Conflict:             http.StatusConflict,
	errdefs.IdempotencyConflict:  http.StatusConflict,
	errdefs.SandboxFailed:        http.StatusConflict,
	errdefs.CommandEnded:         http.StatusConflict,
	errdefs.FileExists:           http.StatusConflict,
	errdefs.SandboxPaused:        http.StatusConflict,
	errdefs.SandboxRestarted:     http.StatusConflict,
	errdefs.Incompatible:         http.StatusConflict,
	errdefs.OutputExpired:        http.StatusGone,
	errdefs.TooLarge:             http.StatusRequestEntityTooLarge,
	errdefs.KernelUnavailable:    http.StatusUnprocessableEntity,
	errdefs.TemplateFailed:       http.StatusUnprocessableEntity,
	errdefs.CloneFailed:          http.StatusUnprocessableEntity,
	errdefs.IsolationUnavailable: http.StatusUnprocessableEntity,
	errdefs.SnapshotDamaged:      http.StatusUnprocessableEntity,
	errdefs.GPUUnavailable:       http.StatusUnprocessableEntity,
	errdefs.KeyUnavailable:       http.StatusLocked,
	errdefs.LegalHold:            http.StatusLocked,
	errdefs.HostFull:             http.StatusTooManyRequests,
	errdefs.LimitReached:         http.StatusTooManyRequests,
	errdefs.QuotaExceeded:        http.StatusTooManyRequests,
	errdefs.PortClosed:           http.StatusBadGateway,
	errdefs.Unavailable:          http.StatusServiceUnavailable,
	errdefs.StorageUnavailable:   http.StatusServiceUnavailable,
	errdefs.Timeout:              http.StatusGatewayTimeout,
	errdefs.StorageFull:          http.StatusInsufficientStorage,
	errdefs.DiskFull:             http.StatusInsufficientStorage,
}

// Status returns the HTTP status for an error code.
func Status(code errdefs.Code) int {
	if status, ok := statusByCode[code]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// PublicError converts the error of a request to the error that the client is shown. It logs internal errors, whose
// details the client does not see.
func PublicError(ctx context.Context, err error) *errdefs.Error {
	if ctx.Err() != nil {
		// The cancellation explains the failure better than the error that it led to. Unless its cause has a code, such
		// as a revoked key, the server is stopping or the client has gone and will not see the error anyway.
		err = context.Cause(ctx)
		if errdefs.From(err).Code == errdefs.Internal {
			return errdefs.New(errdefs.Unavailable, "the server is stopping").WithHint("try again")
		}
	}

	public := *errdefs.From(err)
	if public.Code != errdefs.Internal {
		return &public
	}
	slog.Error("a request failed", "error", err)
	// Any operation can be the first to find the disk full, so that case is recognized here.
	if errdefs.IsOutOfSpace(err) {
		return errdefs.New(errdefs.StorageFull, "the server's disk is full").
			WithHint("free some space in the server's home directory; the server's log names the file")
	}
	public.Hint = cmp.Or(public.Hint, "see the server's log")
	return &public
}
