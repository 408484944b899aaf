package tools

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// modelError is a failure that the model can correct. Its text is already worded for the model.
type modelError string

func (e modelError) Error() string { return string(e) }

func modelErrorf(format string, args ...any) error { return modelError(fmt.Sprintf(format, args...)) }

// nextSteps has the error codes that a model can do something about, each with a step that its tools allow.
var nextSteps = map[errdefs.Code]string{
	errdefs.Invalid:           "check the arguments",
	errdefs.TooLarge:          "send less at a time",
	errdefs.Conflict:          "check the current state of the sandbox, and try again",
	errdefs.FileNotFound:      "look for it with list_files; a relative path starts from the home directory",
	errdefs.FileExists:        "choose another path",
	errdefs.PermissionDenied:  "choose another path, or use sudo in run_command",
	errdefs.DiskFull:          "remove files with run_command",
	errdefs.CommandNotFound:   "give the sandbox that it ran in, or run it again",
	errdefs.CellNotFound:      "give the sandbox that it ran in, or run it again",
	errdefs.OutputExpired:     "read from a later offset, or run it again with its output redirected to a file",
	errdefs.LimitReached:      "wait for running commands to finish, or kill some of them with run_command",
	errdefs.KernelUnavailable: "use run_command instead",
	errdefs.SnapshotNotFound:  "choose another snapshot",
	errdefs.Incompatible:      "choose another snapshot",
}

// needsCLIOrAPI matches a hint that a model cannot follow with its tools.
var needsCLIOrAPI = regexp.MustCompile("`paddock |--[a-z]|archive|stdin_open")

// explainToModel words an error for the model. correctable is false if the model can do nothing about the error,
// because the problem is with the API key, the sandbox or the server.
func explainToModel(err error) (explanation string, correctable bool) {
	if worded, ok := errors.AsType[modelError](err); ok {
		return string(worded), true
	}
	failure := errdefs.From(err)
	nextStep, ok := nextSteps[failure.Code]
	if !ok {
		return "", false
	}

	// These two codes have many causes, so the error's own hint says more than a general step can.
	hintIsBetter := failure.Code == errdefs.Invalid || failure.Code == errdefs.KernelUnavailable
	if hintIsBetter && failure.Hint != "" && !needsCLIOrAPI.MatchString(failure.Hint) {
		nextStep = failure.Hint
	}
	return fmt.Sprintf("Failed: %s; %s.", failure.Message, nextStep), true
}
