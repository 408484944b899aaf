package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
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
	cmd := a.command("cp SRC DST", "Copy a file or folder to, from or between sandboxes", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.copyArgs(ctx, args, filesAs(client, user), "neither side is in a sandbox; write that side as ID:PATH")
	})
	cmd.Long = cmd.Short + ". A side in a sandbox is ID:PATH, and - is stdin or stdout.\n" +
		"As with cp -r, a copy goes inside DST if that is a folder, and SRC/. is what SRC holds."
	cmd.Example = "  paddock cp data.csv work:\n  paddock cp work:results ./results\n  paddock cp work:/etc/os-release -"
	cmd.Flags().StringVarP(&user, "user", "u", "", "whose rights apply in the sandbox (default user)")
	return cmd
}

func filesAs(client *paddock.Client, user string) func(ref string) *paddock.Files {
	return func(ref string) *paddock.Files { return client.Sandbox(ref).Files.As(user) }
}

func (a *app) copyArgs(ctx context.Context, args []string, files func(ref string) *paddock.Files, bothLocal string) error {
	from, to := parsePlace(files, args[0]), parsePlace(files, args[1])
	if from.files == nil && to.files == nil {
		return usagef("%s", bothLocal)
	}
	if to.files == nil && to.path == "-" {
		return printFile(ctx, from)
	}
	destination, err := copyBetween(ctx, from, to)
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

func copyBetween(ctx context.Context, from, to place) (destination string, err error) {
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
		return destination, from.files.Download(ctx, from.path, destination)
	}
	if from.files != nil {
		temp, err := os.MkdirTemp("", "paddock-cp-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(temp)
		staged := filepath.Join(temp, "copy")
		if err := from.files.Download(ctx, from.path, staged); err != nil {
			return "", err
		}
		from.path = staged
	}
	_, err = to.files.Upload(ctx, from.path, destination)
	return destination, localError("cp", err)
}
