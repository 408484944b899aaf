package clientcmd

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// queueNoticeDelay is how long a GPU lease may wait in the queue before the user is told.
const queueNoticeDelay = 3 * time.Second

func newGPUCommand(out *output.Printer) *cobra.Command {
	group := &cobra.Command{
		Use:   "gpu",
		Short: "Run single commands with a GPU",
		Long:  "Run single commands with a GPU. Each run is a lease: it has the GPU only until the command exits.",
	}
	return cmdline.Group(group,
		newGPURunCommand(out),
		newGPUAttachCommand(out),
		newGPUListCommand(out),
		newGPUCancelCommand(out),
	)
}

type gpuRunFlags struct {
	request paddock.GPURequest
	command commandFlags
	env     cmdline.EnvFlags
	detach  bool
}

func newGPURunCommand(out *output.Printer) *cobra.Command {
	var options gpuRunFlags
	cmd := &cobra.Command{
		Use:   "run ID [flags] -- CMD...",
		Short: "Run a command with a GPU, on a copy of a sandbox's files",
		Long: `Run a command with a GPU. The command runs in a temporary sibling sandbox, which starts with a copy
of the sandbox's files and has the same network rules and secrets. Memory is not copied: the sibling has
none of the sandbox's processes, and none of its cells' variables. When the command exits, only the
--out paths are copied back, and the GPU is released.

GPU support has not yet been tested on a real GPU.

` + commandStatusHelp + "\nReaching a spending cap also gives 124.",
		Example: "  paddock gpu run work --max-time 30m --max-spend 2 --out model.pt -- python3 train.py",
		Args:    cmdline.AtLeast(1),
		PreRunE: options.resolve,
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			lease, err := client.Sandbox(args[0]).LeaseGPU(ctx, options.request)
			if err != nil {
				return err
			}
			if options.detach {
				return out.Result(lease, lease.ID)
			}

			finished, err := followOrCancelLease(ctx, client, out, lease.ID)
			if err != nil {
				return err
			}
			return reportLease(out, finished)
		}),
	}
	options.register(cmd)
	return cmd
}

func (f *gpuRunFlags) register(cmd *cobra.Command) {
	f.command.registerUserAndCwd(cmd)
	flags := cmd.Flags()
	flags.Var(cmdline.Duration(&f.request.MaxTime), "max-time", "stop the command after this long (default 1h)")
	flags.Var(cmdline.Money(&f.request.MaxSpend), "max-spend", "stop the command when its cost reaches this amount")
	flags.StringArrayVar(&f.request.Outputs, "out", nil,
		"copy this `path` back to the sandbox afterwards, even if the command fails")
	flags.Var(cmdline.Size(&f.request.Memory), "memory", "the sibling's memory limit (default the sandbox's)")
	flags.Float64Var(&f.request.CPUs, "cpus", 0, "the sibling's number of CPUs (default the sandbox's)")
	f.command.registerScript(flags)
	flags.BoolVarP(&f.detach, "detach", "d", false, "leave the command running and print the lease's ID")
	f.env.Register(flags)
}

func (f *gpuRunFlags) resolve(_ *cobra.Command, args []string) error {
	var err error
	f.request.Env, err = f.env.Resolve()
	if err != nil {
		return err
	}
	if err := f.command.resolve(args[1:]); err != nil {
		return err
	}

	command := f.command.request
	f.request.Argv = command.Argv
	f.request.Script = command.Script
	f.request.User = command.User
	f.request.Cwd = command.Cwd
	return nil
}

// followOrCancelLease follows a lease until it finishes. A signal cancels the lease.
func followOrCancelLease(
	ctx context.Context, client *paddock.Client, out *output.Printer, leaseID string,
) (*paddock.GPULease, error) {
	followCtx, stop := exit.Interruptible(ctx)
	defer stop()
	queueNotice := time.AfterFunc(queueNoticeDelay, func() {
		if lease, err := client.GPULease(followCtx, leaseID); err == nil && lease.State == paddock.LeaseQueued {
			fmt.Fprintf(os.Stderr, "paddock: every GPU is in use, so %s is waiting for one\n", leaseID)
		}
	})
	defer queueNotice.Stop()

	finished, err := followLease(followCtx, client, out, leaseID)
	if followCtx.Err() != nil {
		stop() // let a second signal kill this process
		return client.CancelGPULease(ctx, leaseID)
	}
	return finished, err
}

// followLease waits for a lease to finish. Except in JSON mode, it prints the command's output from the start.
func followLease(
	ctx context.Context, client *paddock.Client, out *output.Printer, leaseID string,
) (*paddock.GPULease, error) {
	if out.JSON {
		return client.FollowGPULease(ctx, leaseID, 0, nil)
	}
	return client.FollowGPULease(ctx, leaseID, 0, func(part paddock.LeaseOutput) error {
		stream := os.Stderr
		if part.Stream == "stdout" {
			stream = os.Stdout
		}
		_, err := stream.Write(part.Data)
		return err
	})
}

// reportLease prints how a lease finished, and returns its exit status if it failed.
func reportLease(out *output.Printer, lease *paddock.GPULease) error {
	if err := out.Result(lease); err != nil {
		return err
	}

	if lease.Error != "" {
		out.Notef("paddock: %s", output.StripControls(lease.Error))
	}
	for _, missing := range lease.Missing {
		out.Notef("paddock: --out %s", output.StripControls(missing))
	}
	if lease.Kept {
		out.Notef("paddock: the sibling is kept, without its GPU; "+
			"fetch the rest with `paddock cp %s:PATH DESTINATION`, then delete the sibling", output.StripControls(lease.Sibling))
	}
	if strings.HasPrefix(lease.Device, "stand-in") {
		out.Notef("paddock: the server used a stand-in, not a real GPU")
	}
	return leaseStatus(lease)
}

func leaseStatus(lease *paddock.GPULease) error {
	switch lease.State {
	case paddock.LeaseTimedOut, paddock.LeaseCapped:
		return exit.Timeout
	case paddock.LeaseCancelled:
		return exit.Interrupted
	case paddock.LeaseFailed:
		return exit.PaddockFailure
	}

	if lease.ExitCode != nil && *lease.ExitCode != 0 {
		return exit.Status(*lease.ExitCode)
	}
	if len(lease.Missing) > 0 {
		return exit.PaddockFailure
	}
	return nil
}

func newGPUAttachCommand(out *output.Printer) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "attach LEASE",
		Short: "Follow a GPU command's output from its start",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			finished, err := followLease(ctx, client, out, args[0])
			if err != nil {
				return err
			}
			return reportLease(out, finished)
		}),
	}
	cmdline.ForwardStatus(cmd)
	return cmd
}

func newGPUListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List GPU leases",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			leases, err := client.ListGPULeases(ctx)
			if err != nil {
				return err
			}
			return output.List(out, leases, "ID SANDBOX STATE DEVICE GPU_SECONDS COST CREATED COMMAND", leaseRow)
		}),
	}
}

func leaseRow(lease paddock.GPULease) []string {
	return []string{
		lease.ID, lease.Sandbox, lease.State, lease.Device, fmt.Sprintf("%.0f", lease.Seconds),
		output.Money(lease.Cost), output.RelativeTime(&lease.CreatedAt), output.Truncate(lease.Command, 48),
	}
}

func newGPUCancelCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel LEASE",
		Short: "Stop a GPU command and release its GPU",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			lease, err := client.CancelGPULease(ctx, args[0])
			if err != nil {
				return err
			}
			return out.Result(lease)
		}),
	}
}
