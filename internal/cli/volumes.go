package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// parseMount reads NAME:/PATH[:ro].
func parseMount(arg string) (m paddock.Mount, err error) {
	rest, readOnly := strings.CutSuffix(strings.TrimSuffix(arg, ":rw"), ":ro")
	m.ReadOnly = readOnly
	m.Volume, m.Path, _ = strings.Cut(rest, ":")
	if m.Volume == "" || strings.Contains(m.Volume, "/") || !strings.HasPrefix(m.Path, "/") || strings.Contains(m.Path, ":") {
		return m, usagef("--volume %q is not NAME:/PATH or NAME:/PATH:ro; NAME is a volume's, and no folder of the host can be mounted", arg)
	}
	return m, nil
}

func describeMounts(mounts []paddock.Mount) string {
	var all []string
	for _, m := range mounts {
		all = append(all, m.Volume+":"+m.Path+map[bool]string{true: ":ro"}[m.ReadOnly])
	}
	return strings.Join(all, ", ")
}

func volumeRow(v paddock.Volume) []string {
	stored := relative(&v.StoredAt)
	if v.Unsaved != "" {
		stored += " (" + v.Unsaved + ")"
	}
	return []string{v.ID, v.Name, v.Used.String(), v.Size.String(), strconv.FormatInt(v.Files, 10), stored, strings.Join(v.Sandboxes, ",")}
}

func (a *app) volumes() *cobra.Command {
	var req paddock.VolumeRequest
	var depth int
	var recursive, force bool
	create := a.command("create NAME", "Create a volume and print its ID", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.Name = args[0]
		v, err := client.CreateVolume(ctx, req)
		if err != nil {
			return err
		}
		return a.print(v, v.ID)
	})
	create.Example = "  paddock volume create data --size 50g\n  paddock create --volume data:/data"
	create.Flags().Var(sizeFlag(&req.Size), "size", "the limit of its files together (default 10g)")
	create.Flags().StringVar(&req.From, "from", "", "begin as a copy of this `VOLUME`")

	list := a.command("ls [NAME[:PATH]]", "List the volumes, or a folder in one", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		if len(args) == 0 {
			return printList(a, "ID NAME USED SIZE FILES STORED SANDBOXES", volumeRow)(client.ListVolumes(ctx))
		}
		name, path, _ := strings.Cut(args[0], ":")
		return printList(a, entryHeader, entryRow)(client.VolumeFiles(name).List(ctx, cmp.Or(path, "/"), depth))
	})
	list.Flags().IntVar(&depth, "depth", 1, "how many levels to list")

	cp := a.command("cp SRC DST", "Copy a file or folder to, from or between volumes", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.copyArgs(ctx, args, client.VolumeFiles, force,
			"neither side is in a volume; write that side as NAME:PATH")
	})
	registerForce(cp, &force)
	cp.Long = cp.Short + ". A side in a volume is NAME:PATH, and the rest is as for paddock cp.\nA volume can be written only while no running sandbox has it."
	cp.Example = "  paddock volume cp ./corpus data:\n  paddock volume cp data:report.pdf ."

	resize := a.command("resize NAME SIZE", "Set a volume's limit", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		if err := sizeFlag(&req.Size).Set(args[1]); err != nil {
			return usageError{err}
		}
		v, err := client.ResizeVolume(ctx, args[0], req.Size)
		if err != nil {
			return err
		}
		return a.print(v)
	})

	remove := a.command("rm NAME[:PATH]...", "Delete volumes, or files in them", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.forEach(args, func(arg string) error {
			switch name, path, within := strings.Cut(arg, ":"); {
			case !within:
				return client.DeleteVolume(ctx, name)
			case recursive:
				return client.VolumeFiles(name).RemoveAll(ctx, path)
			default:
				return client.VolumeFiles(name).Remove(ctx, path)
			}
		})
	})
	remove.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove folders with all that they hold")
	return group("volume", "Keep files that outlive sandboxes", create, list, cp, resize, remove)
}
