// Package clientcmd has the CLI commands that call a server's API. They use the Go SDK like any other client.
//
// Each file is named after the command that it defines: key.go has `paddock key` and its subcommands. A file whose name
// ends in _flags.go has flags that several commands share.
package clientcmd

import (
	"context"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/localserver"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Sections returns the commands, grouped as the top-level help lists them.
func Sections(out *output.Printer, version string) []cmdline.Section {
	sections := []cmdline.Section{
		section("Manage sandboxes:",
			newRunCommand(out), newCreateCommand(out), newListCommand(out), newShowCommand(out),
			newExtendCommand(out), newRemoveCommand(out)),
		section("Work inside a sandbox:",
			newExecCommand(out), newCodeCommand(out), newContextCommand(out), newShellCommand(out),
			newPsCommand(out), newLogsCommand(out), newKillCommand(out), newCopyCommand(out),
			newFilesCommand(out), newMCPCommand(version)),
		section("Run agents and batches, and track their cost:",
			newAgentCommand(out), newBatchCommand(out), newGPUCommand(out), newUsageCommand(out), newQuotaCommand(out)),
		section("Manage templates and volumes:",
			newTemplateCommand(out), newVolumeCommand(out)),
		section("Pause, fork, rewind and undo:",
			newPauseCommand(out), newResumeCommand(out), newForkCommand(out), newRewindCommand(out),
			newSnapshotCommand(out), newStepsCommand(out), newChangesCommand(out), newUndoCommand(out)),
		section("Control the network, secrets and the audit log:",
			newNetCommand(out), newSecretCommand(out), newPortCommand(out), newAuditCommand(out), newWebhookCommand(out)),
		section("Administer a server:",
			newDashboardCommand(out), newEnvCommand(out), newKeyCommand(out), newTeamCommand(out), newStorageCommand(out)),
	}
	for _, s := range sections {
		addSandboxCompletion(s.Commands)
	}
	return sections
}

func section(title string, commands ...*cobra.Command) cmdline.Section {
	return cmdline.Section{Title: title, Commands: commands}
}

// withClient makes a cobra RunE function that connects to the server and then calls run. Connecting may start a server,
// so a command that can check its command line without one does so in PreRunE.
func withClient(run func(context.Context, *paddock.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := localserver.Connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), client, args)
	}
}

// forEachArg calls action for every argument, several at a time, and reports each failure without stopping. In JSON
// mode it prints the arguments that succeeded.
func forEachArg(out *output.Printer, args []string, action func(arg string) error) error {
	const concurrency = 8
	var group errgroup.Group
	group.SetLimit(concurrency)
	errs := make([]error, len(args))
	for i, arg := range args {
		group.Go(func() error {
			errs[i] = action(arg)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs

	succeeded := []string{}
	for i, err := range errs {
		if err != nil {
			out.Error(err)
			continue
		}
		succeeded = append(succeeded, args[i])
	}
	if err := out.Result(succeeded); err != nil {
		return err
	}
	if len(succeeded) < len(args) {
		return exit.Failure
	}
	return nil
}

// onInterrupt calls cancel at the first signal on interrupts, and lets a second Ctrl-C kill this process.
func onInterrupt(interrupts chan os.Signal, cancel func()) {
	go func() {
		<-interrupts
		signal.Stop(interrupts)
		cancel()
	}()
}

// catchInterrupts starts catching Ctrl-C. Calling it before starting some work, and onInterrupt afterwards, leaves no
// moment at which Ctrl-C would exit without cancelling that work.
func catchInterrupts() chan os.Signal {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	return interrupts
}

// humanize turns an API constant such as timed_out into words.
func humanize(constant string) string { return strings.ReplaceAll(constant, "_", " ") }

// oneLine joins the words of text with single spaces.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
