package clientcmd

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/cli/runfiles"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

func newCopyCommand(out *output.Printer) *cobra.Command {
	var user string
	var force bool
	cmd := &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy a file or directory to, from or between sandboxes",
		Long: `Copy a file or directory to, from or between sandboxes. Write a path in a sandbox as ID:PATH, and
stdin or stdout as -.

As with cp -r, the copy goes inside DST if DST is a directory, and SRC/. means the contents of SRC.
Files that already exist keep their permissions. A download that fails or is refused changes nothing
on this machine.`,
		Example: `  paddock cp data.csv work:
  paddock cp work:results ./results
  paddock cp work:/etc/os-release -`,
		Args: cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			from := parseLocation(sandboxFiles(client, user), args[0])
			to := parseLocation(sandboxFiles(client, user), args[1])
			if from.isLocal() && to.isLocal() {
				return exit.Usagef("neither path is in a sandbox; write a sandbox's path as ID:PATH")
			}
			return copyAndReport(ctx, out, from, to, force)
		}),
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", `the user whose permissions apply in the sandbox (default "user")`)
	registerForceFlag(cmd.Flags(), &force)
	return cmd
}

func registerForceFlag(flags *pflag.FlagSet, force *bool) {
	flags.BoolVar(force, "force", false, "allow writing into an existing .git directory on this machine")
}

// location is the source or destination of a copy.
type location struct {
	// files is the sandbox, volume or snapshot that holds the path. It is nil for a path on this machine.
	files *paddock.Files
	path  string
}

// fileOpener returns the files of the sandbox or volume with the given name or ID.
type fileOpener func(ref string) *paddock.Files

func sandboxFiles(client *paddock.Client, user string) fileOpener {
	return func(ref string) *paddock.Files { return client.Sandbox(ref).Files.As(user) }
}

// parseLocation reads REF:PATH or a local path. As in scp, a colon that follows a slash is part of a local name.
func parseLocation(open fileOpener, arg string) location {
	ref, path, ok := strings.Cut(arg, ":")
	if !ok || ref == "" || strings.Contains(ref, "/") {
		return location{path: arg}
	}
	return location{files: open(ref), path: cmp.Or(path, ".")}
}

func (l location) isLocal() bool { return l.files == nil }

// isStandardStream reports whether the location is stdin or stdout.
func (l location) isStandardStream() bool { return l.isLocal() && l.path == "-" }

// isDirectory reports whether the location is a directory, or is written as one.
func (l location) isDirectory(ctx context.Context) (bool, error) {
	if strings.HasSuffix(l.path, "/") {
		return true, nil
	}
	if l.isLocal() {
		info, err := os.Stat(l.path)
		return err == nil && info.IsDir(), nil
	}

	isDir, err := l.files.IsDir(ctx, l.path)
	if paddock.ErrorCode(err) == "file_not_found" {
		return false, nil
	}
	return isDir, err
}

// baseName returns the name that a copy of the location gets inside a directory.
func (l location) baseName() string {
	if l.isLocal() {
		return runfiles.SandboxName(l.path)
	}
	return runfiles.LocalName(l.path)
}

// copyAndReport copies between two locations, of which at most one is local. In JSON mode it prints the path written.
func copyAndReport(ctx context.Context, out *output.Printer, from, to location, force bool) error {
	if to.isStandardStream() {
		return printFile(ctx, from)
	}

	if !from.isStandardStream() {
		intoDirectory, err := to.isDirectory(ctx)
		if err != nil {
			return err
		}
		if intoDirectory {
			to.path = strings.TrimSuffix(to.path, "/") + "/" + from.baseName()
		}
	}
	if err := copyTo(ctx, from, to, force); err != nil {
		return err
	}
	return out.Result(map[string]string{"path": to.path})
}

// copyTo copies from to exactly the path of to.
func copyTo(ctx context.Context, from, to location, force bool) error {
	switch {
	case from.isStandardStream():
		_, err := to.files.WriteFrom(ctx, to.path, os.Stdin, 0)
		return err
	case from.isLocal():
		_, err := to.files.Upload(ctx, from.path, to.path)
		return cmdline.LocalPathError("cp", err)
	case to.isLocal():
		return download(ctx, from, to.path, force)
	default:
		return copyBetweenRemotes(ctx, from, to)
	}
}

func printFile(ctx context.Context, from location) error {
	body, err := from.files.Open(ctx, from.path)
	if err != nil {
		return err
	}
	defer body.Close()
	return output.CopyToStdout(body)
}

// download copies to this machine. After a signal it removes the partial copy before it returns.
func download(ctx context.Context, from location, localPath string, force bool) error {
	// Signals are left alone for a pipe, where a write can block for ever and there is nothing to remove.
	if !archive.IsStream(localPath) {
		var stop func()
		ctx, stop = exit.Interruptible(ctx)
		defer stop()
	}

	err := from.files.DownloadWith(ctx, from.path, localPath, paddock.DownloadOptions{Force: force})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return runfiles.WithForceHint(err)
}

// copyBetweenRemotes copies through a temporary directory on this machine, which it removes even after a signal.
func copyBetweenRemotes(ctx context.Context, from, to location) error {
	ctx, stop := exit.Interruptible(ctx)
	defer stop()
	tempDir, err := os.MkdirTemp("", "paddock-cp-")
	if err != nil {
		return err
	}
	defer archive.RemoveAll(tempDir) //nolint:errcheck // the copy's own outcome matters more

	staged := filepath.Join(tempDir, "copy")
	if err := download(ctx, from, staged, true); err != nil {
		return err
	}
	_, err = to.files.Upload(ctx, staged, to.path)
	return err
}
