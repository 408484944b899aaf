package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// lease is the lifetime that run keeps renewing, so that its sandbox goes even if run is killed.
const lease = 10 * paddock.Minute

type runFlags struct {
	sandbox createFlags
	command commandFlags
	in, out []string
}

func (a *app) run() *cobra.Command {
	var flags runFlags
	cmd := a.command("run [flags] -- CMD...", "Run a command in a new sandbox, then delete it", 0, many,
		func(ctx context.Context, client *paddock.Client, _ []string) error {
			return a.runIn(ctx, client, &flags)
		})
	cmd.Long = cmd.Short + ". The output passes through, and the exit status is the command's.\n" + statusHelp
	cmd.Example = "  paddock run -- python3 -c 'print(6 * 7)'\n  paddock run --in report.py --in sales.csv --out report.md -- python3 report.py"
	cmd.Flags().StringArrayVar(&flags.in, "in", nil, "copy this `path` into the sandbox's home first")
	cmd.Flags().StringArrayVar(&flags.out, "out", nil, "copy this `path` back to the current folder afterwards")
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

// interruptible returns a context that a signal ends, with that signal's exit status as the cause.
func interruptible(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endingSignals...)
	go func() {
		select {
		case received := <-signals:
			cancel(exitStatus(128 + received.(syscall.Signal))) //nolint:errcheck // on Linux it is
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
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
		flags.sandbox.request.TTL, flags.sandbox.request.OnExpire = lease, "delete"
	}
	box, err := flags.sandbox.create(ctx, client)
	if err == nil && !box.Created {
		return taken
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if leased {
		go renew(ctx, box)
	}
	// From here on a signal must not end the process before the sandbox is deleted.
	setup, stop := interruptible(ctx)
	defer stop()
	keep := false
	defer func() {
		if keep {
			return
		}
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if err := box.Delete(limited); err != nil {
			a.complain(fmt.Errorf("cannot delete %s, which will expire by itself: %w", box.ID, err))
		}
	}()
	for _, local := range flags.in {
		if _, err := box.Files.Upload(setup, local, inName(local)); err != nil {
			return fmt.Errorf("--in %s: %w", local, err)
		}
	}
	ended, err := a.attach(ctx, box, &flags.command)
	if err != nil {
		return err
	}
	status := a.finish(ended, nil)
	var failed bool
	if failed, keep = a.copyOut(ctx, box, flags); failed && status == nil {
		return exitStatus(exitOwnFailure)
	}
	return status
}

// copyOut copies what it can, even after a command that failed. If a result
// exists and could not be saved, the sandbox must be kept, so that it is not lost.
func (a *app) copyOut(ctx context.Context, box *paddock.Sandbox, flags *runFlags) (failed, keep bool) {
	ctx, stop := interruptible(ctx)
	defer stop()
	files := box.Files.As(flags.command.request.User)
	for _, remote := range flags.out {
		source := remote
		if cwd := flags.command.request.Cwd; cwd != "" && !path.IsAbs(remote) && !strings.HasPrefix(remote, "~") {
			source = cwd + "/" + remote
		}
		err := files.Download(ctx, source, outName(remote))
		if err == nil {
			continue
		}
		failed = true
		a.complain(fmt.Errorf("--out %s: %w", remote, err))
		if _, local := errors.AsType[*fs.PathError](err); local || paddock.ErrorCode(err) == "permission_denied" {
			keep = true
			a.complain(fmt.Errorf("the sandbox is kept until it expires; fetch the result with `paddock cp %s:%s DESTINATION`", box.ID, source))
		}
	}
	return failed, keep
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
