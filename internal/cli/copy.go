package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// place is one side of a copy. files is nil for this machine.
type place struct {
	files *paddock.Files
	path  string
}

// parsePlace reads ID:PATH as scp does: a colon after a slash is part of a local name.
func parsePlace(files func(ref string) *paddock.Files, arg string) place {
	ref, path, ok := strings.Cut(arg, ":")
	if !ok || ref == "" || strings.Contains(ref, "/") {
		return place{path: arg}
	}
	return place{files: files(ref), path: cmp.Or(path, ".")}
}

// receive is where a copy of something called name goes: inside p, if p is a folder.
func (p place) receive(ctx context.Context, name string) (string, error) {
	folder := strings.HasSuffix(p.path, "/")
	if !folder && p.files == nil {
		info, err := os.Stat(p.path)
		folder = err == nil && info.IsDir()
	} else if !folder {
		var err error
		if folder, err = p.files.IsDir(ctx, p.path); err != nil && paddock.ErrorCode(err) != "file_not_found" {
			return "", err
		}
	}
	if !folder {
		return p.path, nil
	}
	return strings.TrimSuffix(p.path, "/") + "/" + name, nil
}

func (a *app) copy() *cobra.Command {
	var user string
	var force bool
	cmd := a.command("cp SRC DST", "Copy a file or folder to, from or between sandboxes", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.copyArgs(ctx, args, filesAs(client, user), force,
			"neither side is in a sandbox; write that side as ID:PATH")
	})
	cmd.Long = cmd.Short + ". A side in a sandbox is ID:PATH, and - is stdin or stdout.\n" +
		"As with cp -r, a copy goes inside DST if that is a folder, and SRC/. is what SRC holds.\n" +
		"Existing files keep their modes. A copy to this machine that fails or is refused changes nothing."
	cmd.Example = "  paddock cp data.csv work:\n  paddock cp work:results ./results\n  paddock cp work:/etc/os-release -"
	cmd.Flags().StringVarP(&user, "user", "u", "", "whose rights apply in the sandbox (default user)")
	registerForce(cmd, &force)
	return cmd
}

func registerForce(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "allow writing into an existing .git on this machine")
}

func withForceHint(err error) error {
	if errors.Is(err, archive.ErrGitData) {
		return fmt.Errorf("%w; copy to a new folder and `git fetch` from there, or overwrite it with --force", err)
	}
	return err
}

// download holds signals back until the partial copy has been removed.
func download(ctx context.Context, from place, local string, force bool) error {
	if !archive.IsStream(local) { // a write to a pipe can block for good, and leaves nothing to remove
		var stop func()
		ctx, stop = interruptible(ctx)
		defer stop()
	}
	err := from.files.DownloadWith(ctx, from.path, local, paddock.DownloadOptions{Force: force})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return withForceHint(err)
}

func filesAs(client *paddock.Client, user string) func(ref string) *paddock.Files {
	return func(ref string) *paddock.Files { return client.Sandbox(ref).Files.As(user) }
}

func (a *app) copyArgs(
	ctx context.Context, args []string, files func(ref string) *paddock.Files, force bool, bothLocal string,
) error {
	from := parsePlace(files, args[0])
	to := parsePlace(files, args[1])
	if from.files == nil && to.files == nil {
		return usagef("%s", bothLocal)
	}
	return a.copyPlaces(ctx, from, to, force)
}

func (a *app) copyPlaces(ctx context.Context, from, to place, force bool) error {
	if to.files == nil && to.path == "-" {
		return printFile(ctx, from)
	}
	destination, err := copyBetween(ctx, from, to, force)
	if err != nil {
		return err
	}
	return a.print(map[string]string{"path": destination})
}

func printFile(ctx context.Context, from place) error {
	body, err := from.files.Open(ctx, from.path)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(os.Stdout, body)
	return err
}

func copyBetween(ctx context.Context, from, to place, force bool) (destination string, err error) {
	if from.files == nil && from.path == "-" {
		_, err := to.files.WriteFrom(ctx, to.path, os.Stdin, 0)
		return to.path, err
	}
	name := inName(from.path)
	if from.files != nil {
		name = outName(from.path)
	}
	if destination, err = to.receive(ctx, name); err != nil {
		return "", err
	}
	if to.files == nil {
		return destination, download(ctx, from, destination, force)
	}
	if from.files != nil {
		return destination, copyRemote(ctx, from, to.files, destination)
	}
	_, err = to.files.Upload(ctx, from.path, destination)
	return destination, localError("cp", err)
}

// copyRemote copies between two remote places by way of this machine, where it leaves nothing.
func copyRemote(ctx context.Context, from place, to *paddock.Files, destination string) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	temp, err := os.MkdirTemp("", "paddock-cp-")
	if err != nil {
		return err
	}
	defer archive.RemoveAll(temp) //nolint:errcheck // the copy's own outcome matters more
	staged := filepath.Join(temp, "copy")
	if err := download(ctx, from, staged, true); err != nil {
		return err
	}
	_, err = to.Upload(ctx, staged, destination)
	return err
}
