package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/cli/runfiles"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// runTTL is the lifetime of a run's sandbox. The run renews it every runRenewInterval, so the sandbox is deleted
	// even if this process is killed.
	runTTL           = 10 * paddock.Minute
	runRenewInterval = time.Minute
	// unsavedTTL is how long the sandbox is kept when it holds an output that could not be copied back.
	unsavedTTL = 24 * paddock.Hour
)

type runFlags struct {
	sandbox createFlags
	command commandFlags
	files   runfiles.Options
}

func newRunCommand(out *output.Printer) *cobra.Command {
	var options runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run a command in a new sandbox, then delete the sandbox",
		Long: `Run a command in a new sandbox, stream its output, then delete the sandbox.

Use --in and --out to copy files in and out. For "--out .", and for a path that was also copied in,
only what the command changed is copied back. If a file changed both here and in the sandbox, yours is
kept and the sandbox's is saved as NAME` + runfiles.ConflictSuffix + ".\n\n" + commandStatusHelp,
		Example: `  paddock run -- python3 -c 'print(6 * 7)'
  paddock run --in report.py --in sales.csv --out report.md -- python3 report.py`,
		Args:    cmdline.AtLeast(0),
		PreRunE: options.resolve,
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			return runInNewSandbox(ctx, client, out, &options)
		}),
	}

	flags := cmd.Flags()
	flags.StringArrayVar(&options.files.Inputs, "in", nil, "copy this local `path` into the sandbox's home first")
	flags.StringArrayVar(&options.files.Outputs, "out", nil, "copy this `path` back to the current directory afterwards")
	registerForceFlag(flags, &options.files.Force)
	options.command.register(cmd)
	options.sandbox.register(flags, true)
	flags.SetInterspersed(false) // everything after the command's name belongs to the command
	return cmd
}

func (f *runFlags) resolve(cmd *cobra.Command, args []string) error {
	if err := f.command.resolve(args); err != nil {
		return err
	}
	if err := f.sandbox.resolve(cmd, args); err != nil {
		return err
	}
	f.files.User = f.command.request.User
	f.files.Cwd = f.command.request.Cwd
	return f.files.Validate()
}

func runInNewSandbox(ctx context.Context, client *paddock.Client, out *output.Printer, options *runFlags) error {
	req := options.sandbox.request
	// The name is looked up first, because a create with that name would resume the existing sandbox.
	if req.Name != "" {
		if _, err := client.Sandbox(req.Name).Info(ctx); err == nil {
			return nameTakenError(req.Name)
		}
	}
	managesTTL := req.TTL == 0
	if managesTTL {
		req.TTL = runTTL
		req.OnExpire = "delete"
	}

	// From here on, neither a signal nor a closed pipe may kill this process before it has deleted the sandbox.
	exit.SurviveClosedPipes()
	setupCtx, stop := exit.Interruptible(ctx)
	defer stop()
	box, err := createUnusedSandbox(setupCtx, client, req)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if managesTTL {
		go renewLifetime(ctx, box)
	}

	transfer, err := runfiles.CopyIn(setupCtx, box, options.files)
	if setupCtx.Err() != nil {
		err = context.Cause(setupCtx)
	}
	if err != nil {
		cleanUpSandbox(ctx, out, box)
		return err
	}

	commandErr := runAttached(ctx, out, box, &options.command, runStreams(ctx, transfer))
	unsaved, copyStatus := copyOutputs(ctx, out, transfer)
	if len(unsaved) == 0 {
		cleanUpSandbox(ctx, out, box)
	} else {
		keepForUnsaved(ctx, out, box, unsaved, managesTTL && copyStatus == exit.PaddockFailure)
	}

	if commandErr == nil && copyStatus != 0 {
		return copyStatus
	}
	return commandErr
}

// createUnusedSandbox fails rather than return an existing sandbox with the same name, which the run would delete.
func createUnusedSandbox(
	ctx context.Context, client *paddock.Client, req paddock.CreateRequest,
) (*paddock.Sandbox, error) {
	box, err := createSandbox(ctx, client, req)
	if req.Name != "" && paddock.ErrorCode(err) == "conflict" {
		return nil, fmt.Errorf("%w (%w)", nameTakenError(req.Name), err)
	}
	if err != nil {
		return nil, err
	}
	if !box.Created {
		return nil, nameTakenError(req.Name)
	}
	return box, nil
}

func nameTakenError(name string) error {
	return fmt.Errorf("a sandbox is already named %q, and run would delete it; use `paddock exec %[1]s` or another name",
		name)
}

func renewLifetime(ctx context.Context, box *paddock.Sandbox) {
	for {
		select {
		case <-time.After(runRenewInterval):
			// After a failure there are nine more tries before the sandbox expires.
			_, _ = box.Update(ctx, paddock.UpdateRequest{TTL: new(runTTL)})
		case <-ctx.Done():
			return
		}
	}
}

// runStreams returns where the command's output goes. A command with outputs to write keeps running when the reader of
// its streams goes away.
func runStreams(ctx context.Context, transfer *runfiles.Transfer) paddock.StreamOptions {
	if len(transfer.Outputs) == 0 {
		return standardStreams()
	}
	outputsExist := func() bool { return transfer.OutputsExist(ctx) }
	return paddock.StreamOptions{
		Stdout: output.Drain(os.Stdout, outputsExist),
		Stderr: output.Drain(os.Stderr, outputsExist),
	}
}

// unrecoverableCodes are the API errors after which keeping the sandbox would not help to fetch an output.
var unrecoverableCodes = []string{"file_not_found", "invalid_request", "sandbox_not_found", "sandbox_failed"}

// copyOutputs copies back as many outputs as it can, whether or not the command succeeded. It returns the paths that
// were not copied but may still be in the sandbox, and an exit status that is 0 if every copy succeeded.
func copyOutputs(
	ctx context.Context, out *output.Printer, transfer *runfiles.Transfer,
) (unsaved []string, status exit.Status) {
	ctx, stop := exit.Interruptible(ctx)
	defer stop()

	for _, wanted := range transfer.Outputs {
		warnings, err := transfer.CopyOut(ctx, wanted)
		for _, warning := range warnings {
			out.Error(errors.New(output.Printable(warning)))
		}
		if err == nil {
			continue
		}

		status = exit.PaddockFailure
		if signaled, ok := errors.AsType[exit.Status](context.Cause(ctx)); ok {
			status = signaled
			err = errors.New("the copy was interrupted")
		}
		out.Error(fmt.Errorf("--out %s: %w", wanted.Arg, runfiles.WithForceHint(err)))
		if !slices.Contains(unrecoverableCodes, paddock.ErrorCode(err)) {
			unsaved = append(unsaved, wanted.Source)
		}
	}
	return unsaved, status
}

// keepForUnsaved tells the user how to fetch the outputs that were not copied. With extend, it also gives the user a
// day to notice.
func keepForUnsaved(ctx context.Context, out *output.Printer, box *paddock.Sandbox, unsaved []string, extend bool) {
	howLong := "until it expires"
	if extend {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		update := paddock.UpdateRequest{TTL: new(unsavedTTL), Idle: new(paddock.Duration(0))}
		if _, err := box.Update(ctx, update); err == nil {
			howLong = "for a day"
		}
	}

	for _, path := range unsaved {
		source := output.ShellQuote(box.ID + ":" + path)
		out.Error(fmt.Errorf("the sandbox is kept %s; fetch the result with `paddock cp %s DESTINATION`", howLong, source))
	}
}
