package tools

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/paddock-run/paddock/internal/fault"
)

// mistake is a failure that is already worded for the model.
type mistake string

func (m mistake) Error() string { return string(m) }

func mistakef(format string, args ...any) error { return mistake(fmt.Sprintf(format, args...)) }

// steps has the faults that a model can put right, each with a next step that it can take.
var steps = map[fault.Code]string{
	fault.Invalid:           "check the arguments",
	fault.TooLarge:          "send less at a time",
	fault.Conflict:          "look at the sandbox as it is now, and try again",
	fault.FileNotFound:      "look for it with list_files; a relative path starts from the home folder",
	fault.FileExists:        "choose another path",
	fault.PermissionDenied:  "choose another path, or use sudo in run_command",
	fault.DiskFull:          "remove files with run_command",
	fault.CommandNotFound:   "give the same sandbox as when it ran, or run it again",
	fault.CellNotFound:      "give the same sandbox as when it ran, or run it again",
	fault.OutputExpired:     "read from a later offset, or run it again with its output sent to a file",
	fault.LimitReached:      "wait for what is running, or kill some of it with run_command",
	fault.KernelUnavailable: "use run_command instead",
	fault.SnapshotNotFound:  "choose another snapshot",
	fault.Incompatible:      "choose another snapshot",
}

// forPeople matches a hint that takes the CLI or the API.
var forPeople = regexp.MustCompile("`paddock |--[a-z]|archive|stdin_open")

// advise words a failure for the model, unless it is one of the key, the sandbox or the server.
func advise(err error) (text string, ok bool) {
	if m, ok := errors.AsType[mistake](err); ok {
		return string(m), true
	}
	f := fault.Of(err)
	step, ok := steps[f.Code]
	if (f.Code == fault.Invalid || f.Code == fault.KernelUnavailable) && f.Hint != "" && !forPeople.MatchString(f.Hint) {
		step = f.Hint
	}
	return fmt.Sprintf("Failed: %s; %s.", f.Message, step), ok
}
