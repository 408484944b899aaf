// Package errdefs is the one error type that travels from the guest to the user:
// a stable code for programs, and a cause and a next step for people.
package errdefs

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Code names a kind of failure. Codes are public: add, but never rename.
type Code string

// The codes. docs/api.md gives the HTTP status of each.
const (
	Invalid             Code = "invalid_request"
	TooLarge            Code = "too_large"
	Unauthenticated     Code = "unauthenticated"
	Forbidden           Code = "forbidden"
	NotFound            Code = "not_found"
	Conflict            Code = "conflict"
	IdempotencyConflict Code = "idempotency_conflict"
	HostFull            Code = "host_full"
	Timeout             Code = "timeout"
	Unavailable         Code = "unavailable"
	Internal            Code = "internal"

	// IsolationUnavailable is a kind of wall that this host cannot put up.
	IsolationUnavailable Code = "isolation_unavailable"

	TemplateNotFound Code = "template_not_found"
	TemplateFailed   Code = "template_failed"

	SandboxNotFound Code = "sandbox_not_found"
	SandboxFailed   Code = "sandbox_failed"
	// SandboxPaused and SandboxRestarted end a call that was under way.
	SandboxPaused    Code = "sandbox_paused"
	SandboxRestarted Code = "sandbox_restarted"

	SnapshotNotFound   Code = "snapshot_not_found"
	SnapshotDamaged    Code = "snapshot_damaged"
	StorageUnavailable Code = "storage_unavailable"
	StorageFull        Code = "storage_full"
	KeyUnavailable     Code = "key_unavailable"
	LegalHold          Code = "legal_hold"
	// Incompatible is a checkpoint that this host can never restore.
	Incompatible Code = "incompatible"

	CommandNotFound Code = "command_not_found"
	CommandEnded    Code = "command_ended"
	OutputExpired   Code = "output_expired"
	LimitReached    Code = "limit_reached"

	ContextNotFound   Code = "context_not_found"
	CellNotFound      Code = "cell_not_found"
	KernelUnavailable Code = "kernel_unavailable"

	VolumeNotFound Code = "volume_not_found"
	VolumeInUse    Code = "volume_in_use"

	FileNotFound     Code = "file_not_found"
	FileExists       Code = "file_exists"
	PermissionDenied Code = "permission_denied"
	DiskFull         Code = "disk_full"
	WatchNotFound    Code = "watch_not_found"

	SecretNotFound Code = "secret_not_found"
	CloneFailed    Code = "clone_failed"
	PortClosed     Code = "port_closed"

	TurnNotFound   Code = "turn_not_found"
	BatchNotFound  Code = "batch_not_found"
	LeaseNotFound  Code = "lease_not_found"
	GPUUnavailable Code = "gpu_unavailable"
	QuotaExceeded  Code = "quota_exceeded"
	SpendCap       Code = "spend_cap"
)

// Error is a failure that may be shown to the user.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Hint is the next step.
	Hint string `json:"hint,omitempty"`
	// RetryAfter is set when the same call may succeed later.
	RetryAfter time.Duration `json:"-"`
}

// New returns an error whose message names the cause.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint sets the next step and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// WithRetryAfter says when to try again and returns e.
func (e *Error) WithRetryAfter(after time.Duration) *Error {
	e.RetryAfter = after
	return e
}

func (e *Error) Error() string {
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + "; " + e.Hint
}

// Is reports whether err is an Error with one of the codes.
func Is(err error, codes ...Code) bool {
	e, ok := errors.AsType[*Error](err)
	for _, code := range codes {
		if ok && e.Code == code {
			return true
		}
	}
	return false
}

// From returns the Error in err's chain, or describes err as an internal one.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: Internal, Message: err.Error()}
}

// IsOutOfSpace reports whether a disk is full. It goes by the text, since the error may be another program's.
func IsOutOfSpace(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "no space left on device") || strings.Contains(err.Error(), "disk quota exceeded"))
}
