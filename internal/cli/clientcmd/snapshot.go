package clientcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newSnapshotCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "snapshot", Short: "Take, list, read and delete snapshots"},
		newSnapshotCreateCommand(out),
		newSnapshotListCommand(out),
		newSnapshotShowCommand(out),
		newSnapshotRemoveCommand(out),
		newSnapshotFilesCommand(out),
		newSnapshotCatCommand(),
		newSnapshotCopyCommand(out),
	)
}

func newSnapshotCreateCommand(out *output.Printer) *cobra.Command {
	var req paddock.SnapshotRequest
	cmd := &cobra.Command{
		Use:   "create ID",
		Short: "Take a snapshot of a sandbox and print its ID",
		Long: `Take a snapshot of a sandbox and print its ID. The snapshot is kept until you delete it, even if
the sandbox is deleted first.`,
		Example: "  paddock snapshot create work --name before-upgrade",
		Args:    cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			snap, err := client.Sandbox(args[0]).Snapshot(ctx, req)
			if err != nil {
				return err
			}
			return out.Result(snap, snap.ID)
		}),
	}
	cmd.Flags().StringVar(&req.Name, "name", "", "a name that you can use in place of the snapshot's ID")
	cmd.Flags().BoolVar(&req.FilesOnly, "files-only", false, "save only the files, not memory and processes")
	return cmd
}

func newSnapshotListCommand(out *output.Printer) *cobra.Command {
	var filter paddock.SnapshotFilter
	var quiet bool
	cmd := &cobra.Command{
		Use:     "ls [ID]",
		Aliases: []string{"list"},
		Short:   "List all snapshots, or one sandbox's",
		Args:    cmdline.Between(0, 1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			filter.Sandbox = cmdline.ArgOr(args, 0, "")
			snaps, err := client.ListSnapshots(ctx, filter)
			if err != nil {
				return err
			}

			if quiet {
				return output.IDs(out, snaps, func(snap paddock.SnapshotInfo) string { return snap.ID })
			}
			return output.List(out, snaps, "ID NAME SANDBOX KIND REASON TAKEN SIZE ADDED", snapshotRow)
		}),
	}
	cmd.Flags().StringVar(&filter.Reason, "reason", "",
		"list only snapshots taken for this reason, such as requested, after-step, rolling (periodic) or pause")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	return cmd
}

func snapshotRow(snap paddock.SnapshotInfo) []string {
	return []string{
		snap.ID, snap.Name, snap.Sandbox, snapshotKind(snap), snapshotReason(snap),
		output.RelativeTime(&snap.CreatedAt), snap.Size.String(), snap.Added.String(),
	}
}

func snapshotReason(snap paddock.SnapshotInfo) string {
	if len(snap.Steps) > 0 {
		return "after " + snap.Steps[len(snap.Steps)-1]
	}
	return snap.Reason
}

func snapshotKind(snap paddock.SnapshotInfo) string {
	if snap.Memory {
		return "checkpoint"
	}
	return "files"
}

func newSnapshotShowCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "show SNAPSHOT",
		Short: "Show a snapshot's details",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			snap, err := client.Snapshot(ctx, args[0])
			if err != nil {
				return err
			}

			files := fmt.Sprint(snap.Files)
			if snap.Unsettled > 0 {
				files += fmt.Sprintf(", of which %d kept changing while they were read", snap.Unsettled)
			}
			return out.Table(snap, [][]string{
				{"ID", snap.ID},
				{"Name", snap.Name},
				{"Kind", snapshotKind(*snap)},
				{"Reason", snapshotReason(*snap)},
				{"Sandbox", snap.Sandbox},
				{"Parent", snap.Parent},
				{"Template", snap.Template},
				{"Files", files},
				{"Size", snap.Size.String()},
				{"Added", snap.Added.String()},
				{"Taken", output.Timestamp(snap.CreatedAt)},
			})
		}),
	}
}

func newSnapshotRemoveCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "rm SNAPSHOT...",
		Aliases: []string{"delete"},
		Short:   "Delete snapshots",
		Args:    cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(ref string) error { return client.DeleteSnapshot(ctx, ref) })
		}),
	}
}

func newSnapshotFilesCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "files SNAPSHOT [PATH]",
		Short: "List a directory in a snapshot",
		Args:  cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return listDirectory(ctx, out, client.SnapshotFiles(args[0]), cmdline.ArgOr(args, 1, "."), 1)
		}),
	}
}

func newSnapshotCatCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cat SNAPSHOT PATH",
		Short: "Print a file from a snapshot, without starting a sandbox",
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return printFile(ctx, location{files: client.SnapshotFiles(args[0]), path: args[1]})
		}),
	}
}

func newSnapshotCopyCommand(out *output.Printer) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "cp SNAPSHOT PATH [DST]",
		Short: "Copy a file or directory out of a snapshot",
		Long: `Copy a file or directory out of a snapshot. DST is a local path, or ID:PATH for a path in a sandbox.
The default is the current directory.`,
		Example: "  paddock snapshot cp before-upgrade project/config.yaml work:project/",
		Args:    cmdline.Between(2, 3),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			from := location{files: client.SnapshotFiles(args[0]), path: args[1]}
			to := parseLocation(sandboxFiles(client, ""), cmdline.ArgOr(args, 2, "."))
			return copyAndReport(ctx, out, from, to, force)
		}),
	}
	registerForceFlag(cmd.Flags(), &force)
	return cmd
}
