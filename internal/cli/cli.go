// Package cli is the paddock command line. Results go to stdout, and progress and errors go to stderr.
//
// The commands are in two packages. Those in clientcmd call the API through the Go SDK, like any other client. Those in
// servercmd run or examine a server on this machine, and read its configuration through package settings. Both build on
// cmdline (arguments and flags), output (printing), exit (statuses and signals) and localserver (starting a server on
// demand). Packages buildsource, runfiles and taskfile handle the local files of `template build`, `run` and
// `batch run`.
package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/clientcmd"
	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/cli/servercmd"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Main runs the command in os.Args and returns the process's exit status.
func Main(version string) int {
	out := &output.Printer{}
	cmd, err := newRootCommand(out, version).ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	return int(reportFailure(out, cmd, err))
}

// reportFailure prints the error that cmd returned, and chooses the exit status.
func reportFailure(out *output.Printer, cmd *cobra.Command, err error) exit.Status {
	// The warning that a cancelled call left a sandbox behind is printed even when the exit is otherwise silent.
	if errors.Is(err, paddock.ErrNotUndone) {
		out.Error(paddock.ErrNotUndone)
	}
	if status, ok := errors.AsType[exit.Status](err); ok {
		return status
	}

	status := exit.Failure
	if exit.IsUsageError(err) {
		status = exit.Usage
		err = fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	}
	if cmdline.ForwardsStatus(cmd) {
		status = exit.PaddockFailure
	}
	out.Error(err)
	return status
}

func newRootCommand(out *output.Printer, version string) *cobra.Command {
	cobra.EnableCommandSorting = false // list commands in the order in which they are added

	root := cmdline.Group(&cobra.Command{
		Use:   "paddock",
		Short: "Disposable Linux computers for AI agents",
		Long: `Paddock runs untrusted code and coding agents in sandboxes: isolated Linux computers that you
can pause, fork and rewind.

To use a remote server, set PADDOCK_URL and PADDOCK_API_KEY. If neither is set, the first command
starts a server on this machine. Wherever a command takes a sandbox's ID, its name works too.`,
		Example: `  paddock run -- python3 -c 'print(6 * 7)'
  paddock create --name work --allow pypi
  paddock exec work -- pip install requests`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.PersistentFlags().BoolVar(&out.JSON, "json", false, "print results as JSON")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exit.UsageError(err) })

	for _, section := range append(clientcmd.Sections(out, version), servercmd.Section(out, version)) {
		root.AddGroup(&cobra.Group{ID: section.Title, Title: section.Title})
		for _, cmd := range section.Commands {
			cmd.GroupID = section.Title
			root.AddCommand(cmd)
			if cmd.Name() == "template" {
				cmd.AddCommand(servercmd.NewTemplateUploadCommand())
			}
		}
	}
	root.AddCommand(servercmd.PodCommands()...)
	return root
}
