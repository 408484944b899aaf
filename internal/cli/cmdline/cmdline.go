// Package cmdline has the parts that the CLI's commands share for reading their arguments and flags.
package cmdline

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/exit"
)

// Section is a titled list of commands in the top-level help.
type Section struct {
	Title    string
	Commands []*cobra.Command
}

// Group makes cmd a command that only holds subcommands. It prints its help when given none, and fails with a usage
// error when given an unknown one.
func Group(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = runGroup
	cmd.AddCommand(subcommands...)
	return cmd
}

func runGroup(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.HelpFunc()(cmd, args)
		return nil
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return exit.Usagef("unknown command %q (did you mean %q?)", args[0], similar[0])
	}
	return exit.Usagef("unknown command %q", args[0])
}

// Between accepts from least to most arguments. Unlike cobra's validators, it fails with a usage error that shows the
// command's form.
func Between(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return exit.Usagef("wrong number of arguments: expected `%s %s`", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

// Exactly accepts n arguments.
func Exactly(n int) cobra.PositionalArgs { return Between(n, n) }

// AtLeast accepts n or more arguments.
func AtLeast(n int) cobra.PositionalArgs { return Between(n, math.MaxInt) }

// ArgOr returns the optional argument at index, or fallback if it was left out.
func ArgOr(args []string, index int, fallback string) string {
	if index < len(args) {
		return args[index]
	}
	return fallback
}

const forwardsStatusKey = "forwards-status"

// ForwardStatus marks cmd as a command that exits with another program's status. Its own failures then exit with
// exit.PaddockFailure, so that scripts can tell the two apart.
func ForwardStatus(cmd *cobra.Command) { cmd.Annotations = map[string]string{forwardsStatusKey: "yes"} }

// ForwardsStatus reports whether ForwardStatus has marked cmd.
func ForwardsStatus(cmd *cobra.Command) bool { return cmd.Annotations[forwardsStatusKey] != "" }

// LocalPathError rewords an error about a missing file to say that the path is on this machine, not in the sandbox. The
// origin is the flag or command that gave the path. Any other error, or nil, is returned unchanged.
func LocalPathError(origin string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %q does not exist on this machine; check the path", origin, pathErr.Path)
	}
	return err
}
