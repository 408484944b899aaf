package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newVolumeCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "volume", Short: "Manage volumes: storage that outlives sandboxes"},
		newVolumeCreateCommand(out),
		newVolumeListCommand(out),
		newVolumeCopyCommand(out),
		newVolumeResizeCommand(out),
		newVolumeRemoveCommand(out),
	)
}

func newVolumeCreateCommand(out *output.Printer) *cobra.Command {
	var req paddock.VolumeRequest
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a volume and print its ID",
		Example: `  paddock volume create data --size 50g
  paddock create --volume data:/data`,
		Args: cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			req.Name = args[0]
			volume, err := client.CreateVolume(ctx, req)
			if err != nil {
				return err
			}
			return out.Result(volume, volume.ID)
		}),
	}
	cmd.Flags().Var(cmdline.Size(&req.Size), "size", "maximum total size of the volume's files (default 10g)")
	cmd.Flags().StringVar(&req.From, "from", "", "start as a copy of this `VOLUME`")
	return cmd
}

func newVolumeListCommand(out *output.Printer) *cobra.Command {
	var depth int
	cmd := &cobra.Command{
		Use:   "ls [NAME[:PATH]]",
		Short: "List volumes, or a directory in one",
		Args:  cmdline.Between(0, 1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			if len(args) == 1 {
				name, path, _ := strings.Cut(args[0], ":")
				return listDirectory(ctx, out, client.VolumeFiles(name), cmp.Or(path, "/"), depth)
			}

			volumes, err := client.ListVolumes(ctx)
			if err != nil {
				return err
			}
			return output.List(out, volumes, "ID NAME USED SIZE FILES STORED SANDBOXES", volumeRow)
		}),
	}
	cmd.Flags().IntVar(&depth, "depth", 1, "how many levels of directories to list")
	return cmd
}

func volumeRow(volume paddock.Volume) []string {
	stored := output.RelativeTime(&volume.StoredAt)
	if volume.Unsaved != "" {
		stored += " (" + volume.Unsaved + ")"
	}
	return []string{
		volume.ID, volume.Name, volume.Used.String(), volume.Size.String(), fmt.Sprint(volume.Files),
		stored, strings.Join(volume.Sandboxes, ","),
	}
}

func newVolumeCopyCommand(out *output.Printer) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy a file or directory to, from or between volumes",
		Long: `Copy a file or directory to, from or between volumes. Write a path in a volume as NAME:PATH.
Otherwise this works like "paddock cp".

You cannot write to a volume this way while a running sandbox has it mounted.`,
		Example: `  paddock volume cp ./corpus data:
  paddock volume cp data:report.pdf .`,
		Args: cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			from := parseLocation(client.VolumeFiles, args[0])
			to := parseLocation(client.VolumeFiles, args[1])
			if from.isLocal() && to.isLocal() {
				return exit.Usagef("neither path is in a volume; write a volume's path as NAME:PATH")
			}
			return copyAndReport(ctx, out, from, to, force)
		}),
	}
	registerForceFlag(cmd.Flags(), &force)
	return cmd
}

func newVolumeResizeCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "resize NAME SIZE",
		Short:   "Change a volume's size limit",
		Example: "  paddock volume resize data 100g",
		Args:    cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var size paddock.Size
			if err := size.UnmarshalText([]byte(args[1])); err != nil {
				return exit.UsageError(err)
			}
			volume, err := client.ResizeVolume(ctx, args[0], size)
			if err != nil {
				return err
			}
			return out.Result(volume)
		}),
	}
}

func newVolumeRemoveCommand(out *output.Printer) *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use:   "rm NAME[:PATH]...",
		Short: "Delete volumes, or files in them",
		Args:  cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(arg string) error {
				name, path, hasPath := strings.Cut(arg, ":")
				if hasPath {
					return removePath(ctx, client.VolumeFiles(name), path, recursive)
				}
				return client.DeleteVolume(ctx, name)
			})
		}),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove directories and their contents")
	return cmd
}
