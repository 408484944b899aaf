package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// cleanupTimeout limits the calls that clean up after a command, because signals do not cancel them.
const cleanupTimeout = 10 * time.Second

func newCreateCommand(out *output.Printer) *cobra.Command {
	var options createFlags
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a sandbox and print its ID",
		Long: `Create a sandbox and print its ID. The sandbox has no network access unless you allow some.

If a sandbox with the given --name and the same settings exists, its ID is printed instead.`,
		Example: "  paddock create --name work --memory 2g --ttl 8h --label project=search",
		Args:    cmdline.Exactly(0),
		PreRunE: options.resolve,
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			ctx, stop := exit.Interruptible(ctx)
			defer stop()
			exit.SurviveClosedPipes()

			started := time.Now()
			box, err := createSandbox(ctx, client, options.request)
			if err != nil {
				return err
			}
			warnOfRecovery(out, &box.SandboxInfo, started)
			if !box.Created {
				out.Notef("A sandbox is already named %q, so no new one was created.", box.Name)
				return out.Result(box.SandboxInfo, box.ID)
			}
			return printOrDelete(ctx, out, box.SandboxInfo, box)
		}),
	}
	options.register(cmd.Flags(), false)
	return cmd
}

// createSandbox creates a sandbox, and shows progress if its template has to be built first.
func createSandbox(ctx context.Context, client *paddock.Client, req paddock.CreateRequest) (*paddock.Sandbox, error) {
	if req.From == "" {
		stopProgress := output.ShowTemplateBuild(ctx, client, templateFor(req))
		defer stopProgress()
	}
	return client.Create(ctx, req)
}

// templateFor returns the template that the server will use for req, including any harness that it installs.
func templateFor(req paddock.CreateRequest) string {
	name := cmp.Or(req.Template, image.Default)
	hasAgent := req.Harness != "" || req.Model != "" || req.BaseURL != ""
	if hasAgent && !strings.HasPrefix(req.Harness, sandbox.CommandHarnessPrefix) {
		return image.WithHarness(name, req.Harness)
	}
	return name
}

// printOrDelete prints the IDs of new sandboxes, or value in JSON mode. If a signal has cancelled ctx or the IDs cannot
// be printed, nobody would know that the sandboxes exist, so it deletes them.
func printOrDelete(ctx context.Context, out *output.Printer, value any, boxes ...*paddock.Sandbox) error {
	boxIDs := make([]string, len(boxes))
	for i, box := range boxes {
		boxIDs[i] = box.ID
	}

	err := context.Cause(ctx)
	if err == nil {
		// A single write cannot fail halfway because a reader, such as `head -1`, left after the first line.
		err = out.Result(value, strings.Join(boxIDs, "\n"))
	}
	if err == nil {
		return nil
	}

	for _, box := range boxes {
		cleanUpSandbox(ctx, out, box)
	}
	if output.ReaderGone(err) {
		return exit.BrokenPipe
	}
	return err
}

// cleanUpSandbox deletes a sandbox even if ctx is cancelled, and tells the user if that fails.
func cleanUpSandbox(ctx context.Context, out *output.Printer, box *paddock.Sandbox) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := box.Delete(ctx); err != nil {
		out.Error(fmt.Errorf("cannot delete %s: %w; remove it with `paddock rm %[1]s`", box.ID, err))
	}
}

// warnOfRecovery says what a sandbox lost, if it was recovered from an older snapshot since the given time.
func warnOfRecovery(out *output.Printer, box *paddock.SandboxInfo, since time.Time) {
	if box.Recovery != nil && !box.Recovery.At.Before(since) {
		out.Notef("paddock: %s", box.Recovery.Lost)
	}
}
