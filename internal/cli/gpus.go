package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) gpus() *cobra.Command {
	attach := a.command("attach LEASE", "Follow a lease's output from its start", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.finishLease(a.followLease(ctx, client, args[0]))
	})
	attach.Annotations = map[string]string{passesStatus: "yes"}
	return group("gpu", "Lend a GPU to one command", a.runOnGPU(), attach,
		a.command("ls", "List leases", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "ID SANDBOX STATE DEVICE GPU_SECONDS COST CREATED COMMAND", func(l paddock.GPULease) []string {
				return []string{l.ID, l.Sandbox, l.State, l.Device, fmt.Sprintf("%.0f", l.Seconds), money(l.Cost), relative(&l.CreatedAt), shorten(l.Command, 48)}
			})(client.ListGPULeases(ctx))
		}),
		a.command("cancel LEASE", "Stop a lease", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.printIf(client.CancelGPULease(ctx, args[0]))
		}))
}

func (a *app) runOnGPU() *cobra.Command {
	var req paddock.GPURequest
	var command commandFlags
	var env envFlags
	var detach bool
	cmd := a.command("run ID [flags] -- CMD...", "Run a command with a GPU, on a sandbox's files", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		lease, err := client.Sandbox(args[0]).LeaseGPU(ctx, req)
		if err != nil {
			return err
		} else if detach {
			return a.print(lease, lease.ID)
		}
		following, stop := interruptible(ctx)
		defer stop()
		defer time.AfterFunc(3*time.Second, func() {
			if now, err := client.GPULease(following, lease.ID); err == nil && now.State == paddock.LeaseQueued {
				fmt.Fprintf(os.Stderr, "paddock: every GPU is in use, and %s waits for one\n", lease.ID)
			}
		}).Stop()
		ended, err := a.followLease(following, client, lease.ID)
		if following.Err() != nil {
			stop() // a second signal ends this process
			ended, err = client.CancelGPULease(ctx, lease.ID)
		}
		return a.finishLease(ended, err)
	})
	cmd.Long = cmd.Short + ".\nIt runs in a sibling that starts from the sandbox's files, under its rules and secrets. Memory does not travel: the sibling has\n" +
		"none of the sandbox's processes or variables of cells. Only the --out paths come back, and then the GPU is released.\n" +
		"The device itself has not yet been run on a GPU.\n" + statusHelp + " A spend cap is 124 too."
	cmd.Example = "  paddock gpu run work --max-time 30m --max-spend 2 --out model.pt -- python3 train.py"
	command.registerPlace(cmd)
	flags := cmd.Flags()
	flags.Var(durationFlag(&req.MaxTime), "max-time", "stop the command after this long (default 1h)")
	flags.Var(moneyFlag{&req.MaxSpend}, "max-spend", "stop it at this cost")
	flags.StringArrayVar(&req.Outputs, "out", nil, "copy this `path` back to the sandbox afterwards, however the command ends")
	flags.Var(sizeFlag(&req.Memory), "memory", "the sibling's (default the sandbox's)")
	flags.Float64Var(&req.CPUs, "cpus", 0, "the sibling's (default the sandbox's)")
	flags.StringVar(&command.scriptFile, "script", "", "run this local script `file`, in place of CMD")
	flags.BoolVarP(&detach, "detach", "d", false, "print the lease's ID and leave it running")
	env.register(flags)
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		req.Env, err = env.resolve()
		err = cmp.Or(err, command.resolve(args[1:]))
		req.Argv = command.request.Argv
		req.Script = command.request.Script
		req.User = command.request.User
		req.Cwd = command.request.Cwd
		return err
	}
	return cmd
}

func (a *app) followLease(ctx context.Context, client *paddock.Client, id string) (*paddock.GPULease, error) {
	if a.json {
		return client.FollowGPULease(ctx, id, 0, nil)
	}
	return client.FollowGPULease(ctx, id, 0, func(part paddock.LeaseOutput) error {
		_, err := map[bool]*os.File{true: os.Stdout, false: os.Stderr}[part.Stream == "stdout"].Write(part.Data)
		return err
	})
}

// finishLease reports how a lease ended, and makes its command's status this process's.
func (a *app) finishLease(l *paddock.GPULease, err error) error {
	if err := a.printIf(l, err); err != nil {
		return err
	}
	notes := []string{l.Error}
	for _, missing := range l.Missing {
		notes = append(notes, "--out "+missing)
	}
	if l.Kept {
		notes = append(notes, fmt.Sprintf("the sibling is kept, with no GPU; fetch the rest with `paddock cp %s:PATH DESTINATION`, and then remove it", l.Sibling))
	}
	if strings.HasPrefix(l.Device, "stand-in") {
		notes = append(notes, "the server lent a stand-in, and no real GPU")
	}
	for _, note := range notes {
		if note != "" && !a.json {
			fmt.Fprintln(os.Stderr, "paddock:", harmless(note))
		}
	}
	status := map[string]exitStatus{paddock.LeaseTimedOut: exitTimeout, paddock.LeaseCapped: exitTimeout, paddock.LeaseCancelled: exitInterrupted, paddock.LeaseFailed: exitOwnFailure}[l.State]
	status = cmp.Or(status, exitStatus(*cmp.Or(l.ExitCode, new(0))))
	if status == 0 && len(l.Missing) > 0 {
		status = exitOwnFailure
	} else if status == 0 {
		return nil
	}
	return status
}
