package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

const (
	// lease is the lifetime that run keeps renewing, so that its sandbox goes even if run is killed.
	lease = 10 * paddock.Minute
	// unsavedLease is how long the sandbox is kept when it holds a result that could not be saved.
	unsavedLease = 24 * paddock.Hour
)

type runFlags struct {
	sandbox createFlags
	command commandFlags
	in, out []string
	force   bool
}

func (a *app) run() *cobra.Command {
	var flags runFlags
	cmd := a.command("run [flags] -- CMD...", "Run a command in a new sandbox, then delete it", 0, many,
		func(ctx context.Context, client *paddock.Client, _ []string) error {
			return a.runIn(ctx, client, &flags)
		})
	cmd.Long = cmd.Short + ". The output passes through, and the exit status is the command's.\n" + statusHelp
	cmd.Long += "\nOf `--out .`, or of a path that was also copied in, only what the command changed comes back.\n" +
		"If a file changed on both sides, yours stays, and the sandbox's is saved as NAME" + asideSuffix + "."
	cmd.Example = "  paddock run -- python3 -c 'print(6 * 7)'\n  paddock run --in report.py --in sales.csv --out report.md -- python3 report.py"
	cmd.Flags().StringArrayVar(&flags.in, "in", nil, "copy this `path` into the sandbox's home first")
	cmd.Flags().StringArrayVar(&flags.out, "out", nil, "copy this `path` back to the current folder afterwards")
	registerForce(cmd, &flags.force)
	flags.command.register(cmd)
	flags.sandbox.register(cmd.Flags(), true)
	cmd.Flags().SetInterspersed(false)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		return cmp.Or(flags.command.resolve(args), flags.sandbox.resolve(cmd, args), flags.checkPaths())
	}
	return cmd
}

// inName is the name that a local path has in the sandbox. For "." that is the home itself.
func inName(local string) string {
	if name := filepath.Base(local); name != ".." && name != "/" {
		return name
	}
	return "."
}

// outName is the name that a path of the sandbox has here.
func outName(remote string) string {
	if name := path.Base(remote); name != "~" {
		return inName(name)
	}
	return "."
}

func (f *runFlags) checkPaths() error {
	for _, local := range f.in {
		if _, err := os.Stat(local); err != nil {
			return localError("--in", err)
		}
	}
	for _, remote := range f.out {
		if err := archive.CheckOutsideGit(outName(remote)); err != nil && !f.force {
			return fmt.Errorf("--out %s: %w", remote, withForceHint(err))
		}
	}
	return cmp.Or(checkDistinct("--in", f.in, inName), checkDistinct("--out", f.out, outName))
}

func checkDistinct(flag string, paths []string, name func(string) string) error {
	seen := map[string]string{}
	for _, p := range paths {
		if other, ok := seen[name(p)]; ok && path.Clean(other) != path.Clean(p) {
			return usagef("%s %s and %[1]s %[3]s would both be copied to %q; name the folder that holds them", flag, other, p, name(p))
		}
		seen[name(p)] = p
	}
	return nil
}

func (a *app) runIn(ctx context.Context, client *paddock.Client, flags *runFlags) error {
	name := flags.sandbox.request.Name
	taken := fmt.Errorf("a sandbox is already named %q, and run would delete it; use `paddock exec %s`, or another name", name, name)
	if name != "" { // asked first, since a create would wake it
		if _, err := client.Sandbox(name).Info(ctx); err == nil {
			return taken
		}
	}
	leased := flags.sandbox.request.TTL == 0
	if leased {
		flags.sandbox.request.TTL = lease
		flags.sandbox.request.OnExpire = "delete"
	}
	// From here on neither a signal nor a closed pipe may end the process before the sandbox is deleted.
	surviveClosedPipes()
	setup, stop := interruptible(ctx)
	defer stop()
	box, err := flags.sandbox.create(setup, client)
	if name != "" && paddock.ErrorCode(err) == "conflict" {
		return fmt.Errorf("%w (%w)", taken, err)
	}
	if err != nil {
		return err
	}
	if !box.Created {
		return taken
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if leased {
		go renew(ctx, box)
	}
	copies, err := copyIn(setup, box, flags)
	if setup.Err() != nil {
		err = context.Cause(setup)
	}
	if err != nil {
		a.discard(ctx, box)
		return err
	}
	status := a.finish(a.attachTo(ctx, box, &flags.command, outputOf(ctx, copies)))
	unsaved, failure := a.saveOutputs(ctx, copies)
	if len(unsaved) == 0 {
		a.discard(ctx, box)
	} else {
		a.keepUnsaved(ctx, box, unsaved, leased && failure == exitOwnFailure)
	}
	if status == nil && failure != 0 {
		return failure
	}
	return status
}

// outputOf returns where the command prints. A command that has outputs to write outlives the reader of its streams.
func outputOf(ctx context.Context, copies *runCopies) paddock.StreamOptions {
	if len(copies.outputs) == 0 {
		return paddock.StreamOptions{Stdout: os.Stdout, Stderr: os.Stderr}
	}
	exist := func() bool { return copies.outputsExist(ctx) }
	return paddock.StreamOptions{
		Stdout: &drain{out: os.Stdout, hasResults: exist},
		Stderr: &drain{out: os.Stderr, hasResults: exist},
	}
}

// nothingToFetch are the codes of the failures after which keeping the sandbox would save nothing.
var nothingToFetch = []string{"file_not_found", "invalid_request", "sandbox_not_found", "sandbox_failed"}

// saveOutputs copies what it can, however the command ended. It returns the paths that the sandbox may hold and
// that were not saved, and the exit status for a copy that failed or was interrupted.
func (a *app) saveOutputs(ctx context.Context, copies *runCopies) (unsaved []string, failure exitStatus) {
	ctx, stop := interruptible(ctx)
	defer stop()
	for _, out := range copies.outputs {
		notes, err := copies.copyOut(ctx, out)
		for _, note := range notes {
			a.complain(errors.New(printable(note)))
		}
		if err == nil {
			continue
		}
		if signalled, ok := errors.AsType[exitStatus](context.Cause(ctx)); ok {
			failure = signalled
			err = errors.New("the copy was interrupted")
		} else {
			failure = exitOwnFailure
		}
		a.complain(fmt.Errorf("--out %s: %w", out.flag, withForceHint(err)))
		if !slices.Contains(nothingToFetch, paddock.ErrorCode(err)) {
			unsaved = append(unsaved, out.source)
		}
	}
	return unsaved, failure
}

// keepUnsaved says how to fetch the results that were not saved. With extend, the user gets a day to notice.
func (a *app) keepUnsaved(ctx context.Context, box *paddock.Sandbox, unsaved []string, extend bool) {
	until := "until it expires"
	if extend {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		_, err := box.Update(ctx, paddock.UpdateRequest{TTL: new(unsavedLease), Idle: new(paddock.Duration(0))})
		if err == nil {
			until = "for a day"
		}
	}
	for _, source := range unsaved {
		a.complain(fmt.Errorf("the sandbox is kept %s; fetch the result with `paddock cp %s DESTINATION`",
			until, shellQuote(box.ID+":"+source)))
	}
}

func renew(ctx context.Context, box *paddock.Sandbox) {
	for {
		select {
		case <-time.After(time.Minute):
			_, _ = box.Update(ctx, paddock.UpdateRequest{TTL: new(lease)}) // there are nine more chances
		case <-ctx.Done():
			return
		}
	}
}
