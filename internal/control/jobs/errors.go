package jobs

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// IsLost reports whether an error means that a job's work in a sandbox is gone, because the sandbox was deleted, has
// failed, or has gone back to an earlier state.
func IsLost(err error) bool {
	return errdefs.Is(err,
		errdefs.SandboxRestarted, errdefs.SandboxFailed, errdefs.SandboxNotFound, errdefs.CommandNotFound)
}

// IsRetryable reports whether the step that failed with an error may well succeed later.
func IsRetryable(err error) bool {
	return errors.Is(err, context.Canceled) ||
		errdefs.Is(err, errdefs.Unavailable, errdefs.StorageUnavailable, errdefs.KeyUnavailable) ||
		IsBlocked(err)
}

// IsBlocked reports whether a step has to wait for capacity, for a higher limit, or for someone to resume its sandbox.
func IsBlocked(err error) bool {
	return errdefs.Is(err, errdefs.SandboxPaused, errdefs.HostFull, errdefs.QuotaExceeded, errdefs.SpendCap)
}

// RetryableWrite turns the error of a database write into a retryable error, so that it delays a job instead of failing
// the job. what names the thing that was being written. A nil error stays nil.
func RetryableWrite(what string, err error) error {
	if err == nil {
		return nil
	}
	return errdefs.New(errdefs.Unavailable, "%s cannot be recorded: %v", what, err)
}
