package ingress

import (
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// An ErrorWriter answers a visitor whose request has failed.
type ErrorWriter func(http.ResponseWriter, *errdefs.Error)

// WriteError is the default ErrorWriter. It answers in plain text.
func WriteError(w http.ResponseWriter, err *errdefs.Error) {
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, "paddock: "+err.Error(), statusOf(err.Code))
}

func statusOf(code errdefs.Code) int {
	switch code {
	case errdefs.Unauthenticated:
		return http.StatusUnauthorized
	case errdefs.NotFound, errdefs.SandboxNotFound:
		return http.StatusNotFound
	case errdefs.LimitReached:
		return http.StatusTooManyRequests
	case errdefs.Unavailable, errdefs.HostFull:
		return http.StatusServiceUnavailable
	default:
		return http.StatusBadGateway
	}
}

// redactError returns as much of an error as a visitor may know. A visitor can be anyone, and so learns nothing about
// the server's internals, its storage or its keys.
func redactError(err error) *errdefs.Error {
	public := errdefs.From(err)
	switch public.Code {
	case errdefs.Internal:
		return errdefs.New(errdefs.Internal, "the server in the sandbox gave no valid reply")
	case errdefs.StorageUnavailable, errdefs.StorageFull, errdefs.SnapshotDamaged, errdefs.KeyUnavailable:
		return errdefs.New(errdefs.Unavailable, "the sandbox cannot be woken")
	default:
		return public
	}
}
