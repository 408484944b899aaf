package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) pause() *cobra.Command {
	cmd := a.command("pause ID...", "Save sandboxes whole, and release all but their storage", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.forEach(args, func(ref string) error {
			_, err := client.Sandbox(ref).Pause(ctx)
			return err
		})
	})
	cmd.Long = cmd.Short + ". The next call to one, or request to one of its ports, wakes it."
	return cmd
}

// ifGiven returns the value of a flag for which zero is not the same as leaving it out.
func ifGiven[T any](cmd *cobra.Command, name string, value T) *T {
	if !cmd.Flag(name).Changed {
		return nil
	}
	return &value
}

// tellLoss warns of a recovery that this very start has made.
func (a *app) tellLoss(box *paddock.SandboxInfo, since time.Time) {
	if r := box.Recovery; r != nil && !r.At.Before(since) && !a.json {
		fmt.Fprintln(os.Stderr, "paddock:", r.Lost)
	}
}

func (a *app) resume() *cobra.Command {
	var req paddock.ResumeRequest
	var ttl paddock.Duration
	var cmd *cobra.Command
	cmd = a.command("resume ID...", "Wake sandboxes", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.TTL = ifGiven(cmd, "ttl", ttl)
		return a.forEach(args, func(ref string) error {
			began := time.Now()
			box, err := client.Sandbox(ref).Resume(ctx, req)
			if err == nil {
				a.tellLoss(box, began)
			}
			return err
		})
	})
	cmd.Long = cmd.Short + ". One that has failed goes back to its newest snapshot."
	cmd.Flags().Var(durationFlag(&ttl), "ttl", "a new lifetime, counted from now; 0 removes it")
	cmd.Flags().BoolVar(&req.FilesOnly, "files-only", false, "leave out the memory and processes")
	return cmd
}

func (a *app) fork() *cobra.Command {
	var req paddock.ForkRequest
	var ttl paddock.Duration
	var labels []string
	var cmd *cobra.Command
	cmd = a.command("fork ID", "Copy a sandbox with its memory and processes, and print the new IDs", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
		if req.Count < 1 {
			return usagef("-n is %d; choose from 1 to 100", req.Count)
		}
		if req.Labels, err = parseLabels(labels); err != nil {
			return err
		}
		req.TTL = ifGiven(cmd, "ttl", ttl)
		ctx, stop := interruptible(ctx)
		defer stop()
		surviveClosedPipes()
		children, err := client.Sandbox(args[0]).Fork(ctx, req)
		if err != nil {
			return err
		}
		return a.handOver(ctx, children, children...)
	})
	cmd.Flags().IntVarP(&req.Count, "count", "n", 1, "how many copies, up to 100")
	cmd.Flags().Var(durationFlag(&ttl), "ttl", "their lifetime (default until the sandbox's own ends)")
	cmd.Flags().StringArrayVarP(&labels, "label", "l", nil, "add a label, as `K=V`")
	cmd.Flags().StringVar(&req.Snapshot, "from", "", "copy it as it was at this `SNAPSHOT`, and not as it is")
	registerTurn(cmd, &req.Turn, &req.Session, "copy it")
	return cmd
}

func registerTurn(cmd *cobra.Command, turn, session *string, action string) {
	cmd.Flags().StringVar(turn, "turn", "", action+" as this `TURN` of its agent left it, conversation and all: an ID, a number, or last")
	cmd.Flags().StringVar(session, "session", "", "the `name` of that turn's session")
}

func (a *app) rewind() *cobra.Command {
	var req paddock.RewindRequest
	cmd := a.command("rewind ID SNAPSHOT|--turn T|--ago D", "Put a sandbox back in time, and print the snapshot that undoes that", 1, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.Snapshot = append(args, "")[1]
		if (req.Snapshot+req.Turn == "") == (req.Ago == 0) {
			return usagef("give a snapshot, --turn or --ago, and only one")
		}
		began := time.Now()
		result, err := client.Sandbox(args[0]).Rewind(ctx, req)
		if err != nil {
			return err
		}
		if !a.json {
			describeRewind(args[0], result)
		}
		a.tellLoss(&result.Sandbox, began)
		if result.Undo == "" {
			return a.print(result)
		}
		return a.print(result, result.Undo)
	})
	cmd.Long = cmd.Short + ".\nIt keeps its ID and today's rules and secrets. What it sent out meanwhile is listed, since that is not undone."
	cmd.Example = "  paddock rewind work before-upgrade\n  paddock rewind work --ago 10m\n  paddock rewind work --turn 1"
	registerTurn(cmd, &req.Turn, &req.Session, "put it back")
	cmd.Flags().Var(durationFlag(&req.Ago), "ago", "go to the last snapshot that is at least this old")
	cmd.Flags().BoolVar(&req.FilesOnly, "files-only", false, "leave out a checkpoint's memory and processes")
	return cmd
}

func describeRewind(ref string, r *paddock.RewindResult) {
	const shown = 20
	what := map[bool]string{true: "with its processes", false: "files only; no process is running"}[r.Memory]
	fmt.Fprintf(os.Stderr, "Back at %s, of %s (%s).\n", r.Snapshot, r.From.Local().Format(time.DateTime), what)
	if len(r.Volumes) > 0 {
		fmt.Fprintf(os.Stderr, "Volumes are left as they were: %s.\n", printable(strings.Join(r.Volumes, ", ")))
	}
	if r.TotalEffects > 0 {
		fmt.Fprintln(os.Stderr, "Not undone, since they may have changed something outside:")
	}
	for _, e := range r.Effects[:min(len(r.Effects), shown)] {
		status := ""
		if e.Status != 0 {
			status = fmt.Sprint("  ", e.Status)
		}
		fmt.Fprintf(os.Stderr, "  %s  %s%s\n", e.Time.Local().Format(time.TimeOnly), printable(e.Target), status)
	}
	if r.TotalEffects > shown {
		fmt.Fprintf(os.Stderr, "  and %d more; see `paddock audit ls %s --type net`\n", r.TotalEffects-shown, ref)
	}
}

func kindOf(snap paddock.SnapshotInfo) string {
	return map[bool]string{true: "checkpoint", false: "files"}[snap.Memory]
}

func (a *app) snapshots() *cobra.Command {
	var req paddock.SnapshotRequest
	create := a.command("create ID", "Take a snapshot of a sandbox and print its ID", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		snap, err := client.Sandbox(args[0]).Snapshot(ctx, req)
		if err != nil {
			return err
		}
		return a.print(snap, snap.ID)
	})
	create.Long = create.Short + ". It is kept until you remove it, even after the sandbox."
	create.Flags().StringVar(&req.Name, "name", "", "a name that works wherever its ID does")
	create.Flags().BoolVar(&req.FilesOnly, "files-only", false, "leave out the memory and processes")
	remove := a.command("rm SNAPSHOT...", "Delete snapshots", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.forEach(args, func(ref string) error { return client.DeleteSnapshot(ctx, ref) })
	})
	remove.Aliases = []string{"delete"}
	cat := a.command("cat SNAPSHOT PATH", "Print a file out of a snapshot, without starting it", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		return printFile(ctx, place{files: client.SnapshotFiles(args[0]), path: args[1]})
	})
	var force bool
	cp := a.command("cp SNAPSHOT PATH [DST]", "Copy a file or folder out of a snapshot, to here or to ID:PATH", 2, 3, func(ctx context.Context, client *paddock.Client, args []string) error {
		from := place{files: client.SnapshotFiles(args[0]), path: args[1]}
		return a.copyPlaces(ctx, from, parsePlace(filesAs(client, ""), append(args, ".")[2]), force)
	})
	registerForce(cp, &force)
	files := a.command("files SNAPSHOT [PATH]", "List a folder in a snapshot", 1, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		return printList(a, entryHeader, entryRow)(client.SnapshotFiles(args[0]).List(ctx, append(args, ".")[1], 1))
	})
	return group("snapshot", "Take, list, read and delete snapshots", create, a.listSnapshots(), a.showSnapshot(), remove, files, cat, cp)
}

func (a *app) listSnapshots() *cobra.Command {
	var filter paddock.SnapshotFilter
	var quiet bool
	cmd := a.command("ls [ID]", "List the snapshots of a sandbox, or all", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		filter.Sandbox = append(args, "")[0]
		snaps, err := client.ListSnapshots(ctx, filter)
		if quiet && err == nil {
			return printIDs(a, snaps, func(s paddock.SnapshotInfo) string { return s.ID })
		}
		return printList(a, "ID NAME SANDBOX KIND REASON TAKEN SIZE ADDED", func(s paddock.SnapshotInfo) []string {
			return []string{s.ID, s.Name, s.Sandbox, kindOf(s), s.Reason, relative(&s.CreatedAt), s.Size.String(), s.Added.String()}
		})(snaps, err)
	})
	cmd.Aliases = []string{"list"}
	cmd.Flags().StringVar(&filter.Reason, "reason", "", "only those taken for this: requested, rolling, pause, fork, rewind or start")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	return cmd
}

func (a *app) showSnapshot() *cobra.Command {
	return a.command("show SNAPSHOT", "Show a snapshot", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		s, err := client.Snapshot(ctx, args[0])
		if err != nil {
			return err
		}
		files := strconv.FormatInt(s.Files, 10)
		if s.Unsettled > 0 {
			files += fmt.Sprintf(", of which %d kept changing while they were read", s.Unsettled)
		}
		return a.printTable(s, [][]string{
			{"ID", s.ID}, {"Name", s.Name}, {"Kind", kindOf(*s)}, {"Reason", s.Reason}, {"Sandbox", s.Sandbox}, {"Parent", s.Parent},
			{"Template", s.Template}, {"Files", files}, {"Size", s.Size.String()}, {"Added", s.Added.String()},
			{"Taken", fmt.Sprintf("%s (%s)", s.CreatedAt.Local().Format(time.DateTime), relative(&s.CreatedAt))},
		})
	})
}
