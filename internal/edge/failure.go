package edge

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/paddock-run/paddock/internal/fault"
)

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
	fault.TurnNotFound:         http.StatusNotFound,
	fault.BatchNotFound:        http.StatusNotFound,
	fault.LeaseNotFound:        http.StatusNotFound,
	fault.GPUUnavailable:       http.StatusUnprocessableEntity,
	fault.QuotaExceeded:        http.StatusTooManyRequests,
	fault.SpendCap:             http.StatusPaymentRequired,
	fault.DiskFull:             http.StatusInsufficientStorage,
}

// Status is the HTTP status of a kind of failure.
func Status(code fault.Code) int { return cmp.Or(statuses[code], http.StatusInternalServerError) }

// Explain says why a call failed, and logs a failure that is the server's own.
func Explain(ctx context.Context, err error) *fault.Error {
	if ctx.Err() != nil {
		// With no fault as the cause, the server is stopping or nobody is listening.
		if err = context.Cause(ctx); fault.Of(err).Code == fault.Internal {
			err = fault.New(fault.Unavailable, "the server is stopping").Next("try again")
		}
	}
	f := *fault.Of(err)
	if f.Code == fault.Internal {
		slog.Error("a request failed", "error", err)
		if fault.OutOfSpace(err) { // any step may be the first to find that out
			return fault.New(fault.StorageFull, "the server's disk is full").Next("free some space in its home; its log names the file")
		}
		f.Hint = cmp.Or(f.Hint, "see the server's log")
	}
	return &f
}
