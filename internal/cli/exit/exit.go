// Package exit defines how a CLI command finishes: its exit statuses, its usage errors and its handling of signals.
package exit

import (
	"errors"
	"fmt"
	"syscall"
)

// Status is an error that makes the CLI exit with that status and print no message.
type Status int

// The CLI's own exit statuses.
const (
	Failure Status = 1
	Usage   Status = 2
	Timeout Status = 124
	// PaddockFailure replaces Failure and Usage in commands that exit with another program's status, because programs
	// seldom use 125.
	PaddockFailure Status = 125
	Interrupted    Status = 130
	// BrokenPipe is what a shell reports for a program that wrote to a closed pipe.
	BrokenPipe = Status(128 + syscall.SIGPIPE)
)

func (s Status) Error() string { return fmt.Sprint("exit status ", int(s)) }

type usageError struct{ error }

// UsageError marks err as a mistake in the command line, which the CLI reports with a pointer to --help.
func UsageError(err error) error { return usageError{err} }

// Usagef formats a usage error.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// IsUsageError reports whether err comes from UsageError or Usagef.
func IsUsageError(err error) bool {
	_, ok := errors.AsType[usageError](err)
	return ok
}
