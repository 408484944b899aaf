package sandboxes

import (
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// EndedError explains to a caller why a sandbox that has failed or been deleted cannot be used.
func EndedError(box *sandbox.Sandbox) error {
	if box.State != sandbox.Failed {
		return deletedError(box)
	}
	if box.Failure.Reason == sandbox.CloneFailed {
		return errdefs.New(errdefs.CloneFailed, "%s", box.Failure.Message).
			WithHint("check the URL and the ref; a private repository needs a secret whose scope covers it")
	}
	// A failure that caused the deletion tells the caller more than the deletion does.
	if !box.Deleted() || box.Ephemeral || NeverStarted(box) {
		return FailedError(box)
	}
	return deletedError(box)
}

// NeverStarted reports whether a sandbox failed during the call that was to create it.
func NeverStarted(box *sandbox.Sandbox) bool {
	if box.Failure == nil {
		return false
	}
	return box.Failure.Reason == sandbox.StartFailed || box.Failure.Reason == sandbox.StartTimeout
}

func deletedError(box *sandbox.Sandbox) error {
	why := ""
	if box.Expired(box.DeletedAt) {
		why = ", when its lifetime ended"
	}
	when := box.DeletedAt.Format(time.RFC3339)
	return errdefs.New(errdefs.SandboxNotFound, "the sandbox %s was deleted at %s%s", box.ID, when, why).
		WithHint("create a new sandbox")
}

// FailedError explains why a sandbox has failed, and what the user can do.
func FailedError(box *sandbox.Sandbox) error {
	failure := box.Failure
	if failure == nil {
		failure = &sandbox.Failure{Reason: sandbox.Crashed}
	}
	hint := "delete it, and create a new sandbox"
	switch failure.Reason {
	case sandbox.StartFailed:
		hint = "run `paddock doctor` on the server's host"
	case sandbox.StartTimeout:
		hint = "check the template's start and ready commands, or raise the server's --start-timeout"
	case sandbox.OutOfMemory:
		hint = "delete it, and create a sandbox with more memory"
	}
	if box.Head != "" && !box.Ephemeral && !box.Deleted() {
		hint = "`paddock resume` takes it back to its newest snapshot; or " + hint
	}
	err := errdefs.New(errdefs.SandboxFailed,
		"the sandbox %s has failed (%s): %s", box.ID, failure.Reason, failure.Message)
	return err.WithHint("%s", hint)
}

// RestartedError explains how a sandbox has lost what it was doing in an earlier epoch.
func RestartedError(latest *sandbox.Sandbox, epoch int64) error {
	if latest.Failure != nil {
		return errdefs.New(errdefs.SandboxRestarted, "the sandbox was stopped: %s", latest.Failure.Message).
			WithHint("it goes back to its newest snapshot when it next starts")
	}
	if latest.Recovery != nil && latest.Recovery.Epoch > epoch {
		return errdefs.New(errdefs.SandboxRestarted, "%s", latest.Recovery.Describe()).
			WithHint("check the sandbox's files, and repeat the work that is missing")
	}
	return errdefs.New(errdefs.SandboxRestarted,
		"the sandbox was rewound, or resumed without its processes, while the call was under way").
		WithHint("check the sandbox's present state before you repeat the call")
}

// WentBackSince reports whether a sandbox has been rewound, or has recovered from a snapshot, since an epoch.
func WentBackSince(box *sandbox.Sandbox, epoch int64) bool {
	return box.Timeline > epoch || box.Recovery != nil && box.Recovery.Epoch > epoch
}
