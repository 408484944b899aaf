package clientcmd

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const watchCloseTimeout = 2 * time.Second

// filesGroup has what the subcommands of `paddock files` share.
type filesGroup struct {
	out  *output.Printer
	user string
}

func newFilesCommand(out *output.Printer) *cobra.Command {
	g := &filesGroup{out: out}
	cmd := cmdline.Group(&cobra.Command{Use: "files", Short: "List, move, remove and watch a sandbox's files"},
		g.newListCommand(),
		g.newStatCommand(),
		g.newMkdirCommand(),
		g.newChmodCommand(),
		g.newMoveCommand(),
		g.newRemoveCommand(),
		g.newWatchCommand(),
	)
	cmd.PersistentFlags().StringVarP(&g.user, "user", "u", "", `the user whose permissions apply (default "user")`)
	return cmd
}

// files accesses a sandbox's files as the --user.
func (g *filesGroup) files(client *paddock.Client, ref string) *paddock.Files {
	return client.Sandbox(ref).Files.As(g.user)
}

func (g *filesGroup) newListCommand() *cobra.Command {
	var depth int
	cmd := &cobra.Command{
		Use:   "ls ID [PATH]",
		Short: "List a directory",
		Args:  cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return listDirectory(ctx, g.out, g.files(client, args[0]), cmdline.ArgOr(args, 1, "."), depth)
		}),
	}
	cmd.Flags().IntVar(&depth, "depth", 1, "how many levels of directories to list")
	return cmd
}

func listDirectory(ctx context.Context, out *output.Printer, files *paddock.Files, path string, depth int) error {
	entries, err := files.List(ctx, path, depth)
	if err != nil {
		return err
	}
	return output.List(out, entries, "MODE OWNER GROUP SIZE MODIFIED PATH", entryRow)
}

func entryRow(entry paddock.Entry) []string {
	name := entry.Path
	switch entry.Type {
	case paddock.TypeDirectory:
		name += "/"
	case paddock.TypeSymlink:
		name += " -> " + entry.LinkTarget
	}
	return []string{
		entry.Mode.String(), entry.Owner, entry.Group, fmt.Sprint(entry.Size), output.LocalTime(entry.ModifiedAt), name,
	}
}

func (g *filesGroup) newStatCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stat ID PATH",
		Short: "Show a file's permissions, owner, size and modification time",
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			entry, err := g.files(client, args[0]).Stat(ctx, args[1])
			if err != nil {
				return err
			}
			return g.out.Table(entry, [][]string{entryRow(*entry)})
		}),
	}
}

func (g *filesGroup) newMkdirCommand() *cobra.Command {
	var mode paddock.Mode
	cmd := &cobra.Command{
		Use:   "mkdir ID PATH",
		Short: "Create a directory and any missing parents",
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			entry, err := g.files(client, args[0]).Mkdir(ctx, args[1], mode)
			if err != nil {
				return err
			}
			return g.out.Result(entry)
		}),
	}
	cmd.Flags().VarP(cmdline.Mode(&mode), "mode", "m", "the directory's permissions, in octal (default 755)")
	return cmd
}

func (g *filesGroup) newChmodCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "chmod ID MODE PATH",
		Short:   "Set a file's permissions, in octal",
		Example: "  paddock files chmod work 755 build.sh",
		Args:    cmdline.Exactly(3),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var mode paddock.Mode
			if err := mode.UnmarshalText([]byte(args[1])); err != nil {
				return exit.UsageError(err)
			}
			entry, err := g.files(client, args[0]).Chmod(ctx, args[2], mode)
			if err != nil {
				return err
			}
			return g.out.Result(entry)
		}),
	}
}

func (g *filesGroup) newMoveCommand() *cobra.Command {
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "mv ID FROM TO",
		Short: "Move or rename a file or directory",
		Args:  cmdline.Exactly(3),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			entry, err := g.files(client, args[0]).Move(ctx, args[1], args[2], overwrite)
			if err != nil {
				return err
			}
			return g.out.Result(entry)
		}),
	}
	cmd.Flags().BoolVarP(&overwrite, "overwrite", "f", false, "replace TO if it exists")
	return cmd
}

func (g *filesGroup) newRemoveCommand() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use:   "rm ID PATH...",
		Short: "Remove files or directories",
		Args:  cmdline.AtLeast(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			files := g.files(client, args[0])
			return forEachArg(g.out, args[1:], func(path string) error { return removePath(ctx, files, path, recursive) })
		}),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove directories and their contents")
	return cmd
}

func removePath(ctx context.Context, files *paddock.Files, path string, recursive bool) error {
	if recursive {
		return files.RemoveAll(ctx, path)
	}
	return files.Remove(ctx, path)
}

func (g *filesGroup) newWatchCommand() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use:   "watch ID [PATH]",
		Short: "Print changes to a directory as they happen",
		Args:  cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return watchFiles(ctx, g.out, g.files(client, args[0]), cmdline.ArgOr(args, 1, "."), recursive)
		}),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "also watch subdirectories")
	return cmd
}

func watchFiles(ctx context.Context, out *output.Printer, files *paddock.Files, path string, recursive bool) error {
	watch, err := files.Watch(ctx, path, recursive)
	if err != nil {
		return err
	}
	defer func() {
		closeCtx, cancel := context.WithTimeout(ctx, watchCloseTimeout)
		defer cancel()
		_ = watch.Close(closeCtx) // an abandoned watch expires by itself
	}()

	followCtx, stop := exit.Interruptible(ctx)
	defer stop()
	fmt.Fprintln(os.Stderr, "Watching", output.Printable(watch.Path))
	return watch.Follow(followCtx, 0, func(change paddock.FileChange) error {
		if out.JSON {
			return output.WriteJSONLine(os.Stdout, change)
		}
		return out.Result(change, fmt.Sprintf("%-8s %s", output.Printable(change.Type), output.Printable(change.Path)))
	})
}
