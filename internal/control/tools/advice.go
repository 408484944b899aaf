package tools

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// mistake is a failure that is already worded for the model.
type mistake string

func (m mistake) Error() string { return string(m) }

func mistakef(format string, args ...any) error { return mistake(fmt.Sprintf(format, args...)) }

// steps has the faults that a model can put right, each with a next step that it can take.
var steps = map[errdefs.Code]string{
	errdefs.Invalid:           "check the arguments",
	errdefs.TooLarge:          "send less at a time",
	errdefs.Conflict:          "look at the sandbox as it is now, and try again",
	errdefs.FileNotFound:      "look for it with list_files; a relative path starts from the home folder",
	errdefs.FileExists:        "choose another path",
	errdefs.PermissionDenied:  "choose another path, or use sudo in run_command",
	errdefs.DiskFull:          "remove files with run_command",
	errdefs.CommandNotFound:   "give the same sandbox as when it ran, or run it again",
	errdefs.CellNotFound:      "give the same sandbox as when it ran, or run it again",
	errdefs.OutputExpired:     "read from a later offset, or run it again with its output sent to a file",
	errdefs.LimitReached:      "wait for what is running, or kill some of it with run_command",
	errdefs.KernelUnavailable: "use run_command instead",
	errdefs.SnapshotNotFound:  "choose another snapshot",
	errdefs.Incompatible:      "choose another snapshot",
}

// forPeople matches a hint that takes the CLI or the API.
var forPeople = regexp.MustCompile("`paddock |--[a-z]|archive|stdin_open")

// advise words a failure for the model, unless it is one of the key, the sandbox or the server.
func advise(err error) (text string, ok bool) {
	if m, ok := errors.AsType[mistake](err); ok {
		return string(m), true
	}
	f := errdefs.From(err)
	step, ok := steps[f.Code]
	if (f.Code == errdefs.Invalid || f.Code == errdefs.KernelUnavailable) && f.Hint != "" && !forPeople.MatchString(f.Hint) {
		step = f.Hint
	}
	return fmt.Sprintf("Failed: %s; %s.", f.Message, step), ok
}
