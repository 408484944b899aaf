package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) list() *cobra.Command {
	var filter paddock.ListFilter
	var labels []string
	var quiet bool
	cmd := a.command("ls", "List sandboxes", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) (err error) {
		if filter.Labels, err = parseLabels(labels); err != nil {
			return err
		}
		boxes, err := client.List(ctx, filter)
		if quiet && err == nil {
			return printIDs(a, boxes, func(b paddock.SandboxInfo) string { return b.ID })
		}
		return printList(a, "ID NAME STATE TEMPLATE CPUS MEMORY CREATED EXPIRES LABELS", func(b paddock.SandboxInfo) []string {
			return []string{
				b.ID, b.Name, b.State, b.Template, fmt.Sprint(b.CPUs), b.Memory.String(),
				relative(&b.CreatedAt), relative(b.ExpiresAt), shorten(pairs(b.Labels), 60),
			}
		})(boxes, err)
	})
	cmd.Aliases = []string{"list"}
	cmd.Flags().StringArrayVarP(&labels, "label", "l", nil, "only those with this label, as `K=V`")
	cmd.Flags().StringVar(&filter.State, "state", "", "only those in this state")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	return cmd
}

func (a *app) show() *cobra.Command {
	return a.command("show ID", "Show a sandbox, with its live CPU, memory and disk", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		box, err := client.Sandbox(args[0]).Info(ctx)
		if err != nil {
			return err
		}
		var usage *paddock.Usage
		if box.State == "running" {
			if usage, err = client.Sandbox(box.ID).Usage(ctx); err != nil {
				return err
			}
		}
		return a.printTable(struct {
			paddock.SandboxInfo

			Usage *paddock.Usage `json:"usage"`
		}{*box, usage}, describeSandbox(*box, usage))
	})
}

func describeSandbox(b paddock.SandboxInfo, usage *paddock.Usage) [][]string {
	rows := [][]string{{"ID", b.ID}, {"Name", b.Name}, {"State", b.State}}
	if b.Failure != nil {
		for line := range strings.SplitSeq(b.Failure.Reason+": "+b.Failure.Message, "\n") {
			rows = append(rows, []string{" ", line})
		}
	}
	if b.Unsaved != "" {
		rows = append(rows, []string{"Not saved", b.Unsaved})
	}
	if r := b.Recovery; r != nil {
		rows = append(rows, []string{"Recovered", relative(&r.At) + ": " + r.Lost})
	}
	if b.Parent != "" {
		rows = append(rows, []string{"Parent", fmt.Sprintf("%s, at %s", b.Parent, b.Origin)})
	}
	if len(b.Volumes) > 0 {
		rows = append(rows, []string{"Volumes", describeMounts(b.Volumes)})
	}
	if b.Agent != nil {
		rows = append(rows, []string{"Agent", strings.Join(strings.Fields(b.Agent.Harness+" "+b.Agent.Model+" "+b.Agent.BaseURL), " ")})
	}
	if b.GPU != "" {
		rows = append(rows, []string{"GPU", b.GPU})
	}
	idle := "never pauses"
	if b.Idle > 0 {
		idle = fmt.Sprintf("%s after %s", map[bool]string{false: "pauses", true: "is deleted"}[b.Ephemeral], brief(b.Idle))
	}
	head := b.Head
	if head != "" && !b.Durable && !b.Ephemeral {
		head += " (not yet stored)"
	}
	used := paddock.Usage{}
	if usage != nil {
		used = *usage
	}
	limit := func(name string, used, limit any, how string) []string {
		if usage == nil {
			return []string{name, fmt.Sprint(limit)}
		}
		return []string{name, fmt.Sprintf("%v of %v (enforced by %s)", used, limit, how)}
	}
	expires := "never"
	if b.ExpiresAt != nil {
		expires = fmt.Sprintf("%s (%s), then %s", b.ExpiresAt.Local().Format(time.DateTime), relative(b.ExpiresAt), b.OnExpire)
	}
	return append(rows,
		[]string{"Template", b.Template},
		[]string{"Isolation", describeWall(b)},
		limit("CPUs", used.CPUs, b.CPUs, b.Enforcement.CPU),
		limit("Memory", used.Memory, b.Memory, b.Enforcement.Memory),
		limit("Disk", used.Disk, b.Disk, b.Enforcement.Disk),
		limit("Processes", used.Processes, b.Processes, b.Enforcement.Processes),
		[]string{"Created", fmt.Sprintf("%s (%s)", b.CreatedAt.Local().Format(time.DateTime), relative(&b.CreatedAt))},
		[]string{"Expires", expires},
		[]string{"When idle", idle},
		[]string{"Snapshot", head},
		[]string{"Labels", pairs(b.Labels)},
	)
}

func (a *app) extend() *cobra.Command {
	return a.command("extend ID DURATION", "Add to a sandbox's lifetime", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		by, err := paddock.ParseDuration(args[1])
		if err != nil {
			return usageError{err}
		}
		box, err := client.Sandbox(args[0]).Extend(ctx, by)
		if err != nil {
			return err
		}
		if box.ExpiresAt == nil {
			fmt.Fprintln(os.Stderr, "The sandbox has no lifetime, so it stays until you delete it.")
			return a.print(box)
		}
		return a.print(box, box.ExpiresAt.Format(time.RFC3339))
	})
}

func (a *app) remove() *cobra.Command {
	cmd := a.command("rm ID...", "Delete sandboxes", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.forEach(args, func(ref string) error { return client.Sandbox(ref).Delete(ctx) })
	})
	cmd.Long = cmd.Short + ", with their automatic snapshots. Those that you asked for stay."
	cmd.Aliases = []string{"delete"}
	return cmd
}

// forEach goes on past a failure, and reports each. With --json it prints the arguments that succeeded.
func (a *app) forEach(args []string, do func(arg string) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	errs := make([]error, len(args))
	for i, arg := range args {
		group.Go(func() error {
			errs[i] = do(arg)
			return errs[i]
		})
	}
	failed := group.Wait()
	done := []string{}
	for i, err := range errs {
		if err == nil {
			done = append(done, args[i])
		} else {
			a.complain(err)
		}
	}
	if err := a.print(done); err != nil || failed == nil {
		return err
	}
	return exitStatus(exitFailure)
}
