package clientcmd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// sandboxDetails is the JSON form of `paddock show`.
type sandboxDetails struct {
	paddock.SandboxInfo

	// Usage is nil unless the sandbox is running.
	Usage *paddock.Usage `json:"usage"`
}

func newShowCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "show ID",
		Short: "Show a sandbox's details and its current CPU, memory and disk use",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			box, err := client.Sandbox(args[0]).Info(ctx)
			if err != nil {
				return err
			}

			details := sandboxDetails{SandboxInfo: *box}
			if box.State == "running" {
				details.Usage, err = client.Sandbox(box.ID).Usage(ctx)
				if err != nil {
					return err
				}
			}
			return out.Table(details, slices.Concat(identityRows(box), resourceRows(box, details.Usage), lifetimeRows(box)))
		}),
	}
}

func identityRows(box *paddock.SandboxInfo) [][]string {
	rows := [][]string{{"ID", box.ID}, {"Name", box.Name}, {"State", box.State}}
	if box.Failure != nil {
		for line := range strings.SplitSeq(box.Failure.Reason+": "+box.Failure.Message, "\n") {
			rows = append(rows, []string{" ", line})
		}
	}
	if box.Unsaved != "" {
		rows = append(rows, []string{"Not saved", box.Unsaved})
	}
	if box.Recovery != nil {
		rows = append(rows, []string{"Recovered", output.RelativeTime(&box.Recovery.At) + ": " + box.Recovery.Lost})
	}
	if box.Parent != "" {
		rows = append(rows, []string{"Parent", fmt.Sprintf("%s, at %s", box.Parent, box.Origin)})
	}
	if len(box.Volumes) > 0 {
		rows = append(rows, []string{"Volumes", formatMounts(box.Volumes)})
	}
	if agent := box.Agent; agent != nil {
		rows = append(rows, []string{"Agent", oneLine(agent.Harness + " " + agent.Model + " " + agent.BaseURL)})
	}
	if box.GPU != "" {
		rows = append(rows, []string{"GPU", box.GPU})
	}
	return append(rows, []string{"Template", box.Template}, []string{"Isolation", formatIsolation(box)})
}

// resourceRows shows the limits, and how much of each is in use unless usage is nil.
func resourceRows(box *paddock.SandboxInfo, usage *paddock.Usage) [][]string {
	if usage == nil {
		return [][]string{
			{"CPUs", fmt.Sprint(box.CPUs)},
			{"Memory", box.Memory.String()},
			{"Disk", box.Disk.String()},
			{"Processes", fmt.Sprint(box.Processes)},
		}
	}

	const format = "%v of %v (enforced by %s)"
	return [][]string{
		{"CPUs", fmt.Sprintf(format, usage.CPUs, box.CPUs, box.Enforcement.CPU)},
		{"Memory", fmt.Sprintf(format, usage.Memory, box.Memory, box.Enforcement.Memory)},
		{"Disk", fmt.Sprintf(format, usage.Disk, box.Disk, box.Enforcement.Disk)},
		{"Processes", fmt.Sprintf(format, usage.Processes, box.Processes, box.Enforcement.Processes)},
	}
}

func lifetimeRows(box *paddock.SandboxInfo) [][]string {
	expires := "never"
	if box.ExpiresAt != nil {
		expires = output.Timestamp(*box.ExpiresAt) + ", then " + box.OnExpire
	}
	newest := box.Head
	if newest != "" && !box.Durable && !box.Ephemeral {
		newest += " (not yet stored)"
	}

	return [][]string{
		{"Created", output.Timestamp(box.CreatedAt)},
		{"Expires", expires},
		{"When idle", formatIdlePolicy(box)},
		{"Snapshot", newest},
		{"Labels", output.Labels(box.Labels)},
	}
}

func formatIdlePolicy(box *paddock.SandboxInfo) string {
	switch {
	case box.Idle <= 0:
		return "never pauses"
	case box.Ephemeral:
		return "is deleted after " + output.Duration(box.Idle)
	default:
		return "pauses after " + output.Duration(box.Idle)
	}
}

func formatIsolation(box *paddock.SandboxInfo) string {
	switch backend := sandbox.Backend(box.Wall); backend {
	case "", sandbox.BackendGVisor:
		return box.Isolation
	case sandbox.BackendQEMUEmulated:
		return box.Isolation + " (emulated by QEMU: not a security boundary)"
	default:
		return fmt.Sprintf("%s (%s)", box.Isolation, backend)
	}
}

// formatMounts writes mounts as --volume takes them.
func formatMounts(mounts []paddock.Mount) string {
	formatted := make([]string, len(mounts))
	for i, mount := range mounts {
		formatted[i] = mount.Volume + ":" + mount.Path
		if mount.ReadOnly {
			formatted[i] += ":ro"
		}
	}
	return strings.Join(formatted, ", ")
}
