// Package errdefs defines the errors that users see. Each has a stable code for programs, and a cause and a next step
// for people. The guest agent, the runner and the server all use it, so an error keeps its code on its way to the user.
package errdefs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Code identifies a class of error. Codes are part of the public API: add codes, but never rename them.
type Code string

// The error codes. docs/api.md lists the HTTP status of each.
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

	// IsolationUnavailable means that this host cannot provide the requested isolation.
	IsolationUnavailable Code = "isolation_unavailable"

	TemplateNotFound Code = "template_not_found"
	TemplateFailed   Code = "template_failed"

	SandboxNotFound Code = "sandbox_not_found"
	SandboxFailed   Code = "sandbox_failed"
	// SandboxPaused and SandboxRestarted abort a request that was in progress at the time.
	SandboxPaused    Code = "sandbox_paused"
	SandboxRestarted Code = "sandbox_restarted"

	SnapshotNotFound   Code = "snapshot_not_found"
	SnapshotDamaged    Code = "snapshot_damaged"
	StorageUnavailable Code = "storage_unavailable"
	StorageFull        Code = "storage_full"
	KeyUnavailable     Code = "key_unavailable"
	LegalHold          Code = "legal_hold"
	// Incompatible means that this host can never restore the checkpoint.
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

// Error is an error that is safe and useful to show to the user. Wrapping it does not change what the user sees.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Hint tells the user what to do next.
	Hint string `json:"hint,omitempty"`
	// RetryAfter is how long to wait before a retry. It is zero unless the same request may succeed later.
	RetryAfter time.Duration `json:"-"`
}

// New returns an Error. The message should state the cause, and leave the remedy to WithHint.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint sets the advice on what to do next, and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// WithRetryAfter sets how long the client should wait before a retry, and returns e.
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

// Is reports whether the first Error in err's chain has any of the codes.
func Is(err error, codes ...Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, e.Code)
}

// From returns the first Error in err's chain. If there is none, it returns an Internal error with err's text.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: Internal, Message: err.Error()}
}

// IsOutOfSpace reports whether err was caused by a full disk. It matches on the text, because the error may have come
// from another process.
func IsOutOfSpace(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.Contains(text, "no space left on device") || strings.Contains(text, "disk quota exceeded")
}
