package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const entryHeader = "MODE OWNER GROUP SIZE MODIFIED PATH"

func entryRow(e paddock.Entry) []string {
	name := e.Path
	switch e.Type {
	case paddock.TypeDirectory:
		name += "/"
	case paddock.TypeSymlink:
		name += " -> " + e.LinkTarget
	}
	return []string{e.Mode.String(), e.Owner, e.Group, strconv.FormatInt(e.Size, 10), e.ModifiedAt.Local().Format(time.DateTime), name}
}

// fileAction is what a files command does with the arguments after ID.
type fileAction func(ctx context.Context, files *paddock.Files, args []string) error

func (a *app) files() *cobra.Command {
	var user string
	var depth int
	var mode paddock.Mode
	var recursive, overwrite bool
	command := func(use, short string, least, most int, do fileAction) *cobra.Command {
		return a.command(use, short, 1+least, 1+most, func(ctx context.Context, client *paddock.Client, args []string) error {
			return do(ctx, client.Sandbox(args[0]).Files.As(user), args[1:])
		})
	}
	changed := func(entry *paddock.Entry, err error) error {
		if err != nil {
			return err
		}
		return a.print(entry)
	}

	list := command("ls ID [PATH]", "List a folder", 0, 1, func(ctx context.Context, files *paddock.Files, args []string) error {
		return printList(a, entryHeader, entryRow)(files.List(ctx, append(args, ".")[0], depth))
	})
	list.Flags().IntVar(&depth, "depth", 1, "how many levels to list")
	stat := command("stat ID PATH", "Describe a path", 1, 1, func(ctx context.Context, files *paddock.Files, args []string) error {
		entry, err := files.Stat(ctx, args[0])
		if err != nil {
			return err
		}
		return a.printTable(entry, [][]string{entryRow(*entry)})
	})
	mkdir := command("mkdir ID PATH", "Make a folder and its parents", 1, 1, func(ctx context.Context, files *paddock.Files, args []string) error {
		return changed(files.Mkdir(ctx, args[0], mode))
	})
	mkdir.Flags().VarP(unit[paddock.Mode]{&mode, "mode"}, "mode", "m", "its permissions, in octal (default 755)")
	chmod := command("chmod ID MODE PATH", "Set permissions, in octal", 2, 2, func(ctx context.Context, files *paddock.Files, args []string) error {
		if err := mode.UnmarshalText([]byte(args[0])); err != nil {
			return usageError{err}
		}
		return changed(files.Chmod(ctx, args[1], mode))
	})
	move := command("mv ID FROM TO", "Move a file or folder", 2, 2, func(ctx context.Context, files *paddock.Files, args []string) error {
		return changed(files.Move(ctx, args[0], args[1], overwrite))
	})
	move.Flags().BoolVarP(&overwrite, "overwrite", "f", false, "replace what is at TO")
	remove := command("rm ID PATH...", "Remove files or folders", 1, many, func(ctx context.Context, files *paddock.Files, args []string) error {
		do := files.Remove
		if recursive {
			do = files.RemoveAll
		}
		return a.forEach(args, func(path string) error { return do(ctx, path) })
	})
	remove.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove folders with all that they hold")
	watch := command("watch ID [PATH]", "Print changes as they happen", 0, 1, func(ctx context.Context, files *paddock.Files, args []string) error {
		return a.watch(ctx, files, append(args, ".")[0], recursive)
	})
	watch.Flags().BoolVarP(&recursive, "recursive", "r", false, "watch the folders below too")

	cmd := group("files", "List, move, remove and watch a sandbox's files", list, stat, mkdir, chmod, move, remove, watch)
	cmd.PersistentFlags().StringVarP(&user, "user", "u", "", "whose rights apply (default user)")
	return cmd
}

func (a *app) watch(ctx context.Context, files *paddock.Files, path string, recursive bool) error {
	watch, err := files.Watch(ctx, path, recursive)
	if err != nil {
		return err
	}
	defer func() {
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = watch.Close(limited) // it would end by itself
	}()
	until, stop := interruptible(ctx)
	defer stop()
	fmt.Fprintln(os.Stderr, "Watching", printable(watch.Path))
	return watch.Follow(until, 0, func(change paddock.FileChange) error {
		if a.json {
			return writeLine(os.Stdout, change)
		}
		return a.print(nil, fmt.Sprintf("%-8s %s", printable(change.Type), printable(change.Path)))
	})
}
